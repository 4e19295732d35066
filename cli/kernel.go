package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/granary/granary"
	"github.com/granary/granary/cli/internal/kerneltool"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/device/profile"
	"github.com/granary/granary/kernels"
)

func kernelCommand() *cobra.Command {
	return group(&cobra.Command{Use: "kernel", Short: "Run, differentiate, profile and check a kernel straight from its source file"},
		kernelRunCommand(), kernelGradCommand(), kernelProfileCommand(), kernelVerifyCommand(), kernelCheckCommand(), kernelEmitCommand())
}

func kernelRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "run FILE.go NAME --over N[,N[,N]] --args JSON|@FILE",
		Short:   "Run a kernel and print its slices as JSON",
		Example: `  granary kernel run saxpy.go Saxpy --over 3 --args '{"a": 2, "x": [1, 2, 3], "y": {"len": 3}}'`,
	}
	return running(cmd, nil, func(l *kerneltool.Launch) (kernels.Message, func(context.Context, io.Writer) error) {
		return l.Raw, l.WriteSlices
	})
}

func kernelGradCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "grad FILE.go NAME --over N[,N[,N]] --args JSON|@FILE --adjoints JSON|@FILE",
		Short:   "Print the gradient of a weighted sum of a kernel's results as JSON",
		Example: `  granary kernel grad saxpy.go Saxpy --over 3 --args '{"a": 2, "x": [1, 2, 3], "y": {"len": 3}}' --adjoints '{"y": [1, 1, 1]}'`,
	}
	adjoints := cmd.Flags().String("adjoints", "", "a JSON object with weights for the final contents of some slices; the others weigh 0")
	return running(cmd, adjoints, (*kerneltool.Launch).Gradient)
}

// running makes cmd one that runs a message of a launch, here or on a cluster, and then writes its results.
func running(cmd *cobra.Command, adjoints *string, message func(*kerneltool.Launch) (kernels.Message, func(context.Context, io.Writer) error)) *cobra.Command {
	device := deviceFlag(cmd)
	address, config := runElsewhereFlags(cmd)
	return requesting(cmd, kerneltool.Request{Adjoints: adjoints}, func(ctx context.Context, l *kerneltool.Launch) (err error) {
		m, write := message(l)
		switch {
		case cmd.Flags().Changed("addr"):
			err = runOnCluster(ctx, *config, *address, *device, m)
		case config.Certs != "":
			err = errCertsAlone
		default:
			err = kerneltool.OnDevice(ctx, *device, func(d profile.Device) error { return d.Run(ctx, m) })
		}
		if err != nil {
			return err
		}
		return write(ctx, cmd.OutOrStdout())
	})
}

func kernelProfileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "profile FILE.go NAME --over N[,N[,N]] --args JSON|@FILE",
		Short:   "Time a kernel and say what limits it",
		Example: `  granary kernel profile saxpy.go Saxpy --over 1000000 --args '{"a": 2, "x": {"len": 1000000}, "y": {"len": 1000000}}'`,
	}
	var opts profile.Options
	device, asJSON := deviceFlag(cmd), cmd.Flags().Bool("json", false, "print JSON")
	cmd.Flags().IntVar(&opts.Runs, "runs", 0, "timed launches (default: as many as fit in half a second)")
	cmd.Flags().BoolVar(&opts.Tune, "tune", false, "first find the best lane count, and remember it for all later launches")
	return launching(cmd, func(ctx context.Context, l *kerneltool.Launch) error {
		return kerneltool.OnDevice(ctx, *device, func(d profile.Device) error {
			report, err := profile.Run(ctx, d, l.Raw, opts)
			if err != nil {
				return err
			}
			if *asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(report)
			}
			return report.WriteText(cmd.OutOrStdout())
		})
	})
}

func kernelVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "verify FILE.go NAME --over N[,N[,N]] --args JSON|@FILE",
		Short:   "Check that a kernel gives the same results on every device, every time",
		Example: `  granary kernel verify saxpy.go Saxpy --over 3 --args '{"a": 2, "x": [1, 2, 3], "y": {"len": 3}}'`,
	}
	names := cmd.Flags().StringSlice("device", nil, "devices to verify on (default: all that compile kernels)")
	repeats := cmd.Flags().Int("repeat", 3, "runs on each device at each lane count")
	return launching(cmd, func(ctx context.Context, l *kerneltool.Launch) error {
		return kerneltool.OnDevices(ctx, *names, func(devices []profile.Device) error {
			return l.Verify(ctx, cmd.OutOrStdout(), devices, *repeats)
		})
	})
}

func kernelCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check FILE.go [NAME [--over N[,N[,N]] --args JSON|@FILE]]",
		Short: "Check that kernels compile and which loops get vectors, or that a launch has no race",
		Example: `  granary kernel check saxpy.go
  granary kernel check saxpy.go Saxpy --over 3 --args '{"a": 2, "x": [1, 2, 3], "y": {"len": 3}}'`,
	}
	launching(cmd, func(ctx context.Context, l *kerneltool.Launch) error { return l.CheckRaces(ctx, cmd.OutOrStdout()) })
	launches := func() bool { return cmd.Flags().Changed("over") || cmd.Flags().Changed("args") }
	checkRaces := cmd.RunE
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 && !launches() {
			return nil
		}
		return fileAndName(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if launches() {
			return checkRaces(cmd, args)
		}
		return kerneltool.CheckSource(cmd.Context(), cmd.OutOrStdout(), args[0], args[1:]...)
	}
	return cmd
}

func kernelEmitCommand() *cobra.Command {
	var opts compiler.Options
	cmd := &cobra.Command{
		Use:     "emit FILE.go NAME",
		Short:   "Print the C, OpenCL C, CUDA C, HIP or SPIR-V that a kernel becomes",
		Example: `  granary kernel emit saxpy.go Saxpy --dialect cuda`,
		Args:    fileAndName,
		RunE: func(cmd *cobra.Command, args []string) error {
			k, err := kerneltool.Compile(cmd.Context(), args[0], args[1])
			if err != nil {
				return err
			}
			code, err := k.Emit(opts)
			if err == nil {
				_, err = io.WriteString(cmd.OutOrStdout(), code.Source)
			}
			return err
		},
	}
	cmd.Flags().StringVar((*string)(&opts.Dialect), "dialect", string(compiler.C), "c, opencl, cuda, hip, spirv (binary), or ir for the compiler's own form")
	cmd.Flags().IntVar(&opts.Lanes, "lanes", 0, "work-items in lock step in C: a power of two up to 64 (default: the compiler's choice)")
	return cmd
}

func deviceFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("device", "auto", "a device's id, a back end's name, or auto")
}

var errCertsAlone = errors.New("--certs is for a cluster; give --addr too, or leave it out")

func runElsewhereFlags(cmd *cobra.Command) (address *string, config *granary.ClientConfig) {
	config = new(granary.ClientConfig)
	cmd.Flags().StringVar(&config.Certs, "certs", "", "with --addr, a client's or node's directory from the certs command")
	address = cmd.Flags().String("addr", "", "run on the cluster of the node that listens here (default: in this process)")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if !cmd.Flags().Changed("addr") { // a variable alone must not send work elsewhere
			return nil
		}
		t := target{address: *address, certs: config.Certs}
		err := t.open(cmd)
		config.Certs = t.certs
		return err
	}
	return address, config
}

func fileAndName(cmd *cobra.Command, args []string) error {
	if len(args) != 2 {
		return fmt.Errorf("want a file and a kernel's name, got %q; use %s %s, with the JSON in quotes", args, cmd.Parent().CommandPath(), cmd.Use)
	}
	return nil
}

// launching makes cmd one that takes a launch and hands it to run.
func launching(cmd *cobra.Command, run func(context.Context, *kerneltool.Launch) error) *cobra.Command {
	return requesting(cmd, kerneltool.Request{}, run)
}

// requesting is launching for a request of which a part is filled in.
func requesting(cmd *cobra.Command, request kerneltool.Request, run func(context.Context, *kerneltool.Launch) error) *cobra.Command {
	cmd.Flags().StringVar(&request.Over, "over", "", "the range of work-items, in one to three dimensions")
	cmd.Flags().StringVar(&request.Args, "args", "{}", "a JSON object with a member for each parameter; @FILE reads it from a file and @- from standard input")
	timeout := cmd.Flags().Duration("timeout", 0, "give up after this long, as in 30s (default: never)")
	cmd.Args = fileAndName
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if *timeout < 0 {
			return fmt.Errorf("--timeout cannot be %v; leave it out for none", *timeout)
		} else if *timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *timeout)
			defer cancel()
		}
		request.File, request.Name, request.Stdin = args[0], args[1], cmd.InOrStdin()
		l, err := request.Load(ctx)
		if err == nil {
			err = run(ctx, l)
		}
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("kernel %s: stopped after --timeout %v; look for a loop that never ends, or allow more time", request.Name, *timeout)
		case errors.Is(err, context.Canceled):
			return fmt.Errorf("kernel %s: interrupted", request.Name)
		}
		return err
	}
	return cmd
}
