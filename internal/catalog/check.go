package catalog

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/nearest"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/query"
)

// Checked returns the options in the form that the views take, or a [query.Mistake]
// if they are invalid whatever the sources are. [Open] calls it, so the command and
// the Go API follow the same rules. Checking twice changes nothing.
func (o Options) Checked() (Options, error) {
	for _, list := range []*[]string{&o.Only, &o.With, &o.Query.Datasets, &o.Query.Where, &o.Batches.Arrays} {
		*list = append([]string(nil), *list...) // a copy, which is nil if the list is empty
	}
	for i, glob := range o.Only {
		o.Only[i] = fromShell(glob)
	}
	return o, o.check()
}

func (o *Options) check() error {
	switch {
	case o.Kind != "" && !slices.Contains(Kinds(), o.Kind):
		return query.Mistakef("--kind is one of %s, not %q%s", strings.Join(Kinds(), ", "), o.Kind, nearest.Hint(o.Kind, Kinds()))
	case o.Tier != "" && !slices.Contains(calc.Tiers, o.Tier):
		return query.Mistakef("--tier is p1 or p2, not %q", o.Tier)
	case math.IsNaN(o.TargetStd) || math.Abs(o.TargetStd) > math.MaxFloat32:
		return query.Mistakef("--target-std must be a finite float32, not %g", o.TargetStd)
	case o.Query.Sample < 0 || o.Epochs < 0:
		return query.Mistakef("--sample and --epochs must not be negative")
	case o.Batches.Size == 0 && o.Batches.Arrays != nil, o.Batches.DropRemainder && !o.Batches.AreAsked():
		return query.Mistakef("--batch-arrays and --drop-remainder need --batch-size")
	case o.Batches.AreAsked():
		if err := o.Batches.Check(); err != nil {
			return query.Mistakef("%v", err)
		}
	}
	return checkExtras(o.With)
}

// escapeOrClass matches an escaped character of a glob, or a class in brackets.
var escapeOrClass = regexp.MustCompile(`\\.|\[(?:\\.|[^\\\]])*\]`)

// fromShell turns the shell's negated class, [!a], into the [^a] of [path.Match].
func fromShell(glob string) string {
	return escapeOrClass.ReplaceAllStringFunc(glob, func(part string) string {
		if members, isNegated := strings.CutPrefix(part, "[!"); isNegated {
			return "[^" + members
		}
		return part
	})
}
