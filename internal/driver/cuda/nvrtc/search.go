package nvrtc

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// Variable names the one NVRTC to use: the library itself, or a folder that
// holds it in any of the usual layouts.
const Variable = "GRANARY_NVRTC"

var sonames = []string{"libnvrtc.so.13", "libnvrtc.so.12"}

// layouts are the folders under an installation's root that may hold NVRTC. A
// folder of stubs is not among them.
var layouts = []string{
	".", "lib64", "lib", "targets/*/lib", // the toolkit and conda
	"lib/python3*/*-packages/nvidia/cu13/lib", "lib/python3*/*-packages/nvidia/cu[bd]*/lib", // pip
}

func candidates() []string { return Search(Variable, sonames...) }

// Search lists the copies of one of the toolkit's libraries to try, in order: those
// that an environment variable names, if it is set. A bare name is left to the
// system's loader.
func Search(variable string, sonames ...string) []string {
	under := func(roots ...string) []string { return within(roots, sonames) }
	if chosen := os.Getenv(variable); chosen != "" {
		if found := under(chosen); len(found) > 0 {
			return found
		}
		return []string{chosen}
	}
	found := under(os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), os.Getenv("CONDA_PREFIX"), os.Getenv("VIRTUAL_ENV"))
	found = append(found, sonames...)
	versioned, _ := filepath.Glob("/usr/local/cuda-1[23]*") // the pattern is sound
	slices.Reverse(versioned)
	roots := append([]string{prefixOf("nvcc"), "/usr/local/cuda", "/opt/cuda"}, versioned...)
	roots = append(roots, prefixOf("python3"), "/usr/local")
	if home, err := os.UserHomeDir(); err == nil {
		roots = append(roots, filepath.Join(home, ".local"))
	}
	return append(found, under(roots...)...)
}

// prefixOf does not follow links, since a virtual environment's python3 is one.
func prefixOf(program string) string {
	path, err := exec.LookPath(program)
	if err != nil {
		return ""
	}
	return filepath.Dir(filepath.Dir(path))
}

func within(roots, sonames []string) (found []string) {
	for _, root := range roots {
		if root == "" {
			continue
		}
		for _, name := range sonames {
			for _, layout := range layouts {
				for _, match := range glob(root, filepath.Join(layout, name)) {
					if path, err := filepath.EvalSymlinks(match); err == nil && !slices.Contains(found, path) {
						found = append(found, path)
					}
				}
			}
		}
	}
	return found
}

// glob returns absolute paths, and takes the root's name literally.
func glob(root, pattern string) []string {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil
	}
	matches, _ := fs.Glob(os.DirFS(root), pattern) // our patterns are sound
	for i, match := range matches {
		matches[i] = filepath.Join(root, match)
	}
	return matches
}
