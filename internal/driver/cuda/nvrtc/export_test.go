package nvrtc

import "github.com/granary/granary/internal/driver/cuda/symbol"

func Table() symbol.Table { return declare().table }

var (
	Candidates = candidates
	Constants  = map[string]int{"NVRTC_SUCCESS": success, "NVRTC_ERROR_INVALID_OPTION": errorOption, "NVRTC_ERROR_COMPILATION": errorCompilation}
)

// Knowing returns a library that only chooses targets.
func Knowing(version int, archs ...int32) *Library { return &Library{Version: version, archs: archs} }
