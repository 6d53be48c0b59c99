package query

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// narrowByIDs applies IDs and ExcludeIDs. An item of a list means the first of
// its spellings that any calculation has. The first pass takes every spelling to
// be meant, so a second is needed only if two spellings of one item were found.
func (q *Query) narrowByIDs(selection omol.Selection, log *omission.Log) error {
	before := maps.Clone(selection)
	possible := idFilter{keep: allSpellings(q.IDs), drop: allSpellings(q.ExcludeIDs)}
	if err := narrow(selection, possible.filter, log); err != nil {
		return err
	}
	keep, fruitless := possible.keep.meantBy(q.IDs, log.Logger)
	if q.IDs != nil && len(keep) == 0 {
		return errors.Join(fruitless...)
	}
	drop, alsoFruitless := possible.drop.meantBy(q.ExcludeIDs, log.Logger)
	for _, cause := range slices.Concat(fruitless, alsoFruitless) {
		log.Warn("a list of ids has no effect", "cause", cause.Error())
	}
	if len(keep) == possible.keep.countFound() && len(drop) == possible.drop.countFound() {
		return nil
	}
	maps.Copy(selection, before)
	return narrow(selection, idFilter{keep, drop}.filter, log)
}

// An idFilter passes the calculations that are in keep, or all if it is nil,
// unless they are in drop.
type idFilter struct{ keep, drop spellings }

func (f idFilter) filter(dataset *omol.Dataset, run omol.Run, passed []bool) error {
	ids, err := run.Values(omol.CalcID)
	if err != nil {
		return err
	}
	relPaths, err := run.Values(omol.RelPath)
	if err != nil {
		return err
	}
	for i := range passed {
		texts := []string{ids.Texts[i], relPaths.Texts[i], run.Name(i)}
		for _, tier := range omol.Tiers {
			texts = append(texts, path.Join(tier, dataset.Path, run.Name(i)))
		}
		kept, dropped := f.keep.mark(texts), f.drop.mark(texts)
		passed[i] = (kept || f.keep == nil) && !dropped
	}
	return nil
}

// spellings are texts to look for, each with whether a calculation has it.
type spellings map[string]*atomic.Bool

// allSpellings returns all that the items of the lists may mean, or nil for no lists.
func allSpellings(lists []*IDList) spellings {
	if lists == nil {
		return nil
	}
	all := make(spellings, len(lists[0].items))
	for _, list := range lists {
		for _, item := range list.items {
			for _, text := range item.spellings {
				all[text] = new(atomic.Bool)
			}
		}
	}
	return all
}

// mark notes that a calculation has the texts, and reports whether any is looked for.
func (s spellings) mark(texts []string) (wanted bool) {
	for _, text := range texts {
		if found := s[text]; found != nil {
			found.Store(true)
			wanted = true
		}
	}
	return wanted
}

func (s spellings) found(text string) bool { return s[text].Load() }

func (s spellings) countFound() (n int) {
	for _, found := range s {
		if found.Load() {
			n++
		}
	}
	return n
}

// meantBy returns the spelling that each item of the lists means, and an error
// for each list that names no calculation. It warns of the items that are unknown.
func (s spellings) meantBy(lists []*IDList, log *slog.Logger) (meant spellings, fruitless []error) {
	if lists == nil {
		return nil, nil
	}
	meant = make(spellings)
	for _, list := range lists {
		var unknown []idItem
		known := 0
		for _, item := range list.items {
			if i := slices.IndexFunc(item.spellings, s.found); i >= 0 {
				meant[item.spellings[i]] = s[item.spellings[i]]
				known++
			} else if !strings.HasPrefix(strings.TrimSpace(item.spellings[0]), "#") {
				unknown = append(unknown, item)
			}
		}
		list.warn(unknown, log)
		if known == 0 && unknown == nil {
			fruitless = append(fruitless, fmt.Errorf("%s: lists no ids", list.file))
		} else if known == 0 {
			fruitless = append(fruitless, fmt.Errorf("%s: names no known calculation; it should have a calc id or rel_path on each line, or a header with a calc_id column", list.file))
		}
	}
	return meant, fruitless
}

// maxReported is how many unknown ids of a list are named.
const maxReported = 20

func (l *IDList) warn(unknown []idItem, log *slog.Logger) {
	for _, item := range unknown[:min(len(unknown), maxReported)] {
		message := "unknown id: no chosen dataset has it"
		if strings.ContainsRune(item.spellings[0], utf8.RuneError) {
			message = "unknown id: it is not in UTF-8; save the list in that encoding"
		}
		log.Warn(message, "id", item.spellings[0], "file", l.file, "line", item.line)
	}
	if len(unknown) > maxReported {
		log.Warn("more ids are unknown", "count", len(unknown)-maxReported, "file", l.file)
	}
}
