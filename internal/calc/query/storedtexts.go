package query

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/shardfs/shardfs/internal/base/nearest"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
)

// storedTexts collects the values that a column of text has in a store. It reads only
// as many datasets as it needs to find a value.
type storedTexts struct {
	store  *calc.Store
	column *calc.Column
	known  map[string]bool
	isRead map[*calc.Dataset]bool
	// isPartial is set if some dataset could not be read. If the storage was the
	// cause, failure has its error.
	isPartial bool
	failure   error
}

func newStoredTexts(store *calc.Store, column *calc.Column) *storedTexts {
	return &storedTexts{store: store, column: column, known: make(map[string]bool), isRead: make(map[*calc.Dataset]bool)}
}

// mayHave reports whether some calculation has that value, or might have it.
func (v *storedTexts) mayHave(text string) bool {
	// Try the datasets whose path ends in text first. The name of a dataset or a split
	// is often found there, and then no other dataset has to be indexed.
	for _, suffix := range []string{text, ""} {
		for dataset, err := range v.store.Datasets(v.store.TierNames()...) {
			if v.known[text] || v.failure != nil {
				return true
			}
			if err == nil && strings.HasSuffix(dataset.Path, suffix) {
				err = v.read(dataset)
			}
			v.isPartial = v.isPartial || err != nil
			if source.IsTemporary(err) {
				v.failure = err
			}
		}
	}
	return v.isPartial || v.known[text]
}

func (v *storedTexts) read(dataset *calc.Dataset) error {
	if v.isRead[dataset] {
		return nil
	}
	v.isRead[dataset] = true
	listing, err := dataset.Listing()
	if err != nil {
		return err
	}
	var mu sync.Mutex // guards v.known
	runs := listing.Runs(0, listing.Len())
	return parallel.For(len(runs), parallel.IO, func(i int) error {
		values, err := runs[i].Values(v.column)
		mu.Lock()
		defer mu.Unlock()
		for _, text := range values.Texts {
			if text != "" {
				v.known[text] = true
			}
		}
		return err
	})
}

func (v *storedTexts) sorted() []string { return slices.Sorted(maps.Keys(v.known)) }

// spellDataset is [speller.spell] for the column "dataset". Its values can differ from
// the datasets' paths, since a folder can be renamed or be put below a NAME/=. The path
// of a dataset is never treated as a typo.
func (v *storedTexts) spellDataset(text string) string {
	if v.mayHave(text) {
		return text
	}
	meant := nearest.Name(text, v.sorted())
	if isPath, _ := HasDataset(v.store, text); isPath || !nearest.IsClose(text, meant) {
		return ""
	}
	return meant
}

// spellSplit is [speller.spell] for a split. A subset may lack one of the usual parts,
// so those are accepted wherever the calculations use no other names.
func (v *storedTexts) spellSplit(text string) string {
	isUnusual := func(part string) bool { return !slices.Contains(calc.SplitParts[:], part) }
	if v.mayHave(text) || !isUnusual(text) && !slices.ContainsFunc(v.sorted(), isUnusual) {
		return text
	}
	return ""
}

// spellType is [speller.spell] for the column "hftyp", which OMol25 writes in capitals.
func (v *storedTexts) spellType(text string) string {
	if upper := strings.ToUpper(text); upper == text || !v.mayHave(text) {
		return upper
	}
	return text
}

// spellMethod is [speller.spell] for the column "method". Any name is valid, unless the
// calculations have it only in other capitals.
func (v *storedTexts) spellMethod(text string) string {
	if v.mayHave(text) {
		return text
	}
	known := v.sorted()
	if i := slices.IndexFunc(known, func(method string) bool { return strings.EqualFold(method, text) }); i >= 0 {
		return known[i]
	}
	return text
}
