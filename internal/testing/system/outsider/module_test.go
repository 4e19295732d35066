package outsider

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/internal/testing/testenv"
)

func fileURL(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }

// publish commits the working tree to a new repository, and returns the variables
// under which the module's path leads there and git reaches nothing else.
func publish(t *testing.T) []string {
	repository := t.TempDir()
	// A hook that runs the tests sets variables that name the checkout's own index.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") })
	env = append(env, "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url."+fileURL(repository)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+self)
	sh := shell{t, testenv.Root(t), env}
	sh.run("git", "init", "--quiet", "--bare", repository)
	sh = sh.with("GIT_DIR="+repository, "GIT_WORK_TREE="+sh.dir)
	sh.run("git", "add", "--all")
	sh.run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message=Release")
	sh.run("git", "tag", version)
	return env
}

func TestTheReadmeWorksInAModuleThatFetchesGranaryByGit(t *testing.T) {
	testenv.Program(t, "go")
	testenv.Program(t, "git")
	root, dir := testenv.Root(t), t.TempDir()
	commands := regexp.MustCompile("```sh\n([^`]*go get -tool [^`]*)```").FindStringSubmatch(read(t, root, "README.md"))
	if commands == nil {
		t.Fatal("README.md has no commands that begin with go get -tool")
	}
	// A test beside this file holds that the README shows it.
	write(t, read(t, root, "examples/hello/main.go"), dir, "main.go")

	// The made-up version must stay out of the user's module cache, which serves as the
	// first proxy instead. The flags are those of the archive, to share its compiled packages.
	cache, proxies, _ := strings.Cut(strings.TrimSpace(newShell(t, root).run("go", "env", "GOMODCACHE", "GOPROXY")), "\n")
	sh := shell{t, dir, publish(t)}.with("GOWORK=off", "GOMODCACHE="+t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0",
		"GOPROXY="+fileURL(filepath.Join(cache, "cache", "download"))+","+strings.TrimSuffix(proxies, ",direct"),
		"GONOPROXY="+filepath.Dir(self), "GOSUMDB=off", "GOTOOLCHAIN=local")
	sh.run("go", "mod", "init", "example.com/hello")
	if got := sh.run("sh", "-ec", commands[1]); got != "[1 4 9] [101 104 109]\n" {
		t.Errorf("the program printed %q", got)
	}
	if mod := read(t, dir, "go.mod"); !strings.Contains(mod, self+" "+version) || strings.Contains(mod, "replace") {
		t.Errorf("go.mod does not simply require %s:\n%s", version, mod)
	}
}

// Whatever the root's go.mod requires is in the module graph of every user.
func TestTheRootModuleRequiresNothingForTestsAlone(t *testing.T) {
	testenv.Program(t, "go")
	sh := newShell(t, testenv.Root(t)).with("GOOS=linux", "CGO_ENABLED=1")
	product := slices.DeleteFunc(strings.Fields(sh.run("go", "list", "./...")), func(path string) bool {
		return strings.HasPrefix(path, self+"/internal/testing/")
	})
	linked := strings.Fields(sh.run(append([]string{"go", "list", "-deps", "-tags=nvml", "-f={{with .Module}}{{.Path}}{{end}}"}, product...)...))
	var mod struct {
		Require, Tool []struct {
			Path     string
			Indirect bool
		}
	}
	if err := json.Unmarshal([]byte(sh.run("go", "mod", "edit", "-json")), &mod); err != nil || len(mod.Require) == 0 {
		t.Fatalf("go.mod gave %+v: %v", mod, err)
	}
	for _, r := range mod.Require {
		// The product's own dependencies require goleak in any case.
		if !r.Indirect && !slices.Contains(linked, r.Path) && r.Path != "go.uber.org/goleak" {
			t.Errorf("go.mod requires %s, which the product does not link; move what imports it to another module of go.work", r.Path)
		}
	}
	for _, tool := range mod.Tool {
		if !strings.HasPrefix(tool.Path, self+"/") {
			t.Errorf("go.mod has the tool %s; move it to internal/tools/go.mod", tool.Path)
		}
	}
}
