// Package report formats what commands print: summaries of sources, and tables
// of calculations.
package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/tree"
)

// A Source is a source and the summaries of its parts.
type Source struct {
	Name, Path, Kind string
	// Arguments are the flags and the operand with which another command opens the source.
	Arguments []string
	// Facts are about the whole source. The totals of its parts are added to them.
	Facts []tree.Fact
	Parts []tree.Summary
}

// WriteJSON writes the sources as one JSON document, for `info --json`.
func WriteJSON(w io.Writer, sources []Source) error {
	var list []any
	for _, s := range sources {
		var parts []any
		for _, part := range s.Parts {
			parts = append(parts, append(pyjson.Object{{Key: "path", Value: part.Path}}, factsJSON(part.Facts)...))
		}
		object := pyjson.Object{{Key: "name", Value: s.Name}, {Key: "path", Value: s.Path}, {Key: "kind", Value: s.Kind}}
		list = append(list, slices.Concat(object, factsJSON(s.totals()), pyjson.Object{{Key: "contents", Value: parts}}))
	}
	_, err := w.Write(pyjson.Document(pyjson.Object{{Key: "sources", Value: list}}))
	return err
}

func factsJSON(facts []tree.Fact) (object pyjson.Object) {
	for _, fact := range facts {
		value := fact.Value
		switch v := value.(type) {
		case tree.Size:
			value = int64(v)
		case tree.Share:
			value = float64(v)
		case tree.Names:
			value = []string(v)
		case tree.Counts:
			value = countsJSON(v)
		case tierCounts:
			var tiers pyjson.Object
			for _, tier := range v {
				tiers = append(tiers, pyjson.Member{Key: tier.Value, Value: tier.Count})
			}
			value = tiers
		case tree.Histogram:
			var bins []any
			for _, bin := range v {
				bins = append(bins, pyjson.Object{{Key: "min", Value: bin.Min}, {Key: "max", Value: bin.Max}, {Key: "count", Value: bin.Count}})
			}
			value = bins
		}
		object = append(object, pyjson.Member{Key: fact.Name, Value: value})
	}
	return object
}

func countsJSON(counts tree.Counts) (list []any) {
	for _, c := range counts {
		var value any // null for the calculations that have none
		if c.Value != "" {
			value = c.Value
		}
		list = append(list, pyjson.Object{{Key: "value", Value: value}, {Key: "count", Value: c.Count}})
	}
	return list
}

// tierCounts are the numbers of calculations in each tier. They are not added up,
// because a store has the same calculations in both.
type tierCounts []tree.Count

// totals returns the source's own facts, the number of its calculations, and the sums
// of its parts' sizes.
func (s Source) totals() []tree.Fact {
	var tiers tierCounts
	var sizes, others []tree.Fact
	addSize := func(fact tree.Fact) (isSize bool) {
		size, isSize := fact.Value.(tree.Size)
		i := slices.IndexFunc(sizes, func(sum tree.Fact) bool { return sum.Name == fact.Name })
		if isSize && i >= 0 {
			sizes[i].Value = sizes[i].Value.(tree.Size) + size
		} else if isSize {
			sizes = append(sizes, fact)
		}
		return isSize
	}
	for _, fact := range s.Facts {
		if !addSize(fact) {
			others = append(others, fact)
		}
	}
	for _, part := range s.Parts { // the datasets of one tier are consecutive
		if count, ok := valueOf(part, "calculations").(int); ok {
			if len(tiers) == 0 || tiers[len(tiers)-1].Value != tierOf(part) {
				tiers = append(tiers, tree.Count{Value: tierOf(part)})
			}
			tiers[len(tiers)-1].Count += int64(count)
		}
		for _, fact := range part.Facts {
			addSize(fact)
		}
	}
	if tiers != nil {
		others = append(others, tree.Fact{Name: "calculations", Value: tiers})
	}
	return append(others, sizes...)
}

