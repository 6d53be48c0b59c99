package omol

import (
	"errors"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
)

func (s *shard) lacks(a *packed) bool { return s.absent != nil && a != nil && s.absent[a.part] }

// lacksColumn reports whether an array behind a column was not downloaded.
func (s *shard) lacksColumn(c *column) bool {
	return c.array != nil && (s.lacks(c.array) || s.lacks(c.array.offsets))
}

// A download is how much of an array is there.
type download int

const (
	whole        download = iota // or damaged, which its readers will report
	nothing                      // not even its metadata
	metadataOnly                 // its data is lost, or is a placeholder
	zerosOrNot                   // it has no data file, and may need none
)

// findAbsent notes which of the shard's arrays were not downloaded.
func (s *shard) findAbsent() error {
	found := make([]download, len(s.layout.arrays))
	err := parallel.For(len(found), parallel.IO, func(i int) (err error) {
		found[i], err = s.probe(s.layout.arrays[i])
		return err
	})
	// Someone who fetched all metadata but only some data has left arrays that
	// look like zeros. They cannot be told from those that are.
	trustZeros := !slices.Contains(found, metadataOnly)
	absent := make([]bool, len(found))
	for i, a := range s.layout.arrays {
		absent[i] = found[i] != whole && (found[i] != zerosOrNot || !trustZeros && a.unproven)
	}
	if slices.Contains(absent, true) {
		s.absent = absent
	}
	return err
}

func (s *shard) probe(a *packed) (download, error) {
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
		return zerosOrNot, nil
	}
	return whole, nil
}
