package driver_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/driver/cuda/symbol"
	"github.com/granary/granary/internal/testing/standin"
)

// superseded are the functions that CUDA 13 exports and no longer declares under
// these names. NVIDIA keeps their types for those who look them up at run time.
var superseded = map[string]string{
	"cuMemPrefetchAsync": "PFN_cuMemPrefetchAsync_v8000",
	"cuMemAdvise":        "PFN_cuMemAdvise_v8000",
	"cuEventElapsedTime": "PFN_cuEventElapsedTime_v2000",
}

func TestFunctionsMatchTheHeader(t *testing.T) {
	standin.EachToolkit(t, func(t *testing.T, major int, toolkit standin.Toolkit) {
		var facts []string
		for _, f := range driver.Table() {
			if old := superseded[f.Name]; old != "" && major >= 13 {
				facts = append(facts, fmt.Sprintf("SAME(%s, CUresult (*)(%s))", old, f.Params))
				continue
			}
			facts = append(facts, standin.Signature("CUresult", f))
			// It is the version that a C program would call. In 12, the plain cuDeviceGetUuid knows nothing of MIG.
			if !f.Optional && f.Name != "cuDeviceGetUuid_v2" || major >= 13 {
				facts = append(facts, fmt.Sprintf("EXPANDS(%s, %q)", strings.TrimSuffix(f.Name, "_v2"), f.Name))
			}
		}
		toolkit.Assert(t, "cudaTypedefs.h", facts)
	})
}

func TestTheStubExportsEveryFunction(t *testing.T) {
	standin.EachToolkit(t, func(t *testing.T, _ int, toolkit standin.Toolkit) {
		stub, err := symbol.Open(filepath.Join(toolkit.Lib, "stubs", "libcuda.so"))
		if err != nil {
			t.Fatal(err)
		}
		table := driver.Table()
		for _, f := range table {
			f.Optional = false
		}
		if err := stub.Bind(table...); err != nil {
			t.Error(err)
		}
		if err := stub.Bind(&symbol.Func{Name: "cuNothing"}); err == nil || !strings.Contains(err.Error(), "lacks cuNothing") {
			t.Errorf("a missing function gave %v", err)
		}
	})
}

func TestConstantsAndLayoutsMatchTheHeader(t *testing.T) {
	standin.EachToolkit(t, func(t *testing.T, _ int, toolkit standin.Toolkit) {
		facts := []string{
			"sizeof(CUmemLocation) == 8 && offsetof(CUmemLocation, type) == 0 && offsetof(CUmemLocation, id) == 4",
			fmt.Sprintf("(CU_MEM_LOCATION_TYPE_DEVICE | 3ULL << 32) == %d", driver.Location(3)),
			fmt.Sprintf("CU_MEM_LOCATION_TYPE_HOST == %d", driver.Location(driver.Host)),
			"sizeof(CUresult) == 4 && sizeof(CUdevice) == 4 && sizeof(CUjit_option) == 4 && sizeof(CUdevice_attribute) == 4",
			"sizeof(CUdeviceptr) == 8 && sizeof(size_t) == 8 && sizeof(CUcontext) == 8 && sizeof(CUstream) == 8",
			"sizeof(CUevent) == 8 && sizeof(CUmodule) == 8 && sizeof(CUfunction) == 8 && sizeof(CUuuid) == 16",
		}
		for name, value := range driver.Constants {
			facts = append(facts, fmt.Sprintf("%s == %d", name, value))
		}
		for result, name := range driver.Results() {
			facts = append(facts, fmt.Sprintf("CUDA_ERROR_%s == %d", name, result))
		}
		toolkit.Assert(t, "cuda.h", facts)
	})
}

func TestWhatTheHeaderCallsFatalIsLost(t *testing.T) {
	documented := regexp.MustCompile(`(?s)/\*\*((?:[^*]|\*[^/])*)\*/\s*(CUDA_ERROR_\w+)\s*=\s*(\d+)`)
	standin.EachToolkit(t, func(t *testing.T, _ int, toolkit standin.Toolkit) {
		header, err := os.ReadFile(filepath.Join(toolkit.Include, "cuda.h"))
		if err != nil {
			t.Fatal(err)
		}
		fatal := 0
		for _, m := range documented.FindAllStringSubmatch(string(header), -1) {
			if !strings.Contains(m[1], "relaunched") {
				continue
			}
			fatal++
			if code, _ := strconv.Atoi(m[3]); !errors.Is(&driver.Error{Result: driver.Result(code)}, gpu.ErrDeviceLost) {
				t.Errorf("%s needs a new process, and is not ErrDeviceLost", m[2])
			}
		}
		if fatal < 10 {
			t.Errorf("only %d fatal results were found in the header", fatal)
		}
	})
}

func TestTheStandInBuildsAgainstEachHeader(t *testing.T) {
	standin.EachToolkit(t, func(t *testing.T, major int, _ standin.Toolkit) {
		so, err := symbol.Open(standin.Build(t, major))
		if err == nil {
			err = so.Bind(driver.Table()...)
		}
		if err != nil {
			t.Error(err)
		}
	})
}
