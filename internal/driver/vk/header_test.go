package vk

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/granary/granary/internal/testing/testenv"
)

// declared returns the scope of one file. What it takes from the others is left unresolved.
func declared(t *testing.T, name string) *types.Scope {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, name, nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	pkg, _ := (&types.Config{Importer: importer.Default(), Error: func(error) {}}).Check("vk", files, []*ast.File{file}, nil)
	return pkg.Scope()
}

func TestAgreesWithTheHeader(t *testing.T) {
	path := testenv.Vulkan(t, "include/vulkan/vulkan_core.h")
	header, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	macros := map[string]string{}
	for _, name := range regexp.MustCompile(`\bVK_\w+`).FindAllString(string(header), -1) {
		macros[strings.ToLower(strings.ReplaceAll(name[3:], "_", ""))] = name
	}
	var c strings.Builder
	c.WriteString("#include <stddef.h>\n#include <vulkan/vulkan_core.h>\n")
	assert := func(format string, args ...any) {
		fmt.Fprintf(&c, "_Static_assert(%s, %[1]q);\n", fmt.Sprintf(format, args...))
	}
	constants := declared(t, "api.go")
	for _, name := range constants.Names() {
		if k, ok := constants.Lookup(name).(*types.Const); ok {
			assert("%s == %s", macros[strings.ToLower(name)], k.Val())
		}
	}
	for field := range reflect.TypeOf(api).Fields() {
		assert("sizeof &vk%s", field.Name)
	}
	structs, sizes := declared(t, "structs.go"), types.SizesFor("gc", runtime.GOARCH)
	for _, name := range structs.Names() {
		s, theirs := structs.Lookup(name).Type().Underlying().(*types.Struct), "Vk"+strings.ToUpper(name[:1])+name[1:]
		if name == "head" {
			theirs = "VkBaseOutStructure"
		}
		assert("sizeof(%s) == %d", theirs, sizes.Sizeof(s))
		var fields []*types.Var
		for field := range s.Fields() {
			fields = append(fields, field)
		}
		for i, offset := range sizes.Offsetsof(fields) {
			if f := fields[i]; f.Name() != "_" && !f.Embedded() {
				assert("offsetof(%s, %s) == %d && sizeof((%[1]s *)0)->%[2]s == %[4]d", theirs, f.Name(), offset, sizes.Sizeof(f.Type()))
			}
		}
	}
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "cc"), "-fsyntax-only", "-I", filepath.Dir(filepath.Dir(path)), "-xc", "-")
	cmd.Stdin = strings.NewReader(c.String())
	if out, err := cmd.CombinedOutput(); err != nil || strings.Count(c.String(), "\n") < 200 {
		t.Errorf("%v:\n%s", err, out)
	}
}
