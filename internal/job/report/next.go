package report

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/tree"
)

// nextCommands suggests commands with which to explore a source. Each runs as it is
// printed, except that the user must choose the mountpoint.
func nextCommands(s Source) []string {
	if len(s.Parts) == 0 {
		return nil
	}
	source := shellWords(s.Arguments...)
	mount := "shardfs mount " + source + " EMPTY_FOLDER"
	dataset, isDataset := firstDataset(s.Parts)
	if !isDataset {
		names := strings.Split(s.Parts[0].Path, "/")
		return []string{"shardfs ls -l " + source + " " + shellWords(strings.Join(names[:min(len(names), 2)], "/")), mount}
	}
	columns, _ := valueOf(dataset, "columns").(tree.Names)
	shown := slices.DeleteFunc([]string{"formula", "nbas", "e_total"}, func(name string) bool { return !slices.Contains(columns, name) })
	return []string{
		"shardfs ls " + source + " " + shellWords(dataset.Path) + " | head",
		"shardfs select " + exampleFilter(dataset) + "--columns " + strings.Join(append([]string{"path"}, shown...), ",") + " " + source + " | head",
		mount,
	}
}

// firstDataset returns the first dataset of the highest tier, which `select` uses.
func firstDataset(parts []tree.Summary) (tree.Summary, bool) {
	for _, tier := range slices.Backward(calc.Tiers) {
		if i := slices.IndexFunc(parts, func(part tree.Summary) bool { return tierOf(part) == tier }); i >= 0 {
			return parts[i], true
		}
	}
	return tree.Summary{}, false
}

// tierOf returns the tier of a dataset, or "" for any other part.
func tierOf(part tree.Summary) string {
	if top, _, _ := strings.Cut(part.Path, "/"); slices.Contains(calc.Tiers, top) {
		return top
	}
	return ""
}

func valueOf(part tree.Summary, name string) any {
	if i := slices.IndexFunc(part.Facts, func(f tree.Fact) bool { return f.Name == name }); i >= 0 {
		return part.Facts[i].Value
	}
	return nil
}

var splitName = regexp.MustCompile(`^split\w*$`)

// exampleFilter returns a --where for the largest part of a dataset's first split,
// with a space after it, or "" if the dataset has no split.
func exampleFilter(dataset tree.Summary) string {
	for _, fact := range dataset.Facts {
		if counts, ok := fact.Value.(tree.Counts); ok && splitName.MatchString(fact.Name) {
			return "--where " + shellWords(fmt.Sprintf("%s == %q", fact.Name, counts[0].Value)) + " "
		}
	}
	return ""
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWords joins words, and quotes those that a shell would otherwise change.
func shellWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		switch {
		case plainWord.MatchString(word):
			quoted[i] = word
		case printable(word) == word:
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		default: // $'...' takes the same escapes as Go
			escaped := strconv.Quote(word)
			quoted[i] = "$'" + strings.ReplaceAll(escaped[1:len(escaped)-1], "'", `\'`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
