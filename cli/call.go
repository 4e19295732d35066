package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/base/utf"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/node/gateway"
	"github.com/granary/granary/messages"
)

func callCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call KIND KEY METHOD [JSON|@FILE]",
		Short: "Call a grain with a request in JSON, and print its reply",
		Long: `Call a grain, and print its reply as JSON. @FILE reads the request from a file, and
@- from standard input; with none, it is its type's zero value. Put -- before a key
or number that starts with a dash.`,
		Example: `  granary call account alice Deposit '{"Amount": 25}' --idempotency-key order-17
  granary call account alice Balance`,
		Args: arguments(3, 4),
	}
	var call gateway.Call
	t := targetFlags(cmd, anyNode)
	cmd.Flags().StringVar(&call.IdempotencyKey, "idempotency-key", "", "for a durable kind: calls with the same key take effect once")
	cmd.Flags().BoolVar(&call.Tell, "tell", false, "return once the request is in the grain's mailbox, with no reply")
	timeout := timeoutFlag(cmd, 30*time.Second)
	cmd.Flags().Bool("json", false, "print JSON, as it does anyway")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		call.Kind, call.Key, call.Method = args[0], args[1], args[2]
		if len(args) > 3 {
			call.JSON, err = readRequest(cmd.Context(), args[3], cmd.InOrStdin())
		}
		if err := errors.Join(err, checkTimeout(*timeout)); err != nil {
			return err
		}
		client, err := t.connect(cmd)
		if err != nil {
			return err
		}
		defer client.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		switch reply, err := call.Do(ctx, client); {
		case errors.Is(err, messages.ErrGrain):
			return err
		case errors.Is(err, messages.ErrUnknownKind):
			return fmt.Errorf("%w; %s", err, kindsOf(ctx, client))
		case errors.Is(err, messages.ErrOutcomeUnknown):
			return fmt.Errorf("%w; the call may have run: allow a longer --timeout, and give a durable grain an --idempotency-key to repeat it safely", err)
		case err != nil || call.Tell:
			return err
		default:
			return printJSON(cmd.OutOrStdout(), json.RawMessage(reply))
		}
	}
	return cmd
}

func readRequest(ctx context.Context, argument string, in io.Reader) (string, error) {
	text := []byte(argument)
	if name, found := strings.CutPrefix(argument, "@"); found {
		read := make(chan error, 1)
		go func() { // a terminal or a pipe may never end, and a signal must
			var err error
			text, err = readText(name, in)
			read <- err
		}()
		select {
		case err := <-read:
			if err != nil {
				return "", fmt.Errorf("cannot read the request: %w", err)
			}
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, text); err != nil {
		return "", fmt.Errorf(`the request is not JSON: %w; put it in single quotes, as in '{"Amount": 25}' or '"text"'`, err)
	}
	return compact.String(), nil
}

func readText(name string, in io.Reader) ([]byte, error) {
	if name != "-" {
		f, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		in = f
	}
	text, err := io.ReadAll(io.LimitReader(utf.NewReader(in), transport.MaxPayload+1))
	if len(text) > transport.MaxPayload {
		return nil, fmt.Errorf("it is over the limit of %d bytes", transport.MaxPayload)
	}
	return text, err
}

func kindsOf(ctx context.Context, client *granary.Client) string {
	members, err := client.Members(ctx)
	if err != nil {
		return "the members command lists each node's kinds"
	}
	var kinds []string
	for _, m := range members {
		kinds = append(kinds, m.Kinds...)
	}
	if slices.Sort(kinds); len(kinds) == 0 {
		return "these nodes have no kinds: build a node binary that passes yours to cli.Main"
	}
	return "the cluster has " + strings.Join(slices.Compact(kinds), ", ")
}
