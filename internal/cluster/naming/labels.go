package naming

import (
	"fmt"
	"regexp"
	"unicode/utf8"
)

// maxLabels bounds the labels of a node or a kind, which every view carries.
const maxLabels = 64

// word has no count in it, which would cost megabytes for a class so large.
var word = regexp.MustCompile(`^[\pL\pN_./-]+$`)

// IsName reports whether text has 1 to 128 letters, digits and characters of "_./-".
func IsName(text string) bool { return utf8.RuneCountInString(text) <= 128 && word.MatchString(text) }

// CheckLabels returns an error if labels are too many or ill-formed.
func CheckLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return fmt.Errorf("there are %d labels and the limit is %d", len(labels), maxLabels)
	}
	for name, value := range labels {
		if !IsName(name) || !IsName(value) {
			return fmt.Errorf(`label %.140q=%.140q: a name and a value each have 1 to 128 letters, digits and characters of "_./-"`, name, value)
		}
	}
	return nil
}
