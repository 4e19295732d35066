package launch

import (
	"fmt"
	"sync"
)

var linked sync.Map // of *Instance, by linkName

func linkName(path, name string, typeArgs []string) string {
	return fmt.Sprintf("%q %q %q", path, name, typeArgs)
}

// Announce lets Linked find the instance, once it has its Go function.
func (in *Instance) Announce() {
	if in.Package != nil {
		linked.Store(linkName(in.Package.Path, in.Name, in.TypeArgs.Names()), in)
	}
}

// Linked returns this program's kernel or ring of that name, or nil. It may be
// another version than the one that the name came from.
func Linked(path, name string, typeArgs []string) *Instance {
	in, _ := linked.Load(linkName(path, name, typeArgs))
	found, _ := in.(*Instance)
	return found
}
