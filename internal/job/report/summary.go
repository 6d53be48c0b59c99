// Package report formats what commands print: summaries of sources, and tables
// of calculations.
package report

import (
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
	Parts            []tree.Summary
}

// WriteJSON writes the sources for programs.
func WriteJSON(w io.Writer, sources []Source) error {
	var list []any
	for _, s := range sources {
		var parts []any
		for _, part := range s.Parts {
			parts = append(parts, append(pyjson.Object{{Key: "path", Value: part.Path}}, factsJSON(part.Facts)...))
		}
		object := pyjson.Object{{Key: "name", Value: s.Name}, {Key: "path", Value: s.Path}, {Key: "kind", Value: s.Kind}}
		list = append(list, slices.Concat(object, factsJSON(totals(s.Parts)), pyjson.Object{{Key: "contents", Value: parts}}))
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

// totals adds up the sizes of the parts.
func totals(parts []tree.Summary) (sums []tree.Fact) {
	for _, part := range parts {
		for _, fact := range part.Facts {
			size, ok := fact.Value.(tree.Size)
			if !ok {
				continue
			}
			if i := slices.IndexFunc(sums, func(sum tree.Fact) bool { return sum.Name == fact.Name }); i >= 0 {
				sums[i].Value = sums[i].Value.(tree.Size) + size
			} else {
				sums = append(sums, fact)
			}
		}
	}
	return sums
}

// WriteText writes the sources for people.
func WriteText(w io.Writer, sources []Source) error {
	var out strings.Builder
	for i, s := range sources {
		if i > 0 {
			out.WriteByte('\n')
		}
		fmt.Fprintf(&out, "%s: %s at %s\n", s.Name, s.Kind, printable(s.Path))
		writeFacts(&out, "  ", totals(s.Parts))
		for _, part := range s.Parts {
			fmt.Fprintf(&out, "\n  /%s\n", printable(part.Path))
			writeFacts(&out, "    ", part.Facts)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func writeFacts(out *strings.Builder, indent string, facts []tree.Fact) {
	for _, fact := range facts {
		label := strings.ReplaceAll(strings.TrimSuffix(fact.Name, "_bytes"), "_", " ")
		var text string
		switch v := fact.Value.(type) {
		case tree.Histogram:
			fmt.Fprintf(out, "%s%s\n", indent, label)
			writeHistogram(out, indent+"  ", v)
			continue
		case tree.Size:
			text = humanize.IBytes(uint64(v))
		case tree.Share:
			text = fmt.Sprintf("%.1f%%", 100*v)
		default:
			text = printable(fmt.Sprint(v))
		}
		fmt.Fprintf(out, "%s%-15s %s\n", indent, label, text)
	}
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
