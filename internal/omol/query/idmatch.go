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

// spellings are texts to look for, each with whether a calculation has it.
type spellings map[string]*atomic.Bool

func (s spellings) met(text string) bool { return s[text].Load() }

func (s spellings) filter(dataset *omol.Dataset, run omol.Run, passed []bool) error {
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
		for _, text := range texts {
			if met := s[text]; met != nil {
				met.Store(true)
				passed[i] = true
			}
		}
	}
	return nil
}

// narrow keeps the listed calculations. An item means the first of its
// spellings that any calculation has, which a first pass has to find out.
func (l *IDList) narrow(selection omol.Selection, log *slog.Logger) error {
	possible, meant := make(spellings, len(l.items)), make(spellings, len(l.items))
	for _, item := range l.items {
		for _, text := range item.spellings {
			possible[text] = new(atomic.Bool)
		}
	}
	if err := narrow(selection, possible.filter, log); err != nil {
		return err
	}
	var unknown []idItem
	for _, item := range l.items {
		if i := slices.IndexFunc(item.spellings, possible.met); i >= 0 {
			meant[item.spellings[i]] = possible[item.spellings[i]]
		} else if !strings.HasPrefix(item.spellings[0], "#") {
			unknown = append(unknown, item)
		}
	}
	l.warn(unknown, log)
	if len(meant) == 0 {
		return fmt.Errorf("%s: names no known calculation; it should have a calc id or rel_path on each line, or a header with a calc_id column", l.file)
	}
	for text := range possible {
		if possible.met(text) && meant[text] == nil {
			return narrow(selection, meant.filter, log)
		}
	}
	return nil
}

// maxReported is how many unknown ids are named.
const maxReported = 20

func (l *IDList) warn(unknown []idItem, log *slog.Logger) {
	for _, item := range unknown[:min(len(unknown), maxReported)] {
		log.Warn("unknown id: no chosen dataset has it", "id", item.spellings[0], "file", l.file, "line", item.line)
	}
	if len(unknown) > maxReported {
		log.Warn("more ids are unknown", "count", len(unknown)-maxReported, "file", l.file)
	}
}
