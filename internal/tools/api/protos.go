package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// isPublicProto reports whether docs/grpc.md tells users to generate a client from a file.
func isPublicProto(path string) bool {
	return path == "granary/v1/granary.proto" || path == "granary/v1/fault.proto"
}

// listProtos lists what the wire and the store depend on: the numbers, names and
// types of the fields, the values of the enums, and the methods.
func listProtos(ctx context.Context, dir string, wanted func(path string) bool) (lines []string, err error) {
	var paths []string
	if err := fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".proto") && wanted(path) {
			paths = append(paths, path)
		}
		return err
	}); err != nil {
		return nil, err
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{ImportPaths: []string{dir}})}
	files, err := compiler.Compile(ctx, paths...)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		lines = append(lines, declarations(file)...)
		for i := range file.Services().Len() {
			methods := file.Services().Get(i).Methods()
			for j := range methods.Len() {
				m, stream := methods.Get(j), map[bool]string{true: "stream "}
				lines = append(lines, fmt.Sprintf("rpc %s(%s%s) returns (%s%s)", m.FullName(),
					stream[m.IsStreamingClient()], m.Input().FullName(), stream[m.IsStreamingServer()], m.Output().FullName()))
			}
		}
	}
	return lines, nil
}

// A scope is a file or a message.
type scope interface {
	Enums() protoreflect.EnumDescriptors
	Messages() protoreflect.MessageDescriptors
}

func declarations(s scope) (lines []string) {
	for i := range s.Enums().Len() {
		enum := s.Enums().Get(i)
		for j := range enum.Values().Len() {
			value := enum.Values().Get(j)
			lines = append(lines, fmt.Sprintf("enum %s, %d: %s", enum.FullName(), value.Number(), value.Name()))
		}
	}
	for i := range s.Messages().Len() {
		message := s.Messages().Get(i)
		if message.IsMapEntry() {
			continue
		}
		head := "message " + string(message.FullName())
		lines = append(append(lines, head), declarations(message)...)
		for j := range message.Fields().Len() {
			f := message.Fields().Get(j)
			lines = append(lines, fmt.Sprintf("%s, %d: %s %s", head, f.Number(), fieldType(f), f.Name()))
		}
	}
	return lines
}

func fieldType(f protoreflect.FieldDescriptor) string {
	text := f.Kind().String()
	switch {
	case f.IsMap():
		return "map<" + fieldType(f.MapKey()) + ", " + fieldType(f.MapValue()) + ">"
	case f.Message() != nil:
		text = string(f.Message().FullName())
	case f.Enum() != nil:
		text = string(f.Enum().FullName())
	}
	switch {
	case f.IsList():
		return "repeated " + text
	case f.HasOptionalKeyword():
		return "optional " + text
	case f.ContainingOneof() != nil:
		return "oneof " + string(f.ContainingOneof().Name()) + " " + text
	}
	return text
}
