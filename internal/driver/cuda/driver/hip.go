package driver

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"github.com/granary/granary/internal/driver/cuda/symbol"
)

// HIPVariable names the folder of the one ROCm to use, in place of the usual search.
const HIPVariable = "GRANARY_ROCM"

const installROCm = "install the HIP runtime of ROCm 6 or 7"

var amd = vendor{
	start: startHIP, variable: HIPVariable, unnamed: "set it to a folder that has lib/libamdhip64.so.6 or .7", install: installROCm,
	absent: "libamdhip64.so, the HIP runtime, was not found; if this machine has an AMD card, " + installROCm + ", or set " + HIPVariable + " to its folder",
}

// LoadHIP finds and initialises AMD's runtime. The error gives the cause and the remedy.
func LoadHIP() (*Library, error) {
	sonames := []string{"libamdhip64.so.7", "libamdhip64.so.6"}
	under := func(roots ...string) (paths []string) {
		for _, root := range roots {
			for _, name := range sonames {
				if path, err := filepath.Abs(filepath.Join(root, "lib", name)); root != "" && err == nil {
					paths = append(paths, path)
				}
			}
		}
		return paths
	}
	if chosen := os.Getenv(HIPVariable); chosen != "" {
		return amd.open(true, under(chosen)...)
	}
	return amd.open(false, slices.Concat(under(os.Getenv("ROCM_PATH"), os.Getenv("CONDA_PREFIX")), sonames, under("/opt/rocm"))...)
}

func startHIP(so *symbol.Library) (*Library, error) {
	l := &Library{Path: so.Path, api: declareHIP()}
	if err := so.Bind(l.table...); err != nil {
		return nil, fmt.Errorf("%w; %s", err, installROCm)
	}
	l.NoCard = cmp.Or(CheckAMDKernel(), errors.New("the HIP runtime sees no card; check rocminfo, HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES, and that this ROCm supports the card"))
	var version int32
	err := l.call(l.init, 0)
	if err == nil {
		err = l.call(l.version, uintptr(unsafe.Pointer(&version)))
	}
	switch l.Version = int(version); {
	case Is(err, NoDevice), Is(err, hipInvalidDevice):
		return nil, l.NoCard
	case err != nil:
		return nil, fmt.Errorf("the HIP runtime (%s) does not start: %w; check that rocminfo works", l.Path, err)
	}
	return l, nil
}

// CheckAMDKernel says why Linux would give the HIP runtime no card, or is nil.
func CheckAMDKernel() error {
	if _, err := os.Stat("/dev/dxg"); err == nil { // WSL's way
		return nil
	}
	f, err := os.OpenFile("/dev/kfd", os.O_RDWR, 0)
	switch {
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("AMD's driver is closed to this user (%w); add the user to the groups render and video", err)
	case err != nil:
		return fmt.Errorf("the HIP runtime is installed, but AMD's driver is not running (%w); load the module amdgpu, and give a container /dev/kfd and /dev/dri", err)
	}
	return f.Close()
}

// hipProperties is a hipDeviceProp_t as ROCm 5 has it. Later releases keep that under the
// function's plain name, and their header maps the name to another.
type hipProperties struct {
	_            [396]byte
	architecture [256]byte
	_            [512]uint64
}

// Architecture returns what hiprtc must compile for, as in "gfx90a:sramecc+:xnack-".
func (l *Library) Architecture(d Device) (string, error) {
	var p hipProperties
	if err := l.call(l.deviceProperties, uintptr(unsafe.Pointer(&p)), uintptr(d)); err != nil {
		return "", err
	}
	name := symbol.GoString(&p.architecture[0])
	if !strings.HasPrefix(name, "gfx") {
		return "", fmt.Errorf("the runtime gives its architecture as %q; %s", name, installROCm)
	}
	return name, nil
}
