package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/internal/testing/testenv"
)

var (
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// links returns where the page's relative links lead, from the repository's root.
func (p page) links() (targets []string) {
	for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, ""), -1) {
		switch target := match[1]; {
		case strings.HasPrefix(target, "#"):
			targets = append(targets, p.path+target)
		case !strings.Contains(target, "://"):
			targets = append(targets, filepath.Join(filepath.Dir(p.path), target))
		}
	}
	return targets
}

// anchors returns those that GitHub makes of the headings.
func (p page) anchors() (anchors []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(p.prose, -1) {
		anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

func TestLinksAndAnchorsAreReadAsGitHubDoes(t *testing.T) {
	p := parsePage("docs/a.md", "# The vendor's `x`\n[b](../b.md#c), [d](#d), [e](https://e.example) `f[T](x)`\n```\n# g[T](y)\n```\n## 1. H\n## 1. H\n")
	if got := p.links(); !slices.Equal(got, []string{"b.md#c", "docs/a.md#d"}) {
		t.Errorf("links are %q", got)
	}
	if got := p.anchors(); !slices.Equal(got, []string{"the-vendors-x", "1-h", "1-h-1"}) {
		t.Errorf("anchors are %q", got)
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, p := range readPages(t) {
		for _, target := range p.links() {
			file, anchor, anchored := strings.Cut(target, "#")
			if _, err := os.Stat(filepath.Join(testenv.Root(t), file)); err != nil {
				t.Errorf("%s links to %s, which does not exist", p.path, file)
			} else if anchored && !slices.Contains(readPage(t, file).anchors(), anchor) {
				t.Errorf("%s links to %s, and no heading has that anchor", p.path, target)
			}
		}
	}
}

func TestEveryPageAndEveryTableOfLimitsCanBeFound(t *testing.T) {
	contents, limits := readPage(t, "README.md").links(), readPage(t, "docs/limits.md").links()
	for _, p := range readPages(t) {
		if !strings.HasPrefix(p.path, "docs/") {
			continue
		}
		if !slices.Contains(contents, p.path) {
			t.Errorf("README.md does not link to %s", p.path)
		}
		if target := p.path + "#limits"; p.path != "docs/limits.md" && slices.Contains(p.anchors(), "limits") && !slices.Contains(limits, target) {
			t.Errorf("docs/limits.md does not link to %s", target)
		}
	}
}

func TestEveryTestThatAPageNamesExists(t *testing.T) {
	declaration, named := regexp.MustCompile(`(?m)^func (Test\w+)\(`), regexp.MustCompile("`(Test[A-Z]\\w*)`")
	exists, root := map[string]bool{}, testenv.Root(t)
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if slices.Contains([]string{".git", "bin", "dist"}, path) && entry.IsDir() {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, "_test.go") {
			for _, match := range declaration.FindAllStringSubmatch(read(t, root, path), -1) {
				exists[match[1]] = true
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range readPages(t) {
		for _, match := range named.FindAllStringSubmatch(p.prose, -1) {
			if !exists[match[1]] {
				t.Errorf("%s names %s, and there is no such test", p.path, match[1])
			}
		}
	}
}
