package query

import (
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/calc"
)

// The calculations of OMol25 have a basis, an order and a method, but do not store them,
// so those columns are empty. A condition such as method == "wb97m-v" would leave them
// out unnoticed. So it is evaluated a second time with the label filled in, and is refused
// if that changes the result.

// An impliedLabel is the value that a column would have if OMol25 stored it.
type impliedLabel struct {
	column string
	// spellings has the value in each of the capitals that the user may expect.
	spellings []string
}

// methodInPapers is OMol25's method in the capitals that the literature uses.
const methodInPapers = "wB97M-V"

// findImplied sets [condition.implied]. It omits a column that some condition compares
// with "", since the user has then provided for calculations that lack it.
func findImplied(conditions []*condition) {
	for _, c := range conditions {
		for _, column := range c.columns {
			isProvidedFor := slices.ContainsFunc(conditions, func(other *condition) bool { return slices.Contains(other.compared[column.Name], "") })
			label := calc.OMol25Labels[column.Name]
			if label == "" || isProvidedFor {
				continue
			}
			c.implied = append(c.implied, impliedLabel{column.Name, spellingsOf(label, c.compared[column.Name])})
		}
	}
}

// spellingsOf returns a label as the compared texts spell it. If none does, as with
// startsWith, it returns the usual spellings.
func spellingsOf(label string, compared []string) []string {
	isOther := func(text string) bool { return !strings.EqualFold(text, label) }
	if spellings := slices.DeleteFunc(slices.Clone(compared), isOther); len(spellings) > 0 {
		return spellings
	}
	return slices.DeleteFunc([]string{label, methodInPapers}, isOther)
}

// checkImplied refuses the result for calculation i if filling in its labels changes it.
func (e *evaluator) checkImplied(i int, passed bool) error {
	for _, label := range e.implied {
		if e.env[label.column] != "" || !e.isOMol25(i) {
			continue
		}
		for _, value := range label.spellings {
			e.env[label.column] = value
			if withLabel, _ := e.evaluate(i); withLabel != passed {
				return refuse(e.log, Mistakef(
					`--where depends on the %[1]s %[2]q, which %[3]s uses but does not store. Compare with "" too: %[1]s in [%[2]q, ""] keeps such calculations, and %[1]s != "" leaves them out`,
					label.column, value, e.dataset.TreePath()))
			}
		}
	}
	return nil
}
