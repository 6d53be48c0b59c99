package omol

import (
	"errors"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
)

// lacks reports whether an array was not downloaded.
func (s *shard) lacks(a *arraySpec) bool { return s.absent != nil && a != nil && s.absent[a.part] }

// lacksColumn reports whether an array behind a column was not downloaded.
func (s *shard) lacksColumn(c *column) bool {
	return c.array != nil && (s.lacks(c.array) || s.lacks(c.array.offsets))
}

// A downloadState says how much of an array is present.
type downloadState int

const (
	whole        downloadState = iota // all of it, or it is damaged, which its readers will report
	nothing                           // not even its metadata
	metadataOnly                      // its data is lost, or is a placeholder
	maybeZeros                        // it has no data file, which is right if it is all zeros
)

// findAbsent notes which of the shard's arrays were not downloaded.
func (s *shard) findAbsent() error {
	found := make([]downloadState, len(s.layout.arrays))
	err := parallel.For(len(found), parallel.IO, func(i int) (err error) {
		found[i], err = s.probe(s.layout.arrays[i])
		return err
	})
	// If any array has metadata but no data, the user fetched all metadata and only
	// some data. Then an array that looks like zeros may just not have been
	// downloaded, so it counts as absent unless the shard confirms the zeros.
	trustZeros := !slices.Contains(found, metadataOnly)
	absent := make([]bool, len(found))
	for i, a := range s.layout.arrays {
		absent[i] = found[i] != whole && (found[i] != maybeZeros || !trustZeros && a.zerosUnconfirmed)
	}
	if slices.Contains(absent, true) {
		s.absent = absent
	}
	return err
}

func (s *shard) probe(a *arraySpec) (downloadState, error) {
	isAbsent := func(err error) bool { return errors.Is(err, errLost) || errors.Is(err, source.ErrNotFetched) }
	opened, err := s.open(a)
	if isAbsent(err) {
		return nothing, nil
	}
	stored := true
	if err == nil && array.Count(opened.Shape()) > 0 {
		stored, err = opened.IsStored(0)
	}
	switch {
	case isAbsent(err):
		return metadataOnly, nil
	case source.IsTemporary(err):
		return whole, err
	case err == nil && !stored:
		return maybeZeros, nil
	}
	return whole, nil
}
