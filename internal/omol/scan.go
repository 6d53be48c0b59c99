package omol

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
)

// A record is what one version of a shard's attributes says.
type record struct {
	Layout     *Layout
	name       string // of the shard
	attributes source.Identity
	names      names // of its calculations, before duplicates are told apart
}

// index reads the attributes of the shards that the saved index does not cover.
func (d *Dataset) index() (*Listing, error) {
	c, err := d.contents()
	if err != nil {
		return nil, err
	}
	log, file := d.store.env.Log, d.store.indexFile(c)
	saved := file.load()
	shards, failures := make([]*Shard, len(c.shards)), make([]error, len(c.shards))
	err = parallel.For(len(shards), parallel.IO, func(i int) error {
		shards[i], failures[i] = d.store.openShard(filepath.Join(c.shardsIn.dir, c.shards[i]), saved[c.shards[i]])
		if d.store.OnShard != nil {
			d.store.OnShard()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}

	for _, err := range failures {
		if errors.Is(err, source.ErrIncomplete) {
			log.Warn("left out a shard that is still being written", "err", err)
		} else if err != nil {
			log.Error("left out a shard", "err", err)
		}
	}
	shards = slices.DeleteFunc(shards, func(s *Shard) bool { return s == nil })
	reserved := make(map[string]bool)
	for _, child := range c.children {
		reserved[child.Name()] = true
	}
	x, err := newIndex(shards, reserved, log)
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
func (s *Store) openShard(dir string, saved *record) (*Shard, error) {
	if saved != nil {
		if shard, err := s.sealShard(dir, saved); !errors.Is(err, errOutdated) {
			return shard, err
		}
	}
	fresh, err := s.readRecord(dir)
	if err != nil {
		return nil, err
	}
	return s.sealShard(dir, fresh)
}

// sealShard trusts a record only for the very file that it was made from. It
// checks that after it has seen the seals, so that all are of one run.
func (s *Store) sealShard(dir string, r *record) (*Shard, error) {
	shard := &Shard{record: *r, env: s.env, dir: dir, owner: cache.NewOwner()}
	sealErr := shard.setSeals()
	if now, err := s.env.Files.Stat(filepath.Join(dir, metadataName)); err != nil || now.Identity != r.attributes {
		return nil, fmt.Errorf("%s %w: %w", dir, source.ErrIncomplete, errOutdated)
	}
	if sealErr != nil {
		return nil, sealErr
	}
	if shard.written.id == (source.Identity{}) {
		return nil, fmt.Errorf("%s %w: its last array, %s, is not there", dir, source.ErrIncomplete, r.Layout.last.name)
	}
	return shard, nil
}

func (s *Store) readRecord(dir string) (*record, error) {
	attrs, id, err := readGroup[attributes](s.env.Files, dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, source.ErrStale) || err == nil && attrs.Schema == "" && attrs.CalcIDs == nil {
		return nil, fmt.Errorf("%s %w: %s has no attributes yet", dir, source.ErrIncomplete, metadataName)
	}
	if err != nil {
		return nil, err
	}
	r := &record{name: filepath.Base(dir), attributes: id, names: packNames(attrs.CalcIDs)}
	if r.Layout, err = s.layouts.get(&attrs.schema); err == nil && attrs.Count != len(attrs.CalcIDs) {
		err = fmt.Errorf("has n_calc %d but %d ids", attrs.Count, len(attrs.CalcIDs))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(dir, metadataName), err)
	}
	return r, nil
}

func packNames(ids []string) names {
	packed, ends, size := make([]string, len(ids)), make([]uint32, len(ids)), 0
	for i, id := range ids {
		packed[i] = tree.Name(id)
		size += len(packed[i])
		ends[i] = uint32(size)
	}
	return names{text: strings.Join(packed, ""), ends: ends}
}
