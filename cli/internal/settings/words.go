package settings

import (
	"regexp"
	"strings"
)

var (
	// A password that was not escaped may hold any character, so this takes all up to
	// the last @ on the line. One who gives a port has given no password.
	userPassword = regexp.MustCompile(`(://[^:/@\s]*:)(?:\S*@|[^\d\s].*@)`)
	keyPassword  = regexp.MustCompile(`(?i)(password ?= ?)(?:'[^']*'|[^&\s"]+)`)
)

// Redact hides the passwords of any URLs and connection strings in a text.
func Redact(text string) string {
	text = userPassword.ReplaceAllStringFunc(text, func(found string) string {
		if found == "://USER:PASSWORD@" { // as a remedy spells the form
			return found
		}
		return userPassword.ReplaceAllString(found, "${1}"+hidden+"@")
	})
	return keyPassword.ReplaceAllString(text, "${1}"+hidden)
}

// Suggest returns the name that a word was probably meant to be, or "".
func Suggest(word string, names []string) string {
	if near := nearest(word, names); near != "" {
		return near
	}
	for _, name := range names {
		if a, b := bare(word), bare(name); min(len(a), len(b)) >= 4 && (strings.HasPrefix(a, b) || strings.HasPrefix(b, a)) {
			return name
		}
	}
	return ""
}

// nearest allows one slip in four letters, and two at most.
func nearest(word string, names []string) (best string) {
	const longest = 64
	word = bare(word)
	least := min(2, max(1, len(word)/4)) + 1
	for _, name := range names {
		if len(word) <= longest {
			if d := distance(word, bare(name)); d < least {
				best, least = name, d
			}
		}
	}
	return best
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "", ".", "")

func bare(word string) string { return separators.Replace(strings.ToLower(word)) }

// distance counts the insertions, deletions, changes and swaps of neighbours from a to b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if d[i][j] = i + j; i == 0 || j == 0 {
				continue
			}
			change := 1
			if a[i-1] == b[j-1] {
				change = 0
			}
			d[i][j] = min(d[i-1][j]+1, d[i][j-1]+1, d[i-1][j-1]+change)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}
