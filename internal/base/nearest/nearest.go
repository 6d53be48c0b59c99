// Package nearest finds the name that a user most likely meant by a mistyped one.
package nearest

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// maxCompared is how many bytes of a name count. It bounds the cost of a
// comparison, which is the product of two lengths.
const maxCompared = 255

// Name returns the known name that is nearest to typed, or "" if none is known.
// Of names that are equally near, it takes the one that starts most like typed,
// and then the first.
func Name(typed string, known []string) string {
	typed = fold(typed)
	best, leastEdits, longestStart := "", math.MaxInt, 0
	for _, name := range known {
		other := fold(name)
		edits, start := distance(typed, other), commonStart(typed, other)
		if edits < leastEdits || edits == leastEdits && start > longestStart {
			best, leastEdits, longestStart = name, edits, start
		}
	}
	return best
}

// Hint returns the end of an error message that offers the nearest name, such
// as `; did you mean "nbas"?`. It is empty if no name is known.
func Hint(typed string, known []string) string {
	if len(known) == 0 {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", Name(typed, known))
}

// IsClose reports whether typed is similar enough to name to be a typo of it.
func IsClose(typed, name string) bool {
	return 2*distance(fold(typed), fold(name)) <= utf8.RuneCountInString(typed)
}

// shortlistLength is how many names [Name] compares in a few milliseconds.
const shortlistLength = 1000

// Shortlist narrows a very long list of names to the candidates to give to [Name]. A typo
// leaves the text before and after it intact, so Shortlist picks the names that differ from
// typed over the shortest stretch. That is far cheaper than edit distances.
func Shortlist(typed string, known iter.Seq[string]) []string {
	var byStretch [maxCompared + 1][]string
	typed = fold(typed)
	for name := range known {
		if n := changedStretch(typed, fold(name)); len(byStretch[n]) < shortlistLength {
			byStretch[n] = append(byStretch[n], name)
		}
	}
	names := slices.Concat(byStretch[:]...)
	return names[:min(len(names), shortlistLength)]
}

// changedStretch returns the length of the longer text, without the start and
// the end that both share.
func changedStretch(a, b string) int {
	start := commonStart(a, b)
	a, b = a[start:], b[start:]
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return max(len(a), len(b))
}

func fold(name string) string {
	name = strings.ToLower(name)
	return name[:min(len(name), maxCompared)]
}

// distance counts the edits that turn typed into name. Leaving out the end of a name
// (--cache for --cache-size) or its qualifier (nocc_a for mo.nocc_a) counts as one edit.
func distance(typed, name string) int {
	edits := levenshtein.ComputeDistance(typed, name)
	const shortestAbbreviation = 3
	if len(typed) >= shortestAbbreviation && strings.HasPrefix(name, typed) {
		return min(edits, 1)
	}
	for i := range len(name) {
		if name[i] == '.' || name[i] == '/' {
			edits = min(edits, levenshtein.ComputeDistance(typed, name[i+1:])+1)
		}
	}
	return edits
}

func commonStart(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
