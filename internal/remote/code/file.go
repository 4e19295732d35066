package code

import (
	"context"
	"errors"
	"fmt"

	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/kernels"
	_ "github.com/granary/granary/kernels/kmath" // registers its source
)

// A trial of a file answers with one of these bytes, and then a Source or a refusal.
const cutDone, cutRefused = 'S', 'R'

// AddFile is Add for an entry in one whole Go file, which may import kmath. The kernel of
// one that is differentiable can be the launch of a gradient.Message.
func (c *Catalogue) AddFile(ctx context.Context, text, name string, typeArgs []string, differentiable bool) (*Entry, error) {
	whole, err := ofFile(&source.Bundle{
		Entry: name, TypeArgs: typeArgs, Derived: differentiable,
		Packages: []source.Package{{Path: "command-line-arguments", Files: []source.File{{Name: "kernel.go", Text: text}}}},
	})
	if err != nil {
		return nil, err
	}
	// With its bits flipped, this is a key that nobody can find a Source for, and so
	// nobody can have Add put something else under it.
	key := whole.Hash
	for i := range key {
		key[i] = ^key[i]
	}
	s, err := c.begin(key, whole.Source, c.buildFile)
	if err != nil {
		return nil, err
	}
	return s.wait(ctx)
}

// ofFile is OfBundle, but leaves a node able to differentiate a bundle that is Derived.
func ofFile(b *source.Bundle) (*Code, error) {
	s := encodeBundle(b)
	s.Differentiable = b.Derived
	return seal(s)
}

func (c *Catalogue) buildFile(e *Entry) error {
	output, err := c.try(trialOfFile, e.Source)
	if err != nil {
		return err
	}
	if len(output) == 0 || output[0] != cutDone {
		return fmt.Errorf("%w:\n%s", kernels.ErrRefused, output[min(1, len(output)):])
	}
	s, err := unseal(output[1:])
	if err != nil {
		return err
	}
	e.Name, e.Source = s.Entry, output[1:]
	return e.compile(s)
}

// cutInTrial cuts an entry out of its file, with the parts of kmath that it
// reaches, and tries the result.
func cutInTrial(input []byte) []byte {
	s, err := unseal(input)
	if err != nil {
		return nil
	}
	whole := decodeBundle(s)
	unit := source.Open(whole.Packages[0], func(path string) (source.Package, error) {
		if path != source.KernelsPath && path != source.KmathPath {
			return source.Package{}, errors.New("package " + path + " is not on the node; copy its helpers into the file")
		}
		return source.Library(path)
	})
	cut := unit.Bundle
	if whole.Derived {
		cut = unit.DerivedBundle
	}
	b, err := cut(whole.Entry, whole.TypeArgs...)
	var c *Code
	if err == nil {
		c, err = ofFile(b)
	}
	if err != nil {
		return append([]byte{cutRefused}, err.Error()...)
	}
	compileInTrial(c.Source)
	return append([]byte{cutDone}, c.Source...)
}
