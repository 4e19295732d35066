package program

import "github.com/granary/granary/internal/launch"

// Written says which arguments a kernel may write.
func Written(kernel any) (written []bool, err error) {
	switch k := kernel.(type) {
	case *launch.Script:
		for _, p := range k.Params {
			written = append(written, p.Written)
		}
	case *launch.Source:
		for _, p := range k.Code.Params {
			written = append(written, p.Written)
		}
	default:
		compiled, err := Compiled(k)
		if err != nil {
			return nil, err
		}
		for _, p := range compiled.Params {
			written = append(written, p.Written)
		}
	}
	return written, nil
}
