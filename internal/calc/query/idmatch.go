package query

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// These flags record what is known about a spelling.
const (
	// An item of --ids, or of --exclude-ids, has this spelling.
	toKeep uint32 = 1 << iota
	toDrop
	// It is the spelling that such an item turned out to mean.
	meantToKeep
	meantToDrop
	// Some calculation has it.
	found
	// That calculation is in the needed tier, or else in another tier and in a dataset
	// that passes --dataset.
	foundInNeeded
	foundInOther
)

// An idMatch finds the calculations that the lists of a query name. An item of a
// list means the first of its spellings that any calculation has.
type idMatch struct {
	query *Query
	scope Scope
	// positions maps a spelling to its index in flags. Indexes instead of pointers
	// save an allocation for each of millions of spellings.
	positions map[string]int32
	flags     []atomic.Uint32
}

// narrowByIDs applies IDs and ExcludeIDs. The first pass matches every spelling of
// every item. A second pass, with only the meant spellings, is needed only if two
// spellings of one item were found.
func (q *Query) narrowByIDs(store *calc.Store, scope Scope, selection calc.Selection, log *omission.Log) error {
	m, before := newIDMatch(q, scope), maps.Clone(selection)
	if err := narrow(selection, m.filter(toKeep, toDrop), log); err != nil {
		return err
	}
	unread := firstFault(selection)
	if m.hasUnknown() { // the unknown ids may be in datasets that were not selected
		others, err := allOf(store, store.TierNames(), func(d *calc.Dataset, _ bool) bool { return before[d] == nil })
		if err == nil {
			err = narrow(others, m.filter(toKeep, toDrop), log)
		}
		if err != nil {
			return err
		}
		unread = cmp.Or(unread, firstFault(others))
	}
	if err := m.checkLists(before, unread, log); err != nil {
		return err
	}
	if m.meansAllThatWasFound() {
		return nil
	}
	maps.Copy(selection, before)
	return narrow(selection, m.filter(meantToKeep, meantToDrop), log)
}

func newIDMatch(q *Query, scope Scope) *idMatch {
	lines := 0
	for _, list := range slices.Concat(q.IDs, q.ExcludeIDs) {
		lines += strings.Count(list.text, "\n")
	}
	m := &idMatch{query: q, scope: scope, positions: make(map[string]int32, lines)}
	m.eachList(func(list *IDList, wish, _ uint32) {
		for item := range list.items {
			for _, text := range item.spellings {
				if _, known := m.positions[text]; !known {
					m.positions[text], m.flags = int32(len(m.flags)), append(m.flags, atomic.Uint32{})
				}
				if item.role != misplaced {
					m.of(text).Or(wish)
				}
			}
		}
	})
	return m
}

func (m *idMatch) eachList(visit func(list *IDList, wish, meant uint32)) {
	for _, list := range m.query.IDs {
		visit(list, toKeep, meantToKeep)
	}
	for _, list := range m.query.ExcludeIDs {
		visit(list, toDrop, meantToDrop)
	}
}

// of returns the flags of a spelling that some item has.
func (m *idMatch) of(text string) *atomic.Uint32 { return &m.flags[m.positions[text]] }

// filter returns a filter that passes a calculation if one of its spellings has the
// flag keep (or there is no --ids), and none has the flag drop. It also sets found
// on each spelling that it meets.
func (m *idMatch) filter(keep, drop uint32) filter {
	return func(dataset *calc.Dataset, run calc.Run, passed []bool) error {
		ids, err := run.Values(calc.CalcID)
		if err != nil {
			return err
		}
		relPaths, err := relPathsOf(run)
		if err != nil {
			return err
		}
		where := found
		if dataset.Tier == m.scope.Needed {
			where |= foundInNeeded
		} else if m.scope.Needed != "" && m.query.selectsDataset(dataset, false) {
			where |= foundInOther
		}
		for i := range passed {
			texts := []string{ids.Texts[i], relPaths.Texts[i], run.Name(i)}
			for _, tier := range calc.Tiers {
				texts = append(texts, path.Join(tier, dataset.Path, run.Name(i)))
			}
			var flags uint32
			for _, text := range texts {
				if position, listed := m.positions[text]; listed {
					flags |= m.flags[position].Or(where)
				}
			}
			passed[i] = (flags&keep != 0 || m.query.IDs == nil) && flags&drop == 0
		}
		return nil
	}
}

