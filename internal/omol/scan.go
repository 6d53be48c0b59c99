package omol

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/checksum"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// A record is what one version of a shard's attributes says.
type record struct {
	Layout  *Layout
	name    string // of the shard
	version source.Version
	names   names // of its calculations, before duplicates are told apart
}

// index reads the attributes of the shards that the saved index does not cover.
// It leaves out shards that are incomplete or damaged, but fails if any cannot
// be read, because the result is kept until the next refresh.
func (d *Dataset) index() (*Listing, error) {
	c, err := d.contents()
	if err != nil {
		return nil, err
	}
	log, file := d.store.log, d.store.indexFile(c)
	saved := file.load()
	shards, failures := make([]*Shard, len(c.shards)), make([]error, len(c.shards))
	err = parallel.For(len(shards), parallel.IO, func(i int) error {
		shards[i], failures[i] = d.store.openShard(c.shards[i], saved[c.shards[i].Base()], c.shardsIn.promised != nil)
		if d.store.OnShard != nil {
			d.store.OnShard()
		}
		if source.IsTemporary(failures[i]) {
			return failures[i]
		}
		return nil
	})
	for i := 0; i < len(failures) && err == nil; i++ {
		if failures[i] != nil {
			err = log.LeaveOut("a shard", failures[i])
		}
	}
	if err != nil {
		return nil, err
	}
	shards = slices.DeleteFunc(shards, func(s *Shard) bool { return s == nil })
	reserved := make(map[string]bool)
	for _, child := range c.children {
		reserved[child.Name()] = true
	}
	x, err := newIndex(shards, reserved, log.Logger)
	if err != nil {
		return nil, err
	}
	if err := file.update(saved, shards); err != nil {
		d.store.cannotSave(err)
	}
	return &Listing{index: x, all: true}, nil
}

var errOutdated = errors.New("its attributes are changing")

// openShard returns the shard at dir if it is complete.
func (s *Store) openShard(dir source.Path, saved *record, likelyPacked bool) (*Shard, error) {
	if saved != nil {
		if shard, err := s.newShard(dir, saved); !errors.Is(err, errOutdated) {
			return shard, err
		}
	}
	fresh, err := s.readRecord(dir, likelyPacked)
	if err != nil {
		return nil, err
	}
	return s.newShard(dir, fresh)
}

// newShard trusts a record only for the very file that it was made from. It
// looks at that file after the markers, so that all come from one run of the writer.
func (s *Store) newShard(dir source.Path, r *record) (*Shard, error) {
	shard := &Shard{record: *r, dir: dir, owner: cache.NewOwner()}
	markerErr := shard.setMarkers()
	if source.IsTemporary(markerErr) {
		return nil, markerErr
	}
	attributes, err := dir.Join(metadataName).Stat()
	switch {
	case source.IsTemporary(err):
		return nil, err
	case err != nil || !r.version.Untouched(attributes.Version):
		return nil, fmt.Errorf("%s %w: %w", dir, omission.ErrIncomplete, errOutdated)
	}
	shard.modTime = attributes.ModTime
	switch complete := markerErr == nil && !shard.written.version.IsZero(); {
	case s.Partial && !complete: // a rerun of the writer replaces the attributes too
		shard.written.file, shard.written.version, shard.writtenAt = dir.Join(metadataName), attributes.Version, attributes.ModTime
		shard.orbitals.file = source.Path{}
	case markerErr != nil:
		return nil, markerErr
	case !complete && r.Layout.hasChecksums(): // pack shows a shard only once it is whole
		return nil, shard.lost(r.Layout.last.name + "/" + metadataName)
	case !complete:
		return nil, fmt.Errorf("%s %w: its last array, %s, is not there. It is still being written, or else only some arrays were downloaded, which --partial serves",
			dir, omission.ErrIncomplete, r.Layout.last.name)
	}
	if s.Partial {
		if err := shard.findAbsent(); err != nil {
			return nil, err
		}
	}
	return shard, nil
}

func (s *Shard) setMarkers() error {
	tasks := []func() error{func() error {
		written, err := s.written.set(s.dir.Join(s.Layout.last.name).Join(metadataName))
		s.writtenAt = written.ModTime
		return err
	}}
	if s.Layout.HasOrbitals {
		tasks = append(tasks, func() error {
			_, err := s.orbitals.set(s.dir.Join(s.Layout.Spins[0].Coefficients.array.name).Join(metadataName))
			return err
		})
	}
	return parallel.Do(tasks...)
}

// readRecord reads the checksums beside the attributes if there are likely to be any.
func (s *Store) readRecord(dir source.Path, likelyPacked bool) (*record, error) {
	var (
		attrs *attributes
		file  groupFile
		list  checksum.List
	)
	tasks := []func() error{func() (err error) { attrs, file, err = readGroup[attributes](dir); return err }}
	if likelyPacked {
		tasks = append(tasks, func() error { list, _, _ = readChecksums(dir, dir.OpenAt); return nil })
	}
	err := parallel.Do(tasks...)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, source.ErrStale) || err == nil && attrs.Schema == "" && attrs.CalcIDs == nil {
		return nil, fmt.Errorf("%s %w: %s has no attributes yet", dir, omission.ErrIncomplete, metadataName)
	}
	if err != nil {
		return nil, err
	}
	r := &record{name: dir.Base(), version: file.Version, names: packNames(attrs.CalcIDs)}
	if r.Layout, err = s.layouts.get(&attrs.schema); err == nil && attrs.Count != len(attrs.CalcIDs) {
		err = fmt.Errorf("has n_calc %d but %d ids", attrs.Count, len(attrs.CalcIDs))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir.Join(metadataName), err)
	}
	if !r.Layout.hasChecksums() {
		return r, nil
	}
	if list != nil && checkAttributes(list, dir, file.text) == nil {
		return r, nil
	}
	if list, _, err = readChecksums(dir, dir.OpenAt); err != nil {
		return nil, err
	}
	return r, checkAttributes(list, dir, file.text)
}

func packNames(ids []string) names {
	packed, ends, size := make([]string, len(ids)), make([]uint32, len(ids)), 0
	for i, id := range ids {
		packed[i] = filename.Of(id)
		size += len(packed[i])
		ends[i] = uint32(size)
	}
	return names{text: strings.Join(packed, ""), ends: ends}
}
