package code

import (
	"crypto/sha256"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/messages"
)

// MaxSource bounds a Code's Source: the compiler's limit, and room for names.
const MaxSource = source.MaxBytes + 64<<10

func checkSize(bytes int) error {
	if bytes > MaxSource {
		return fmt.Errorf("%w: %w: the source has %d bytes and the limit is %d; pass large tables as slices", kernels.ErrRefused, messages.ErrTooLarge, bytes, MaxSource)
	}
	return nil
}

func seal(s *wire.Source) (*Code, error) {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(s)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", kernels.ErrRefused, err)
	}
	if err := checkSize(len(encoded)); err != nil {
		return nil, err
	}
	return &Code{Name: s.Entry, Hash: sha256.Sum256(encoded), Source: encoded}, nil
}

func unseal(encoded []byte) (*wire.Source, error) {
	s := new(wire.Source)
	if err := proto.Unmarshal(encoded, s); err != nil {
		return nil, fmt.Errorf("%w: the source does not decode: %w", kernels.ErrRefused, err)
	}
	return s, nil
}

func encodeBundle(b *source.Bundle) *wire.Source {
	s := &wire.Source{Entry: b.Entry, TypeArgs: b.TypeArgs}
	for _, p := range b.Packages {
		encoded := &wire.SourcePackage{Path: p.Path, GoVersion: p.GoVersion}
		for _, f := range p.Files {
			encoded.Files = append(encoded.Files, &wire.SourceFile{Name: []byte(f.Name), Text: []byte(f.Text)})
		}
		s.Packages = append(s.Packages, encoded)
	}
	return s
}

func decodeBundle(s *wire.Source) *source.Bundle {
	b := &source.Bundle{Entry: s.GetEntry(), TypeArgs: s.GetTypeArgs(), Derived: s.GetDifferentiable() || len(s.GetDerivative()) > 0}
	for _, p := range s.GetPackages() {
		decoded := source.Package{Path: p.Path, GoVersion: p.GoVersion}
		for _, f := range p.Files {
			decoded.Files = append(decoded.Files, source.File{Name: string(f.Name), Text: string(f.Text)})
		}
		b.Packages = append(b.Packages, decoded)
	}
	return b
}

func encodeRaw(c gpu.Code) *wire.Source {
	raw := &wire.RawSource{Dialect: string(c.Raw.Dialect), Text: []byte(c.Source), Defines: c.Raw.Defines, Fast: c.Fast}
	for _, p := range c.Params {
		raw.Params = append(raw.Params, &wire.RawParam{Slice: p.Slice, Size: uint32(p.Size), Read: p.Read, Written: p.Written})
	}
	return &wire.Source{Entry: c.Name, Raw: raw}
}

func decodeRaw(s *wire.Source) *launch.Source {
	c := gpu.Code{Name: s.Entry, Source: string(s.Raw.Text), Fast: s.Raw.Fast, Raw: &gpu.Raw{Dialect: gpu.Dialect(s.Raw.Dialect), Defines: s.Raw.Defines}}
	for _, p := range s.Raw.Params {
		c.Params = append(c.Params, gpu.Param{Slice: p.Slice, Size: int(p.Size), Read: p.Read, Written: p.Written})
	}
	return &launch.Source{Code: c}
}