// relPathsOf returns the rel_path of each calculation. A damaged one gets "" rather
// than an error, so that a list can still exclude it by its id. If it stays
// selected, it fails when it is read.
func relPathsOf(run calc.Run) (calc.Values, error) {
	all, err := run.Values(calc.RelPath)
	if err == nil || source.IsTemporary(err) {
		return all, err
	}
	all = calc.RelPath.Missing(run.Len())
	for i := range all.Texts {
		one, _, err := run.Calc(i).Value(calc.RelPath)
		if source.IsTemporary(err) {
			return all, err
		}
		all.Texts[i] = one.Texts[0]
	}
	return all, nil
}

// meaning returns the flags of the spelling that an item means, or nil.
func (m *idMatch) meaning(item idItem) *atomic.Uint32 {
	for _, text := range item.spellings {
		if flags := m.of(text); flags.Load()&found != 0 {
			return flags
		}
	}
	return nil
}

// mustBeKnown returns a function that reports whether the list's items of a role
// have to name a calculation.
func (m *idMatch) mustBeKnown(list *IDList) func(role) bool {
	titlesAreIDs := false
	for item := range list.items {
		if item.line > maxTitleLines {
			break
		}
		titlesAreIDs = titlesAreIDs || item.role == title && m.meaning(item) != nil
	}
	return func(r role) bool { return r == required || r == title && titlesAreIDs }
}

func (m *idMatch) hasUnknown() (unknown bool) {
	m.eachList(func(list *IDList, _, _ uint32) {
		mustBeKnown := m.mustBeKnown(list)
		for item := range list.items {
			unknown = unknown || mustBeKnown(item.role) && m.meaning(item) == nil
			if unknown {
				return
			}
		}
	})
	return unknown
}

func (m *idMatch) meansAllThatWasFound() bool {
	for i := range m.flags {
		flags := m.flags[i].Load()
		if flags&found != 0 && (flags&(toKeep|meantToKeep) == toKeep || flags&(toDrop|meantToDrop) == toDrop) {
			return false
		}
	}
	return true
}

// checkLists marks the spelling that each item means, and fails if a required item
// names no calculation. If some calculations could not be searched, unread is the
// reason.
func (m *idMatch) checkLists(searched calc.Selection, unread error, log *omission.Log) (err error) {
	keepsAny := m.query.IDs == nil
	m.eachList(func(list *IDList, wish, meant uint32) {
		if err != nil {
			return
		}
		r := m.review(list, wish, meant)
		keepsAny = keepsAny || wish == toKeep && r.known > 0
		err = r.outcome(searched, unread, m.scope, log)
	})
	if err == nil && !keepsAny {
		return fmt.Errorf("%s: names no known calculation; %s", m.query.IDs[0].file, listForm)
	}
	return err
}

func (m *idMatch) review(list *IDList, wish, meant uint32) *listReview {
	r, mustBeKnown := &listReview{file: list.file}, m.mustBeKnown(list)
	for item := range list.items {
		switch flags := m.meaning(item); {
		case flags == nil && mustBeKnown(item.role):
			r.unknown.add(item)
		case flags == nil:
		case item.role == misplaced:
			if flags.Load()&wish == 0 {
				r.misplaced.add(item)
			}
		default:
			r.known++
			if flags.Or(meant)&(foundInNeeded|foundInOther) == foundInOther && wish == toKeep {
				r.inOtherTier.add(item)
			}
		}
	}
	return r
}
