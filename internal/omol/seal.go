package omol

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/source"
)

// A seal is the metadata file of an array that a writer replaces whenever it
// runs. While it is unchanged, all files opened so far are of one run.
type seal struct {
	array *packed         // nil if the shard has no such array
	id    source.Identity // zero if it was absent
	// opens counts the files opened, and vouched those known to be of that run.
	opens, vouched atomic.Int64
}

func (s *Shard) setSeals() (err error) {
	s.written.array = s.Layout.last
	if s.written.id, err = s.stat(&s.written); err == nil && s.Layout.HasOrbitals {
		s.orbitals.array = s.Layout.Spins[0].Coefficients.array
		s.orbitals.id, err = s.stat(&s.orbitals)
	}
	return err
}

func (s *Shard) stat(seal *seal) (source.Identity, error) {
	info, err := s.env.Files.Stat(filepath.Join(s.dir, seal.array.name, metadataName))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return info.Identity, err
}

// noteOpen must follow each attempt to open one of the shard's files.
func (s *Shard) noteOpen(orbital bool) {
	s.written.opens.Add(1)
	if orbital {
		s.orbitals.opens.Add(1)
	}
}

// Vouch passes on the outcome of reading the shard, unless a writer has been
// at it since it was indexed: then files of two versions may have been read,
// and the outcome is [source.ErrStale]. It costs a stat only after an open.
func (s *Shard) Vouch(outcome error) error {
	return cmp.Or(s.check(&s.written, outcome != nil), s.check(&s.orbitals, false), outcome)
}

func (s *Shard) check(seal *seal, always bool) error {
	opens := seal.opens.Load()
	if !always && opens == seal.vouched.Load() {
		return nil
	}
	id, err := s.stat(seal)
	if err != nil {
		return err
	}
	if !id.SameContent(seal.id) {
		return source.Stale(s.dir)
	}
	seal.vouched.Store(opens)
	return nil
}
