package driver_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/testing/standin"
)

// hipResults names the results with a class that HIP has too.
var hipResults = map[string]string{
	"INVALID_VALUE": "InvalidValue", "NOT_FOUND": "NotFound", "LAUNCH_OUT_OF_RESOURCES": "LaunchOutOfResources", "OUT_OF_MEMORY": "OutOfMemory",
	"INVALID_IMAGE": "InvalidImage", "NO_BINARY_FOR_GPU": "NoBinaryForGpu", "INVALID_PTX": "InvalidKernelFile", "INVALID_SOURCE": "InvalidSource",
	"SHARED_OBJECT_SYMBOL_NOT_FOUND": "SharedObjectSymbolNotFound", "PEER_ACCESS_UNSUPPORTED": "PeerAccessUnsupported", "NOT_SUPPORTED": "NotSupported",
	"DEINITIALIZED": "Deinitialized", "ECC_UNCORRECTABLE": "ECCNotCorrectable", "ILLEGAL_ADDRESS": "IllegalAddress",
	"LAUNCH_TIMEOUT": "LaunchTimeOut", "ASSERT": "Assert", "LAUNCH_FAILED": "LaunchFailure",
}

func TestHIPMatchesTheHeader(t *testing.T) {
	facts := []string{
		"sizeof(hipError_t) == 4 && sizeof(hipDevice_t) == 4 && sizeof(hipDeviceAttribute_t) == 4 && sizeof(hipDeviceptr_t) == 8",
		"sizeof(hipStream_t) == 8 && sizeof(hipEvent_t) == 8 && sizeof(hipModule_t) == 8 && sizeof(hipFunction_t) == 8",
		fmt.Sprintf("sizeof(PROPERTIES) <= %d", driver.HIPPropertiesBytes),
	}
	for _, f := range driver.HIPTable() {
		result := "hipError_t"
		if f.Name == "hipGetErrorName" {
			result = "const char *"
		}
		facts = append(facts, standin.Signature(result, f))
		if f.Name != "hipGetDeviceProperties" {
			facts = append(facts, fmt.Sprintf("EXPANDS(%s, %[1]q)", f.Name))
		}
	}
	for name, value := range driver.HIPConstants() {
		facts = append(facts, fmt.Sprintf("%s == %d", name, value))
	}
	for result, name := range driver.Results() {
		if hip := hipResults[name]; hip != "" {
			facts = append(facts, fmt.Sprintf("hipError%s == %d", hip, result))
		}
	}
	// From ROCm 6 on, the properties that we read are in a header of their own.
	flags := []string{"-DPROPERTIES=hipDeviceProp_t"}
	if _, err := os.Stat(filepath.Join(standin.FindROCm(t).Include, "hip", "hip_deprecated.h")); err == nil {
		flags = []string{"-DPROPERTIES=hipDeviceProp_tR0000", "-include", "hip/hip_runtime_api.h", "-include", "hip/hip_deprecated.h"}
	}
	standin.AssertHIP(t, "hip_runtime_api.h", facts, flags...)
}
