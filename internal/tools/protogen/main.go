// Command protogen turns the .proto files into Go, and the public ones into descriptors
// for Python. It stands in for protoc, so that generating needs only Go.
// It runs in the directory of package messages,
// where go.work offers it the plugins that this module names as tools.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"
)

const (
	module     = "github.com/granary/granary"
	moduleRoot = ".."
	sourceRoot = "proto"
	pythonSet  = "python/src/granary/service.binpb"
)

func main() {
	if err := generate(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "protogen:", err)
		os.Exit(1)
	}
}

func generate(ctx context.Context) error {
	names, err := fs.Glob(os.DirFS(sourceRoot), "granary/*/*.proto")
	if err != nil {
		return err
	}
	compiler := protocompile.Compiler{
		Resolver:       protocompile.WithStandardImports(&protocompile.SourceResolver{ImportPaths: []string{sourceRoot}}),
		SourceInfoMode: protocompile.SourceInfoStandard,
	}
	files, err := compiler.Compile(ctx, names...)
	if err != nil {
		return err
	}
	request := &pluginpb.CodeGeneratorRequest{FileToGenerate: names, Parameter: proto.String("module=" + module)}
	seen := make(map[string]bool)
	for _, file := range files {
		describe(request, file, seen)
	}
	return errors.Join(run(ctx, "protoc-gen-go", request), run(ctx, "protoc-gen-go-grpc", request), writePythonSet(files))
}

// writePythonSet gives the Python package its messages in a form that, unlike generated code,
// suits any version of its protobuf.
func writePythonSet(files linker.Files) error {
	set := new(descriptorpb.FileDescriptorSet)
	for _, path := range []string{"granary/v1/granary.proto", "granary/v1/fault.proto"} {
		file := protodesc.ToFileDescriptorProto(files.FindFileByPath(path))
		file.SourceCodeInfo = nil
		set.File = append(set.File, file)
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(set)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(moduleRoot, pythonSet), encoded, 0o644)
}

// describe adds a file after its imports, the order that plugins require.
func describe(request *pluginpb.CodeGeneratorRequest, file protoreflect.FileDescriptor, seen map[string]bool) {
	if seen[file.Path()] {
		return
	}
	seen[file.Path()] = true
	for i := range file.Imports().Len() {
		describe(request, file.Imports().Get(i).FileDescriptor, seen)
	}
	request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(file))
}

func run(ctx context.Context, plugin string, request *pluginpb.CodeGeneratorRequest) error {
	input, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "go", "tool", plugin)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("%s: %w", plugin, err)
	}
	var response pluginpb.CodeGeneratorResponse
	if err := proto.Unmarshal(output, &response); err != nil {
		return fmt.Errorf("%s: %w", plugin, err)
	}
	if response.Error != nil {
		return fmt.Errorf("%s: %s", plugin, response.GetError())
	}
	for _, file := range response.File {
		if err := os.WriteFile(filepath.Join(moduleRoot, file.GetName()), []byte(file.GetContent()), 0o644); err != nil {
			return err
		}
	}
	return nil
}