// WriteText writes the sources for people to read.
func WriteText(w io.Writer, sources []Source) error {
	var out strings.Builder
	for i, s := range sources {
		if i > 0 {
			out.WriteByte('\n')
		}
		fmt.Fprintf(&out, "%s: %s at %s\n", s.Name, s.Kind, printable(s.Path))
		writeFacts(&out, "  ", s.totals())
		for k, part := range s.Parts {
			fmt.Fprintf(&out, "\n  /%s\n", printable(part.Path))
			writeFacts(&out, "    ", withoutRepeats(part.Facts, s.Parts[:k]))
		}
		if commands := nextCommands(s); commands != nil {
			fmt.Fprintf(&out, "\n  Try next:\n    %s\n", strings.Join(commands, "\n    "))
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// withoutRepeats replaces each list of names that an earlier part has too with a
// reference to that part, since the datasets of a store share long lists.
func withoutRepeats(facts []tree.Fact, earlier []tree.Summary) []tree.Fact {
	facts = slices.Clone(facts)
	for i, fact := range facts {
		names, _ := fact.Value.(tree.Names)
		if len(names) == 0 {
			continue
		}
		same := slices.IndexFunc(earlier, func(part tree.Summary) bool {
			other, _ := valueOf(part, fact.Name).(tree.Names)
			return slices.Equal(names, other)
		})
		if same >= 0 {
			facts[i].Value = "as in /" + earlier[same].Path
		}
	}
	return facts
}

func writeFacts(out *strings.Builder, indent string, facts []tree.Fact) {
	for _, fact := range facts {
		label := strings.ReplaceAll(strings.TrimSuffix(fact.Name, "_bytes"), "_", " ")
		var items []string
		switch v := fact.Value.(type) {
		case tree.Histogram:
			if len(v) > 0 {
				fmt.Fprintf(out, "%s%s\n", indent, label)
				writeHistogram(out, indent+"  ", v)
			}
			continue
		case tree.Size:
			items = []string{humanize.IBytes(uint64(v))}
		case tree.Share:
			items = []string{fmt.Sprintf("%.1f%%", 100*v)}
		case tree.Counts: // its label is a column's name, as one types it in --where
			label, items = printable(fact.Name), describeCounts(v)
		case tierCounts:
			for _, tier := range v {
				items = append(items, fmt.Sprintf("%d in %s", tier.Count, tier.Value))
			}
		case tree.Names:
			items = describeNames(v)
		default:
			items = []string{printable(fmt.Sprint(v))}
		}
		writeItems(out, fmt.Sprintf("%s%-15s ", indent, label), items)
	}
}

// writeItems writes a list after a label, and wraps it to fit a terminal of 80 columns.
func writeItems(out *strings.Builder, label string, items []string) {
	const width = 79
	line := label
	for i, item := range items {
		switch {
		case i == 0:
		case len(line)+len(", ")+len(item) >= width:
			out.WriteString(line + ",\n")
			line = strings.Repeat(" ", len(label))
		default:
			line += ", "
		}
		line += item
	}
	out.WriteString(line + "\n")
}

// describeCounts gives each value with its count, or the value alone if all
// calculations have it.
func describeCounts(counts tree.Counts) (items []string) {
	const mostShown = 10
	for _, c := range counts[:min(len(counts), mostShown)] {
		item := cmp.Or(printable(c.Value), "not given")
		if len(counts) > 1 {
			item += fmt.Sprintf(" (%d)", c.Count)
		}
		items = append(items, item)
	}
	return withRest(items, len(counts))
}

// describeNames shows a folder in place of the files in it. The names must be sorted.
func describeNames(names tree.Names) (items []string) {
	const mostShown = 100
	if len(names) == 0 {
		return []string{"none"}
	}
	for _, name := range names {
		if folder, _, isNested := strings.Cut(name, "/"); isNested {
			name = folder + "/"
		}
		items = append(items, printable(name))
	}
	items = slices.Compact(items)
	return withRest(items[:min(len(items), mostShown)], len(items))
}

// withRest says how many of total items are not shown, if any.
func withRest(shown []string, total int) []string {
	if total > len(shown) {
		return append(shown, fmt.Sprintf("and %d more, which --json lists", total-len(shown)))
	}
	return shown
}

func writeHistogram(out *strings.Builder, indent string, bins tree.Histogram) {
	const barWidth = 40
	most := int64(1)
	for _, bin := range bins {
		most = max(most, bin.Count)
	}
	for _, bin := range bins {
		label := strconv.FormatInt(bin.Min, 10)
		if bin.Max > bin.Min {
			label += "-" + strconv.FormatInt(bin.Max, 10)
		}
		bar := strings.Repeat("█", int((bin.Count*barWidth+most-1)/most))
		fmt.Fprintln(out, strings.TrimRight(fmt.Sprintf("%s%11s %9d %s", indent, label, bin.Count, bar), " "))
	}
}

// printable keeps a source's text from controlling the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
