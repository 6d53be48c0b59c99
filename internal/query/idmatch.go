package query

import (
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/omol"
)

// An idMatcher is one use of an IDList. It notes which spellings it has met.
type idMatcher struct {
	list *IDList
	met  map[string]*atomic.Bool
}

func (l *IDList) matcher() *idMatcher {
	m := &idMatcher{list: l, met: make(map[string]*atomic.Bool, len(l.items))}
	for _, item := range l.items {
		for _, spelling := range item.spellings {
			m.met[spelling] = new(atomic.Bool)
		}
	}
	return m
}

func (m *idMatcher) filter(dataset *omol.Dataset, listing *omol.Listing) filter {
	return func(run omol.Run, passed []bool) error {
		ids, err := run.Values(omol.CalcID)
		if err != nil {
			return err
		}
		relPaths, err := run.Values(omol.RelPath)
		if err != nil {
			return err
		}
		for i := range passed {
			name := listing.Name(run.From + i)
			spellings := []string{ids.Texts[i], relPaths.Texts[i], name}
			for _, tier := range omol.Tiers {
				spellings = append(spellings, path.Join(tier, dataset.Path, name))
			}
			listed := false
			for _, spelling := range spellings {
				if met := m.met[spelling]; met != nil {
					met.Store(true)
					listed = true
				}
			}
			passed[i] = passed[i] && listed
		}
		return nil
	}
}

// maxReported is how many unknown ids are named.
const maxReported = 20

// report warns of the items that matched nothing, and fails if that is all of them.
func (m *idMatcher) report(log *slog.Logger) error {
	var unknown []idItem
	found := 0
	for _, item := range m.list.items {
		if slices.ContainsFunc(item.spellings, func(spelling string) bool { return m.met[spelling].Load() }) {
			found++
		} else if !strings.HasPrefix(item.spellings[0], "#") {
			unknown = append(unknown, item)
		}
	}
	for _, item := range unknown[:min(len(unknown), maxReported)] {
		log.Warn("unknown id", "id", item.spellings[0], "file", m.list.file, "line", item.line)
	}
	if len(unknown) > maxReported {
		log.Warn("more ids are unknown", "count", len(unknown)-maxReported, "file", m.list.file)
	}
	if found == 0 {
		return fmt.Errorf("%s: names no known calculation; it should have a calc id or rel_path on each line, or a calc_id column", m.list.file)
	}
	return nil
}
