package omol

import (
	"cmp"
	"errors"
	"io/fs"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
)

// A marker is a metadata file that stands for the version of a whole shard.
//
// The writer deletes a shard before it writes it again, and creates fock_b (in
// p1, the last pair values) last. So if that array's metadata is unchanged, the
// shard has not been rewritten, and all files opened so far belong together.
// The later pass that adds orbitals has a marker of its own, that of cmo_a.
type marker struct {
	file    source.Path
	version source.Version // zero if the file was absent
	// opens counts the shard's files that were opened, and checked those that are
	// known to be of this version.
	opens, checked atomic.Int64
}

func (m *marker) set(file source.Path) (info source.Info, err error) {
	m.file = file
	info, err = file.Stat()
	if errors.Is(err, fs.ErrNotExist) {
		return source.Info{}, nil
	}
	m.version = info.Version
	return info, err
}

// check returns [source.ErrStale] if the marker has changed. Unless always is
// set, it looks only if a file has been opened since it last did.
func (m *marker) check(always bool) error {
	opens := m.opens.Load()
	if m.file == (source.Path{}) || !always && opens == m.checked.Load() {
		return nil
	}
	found, err := m.file.Version()
	if err == nil {
		err = m.version.Check(found)
	}
	if err == nil {
		m.checked.Store(opens)
	}
	return err
}

// noteOpen must follow each attempt to open one of the shard's files.
func (s *shard) noteOpen(orbital bool) {
	s.written.opens.Add(1)
	if orbital {
		s.orbitals.opens.Add(1)
	}
}

// unlessRewritten returns the outcome of reading the shard, unless a writer has
// been at it since it was indexed. Files of two versions may then have been
// read, so it returns [source.ErrStale] instead. It costs a stat only after a
// file was opened or a read has failed.
func (s *shard) unlessRewritten(outcome error) error {
	if source.IsTemporary(outcome) || errors.Is(outcome, calc.ErrNotDownloaded) {
		return outcome
	}
	err := cmp.Or(s.written.check(outcome != nil), s.orbitals.check(false))
	if errors.Is(err, source.ErrStale) {
		return source.Stale(s.dir.String())
	}
	return cmp.Or(err, outcome)
}
