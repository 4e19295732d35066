package launch

import (
	"io/fs"
	"reflect"
	"sync"

	"github.com/granary/granary/internal/launch/workitem"
)

// MaxTypeArgs bounds the type parameters of a kernel.
const MaxTypeArgs = 8

// A Package is the source that a generated file carries.
type Package struct {
	Path, GoVersion string
	Files           fs.FS
	Copies          []Copy
}

// A Copy is the source of a package in a module that kernelgen cannot write to.
type Copy struct {
	Path, GoVersion string
	// Module and Version say what was copied.
	Module, Version string
	Files           map[string]string
}

// GoVersions maps the import path of a registered helper package to its
// language version.
var GoVersions sync.Map

// A Kernel is a function as kernelgen saw it.
type Kernel struct {
	Package *Package
	Name    string
	// Directive and Params are the text that must not have changed since.
	Directive string
	Params    []string

	mu        sync.RWMutex
	instances map[TypeArgs]*Instance
}

// TypeArgs are the kinds of a kernel's type arguments, and then zeros.
type TypeArgs [MaxTypeArgs]uint8

// Names returns the predeclared types.
func (a TypeArgs) Names() (names []string) {
	for _, kind := range a {
		if kind != 0 {
			names = append(names, reflect.Kind(kind).String())
		}
	}
	return names
}

// An Instance is a kernel with its type arguments, if it has any.
type Instance struct {
	*Kernel
	TypeArgs TypeArgs
	Linked   workitem.Binder
	// Handler is a ring's linked.Handler, in place of Linked.
	Handler any
}

// Instance returns the one instance for those type arguments, calling link if
// it is new.
func (k *Kernel) Instance(args TypeArgs, link func() workitem.Binder) *Instance {
	k.mu.RLock()
	in := k.instances[args]
	k.mu.RUnlock()
	if in != nil {
		return in
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.instances == nil {
		k.instances = map[TypeArgs]*Instance{}
	}
	if k.instances[args] == nil {
		k.instances[args] = &Instance{Kernel: k, TypeArgs: args, Linked: link()}
		k.instances[args].Announce()
	}
	return k.instances[args]
}
