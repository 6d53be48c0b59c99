package omol

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/cache"
	"github.com/shardfs/shardfs/internal/parallel"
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

var errIncomplete = errors.New("is incomplete")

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

	var incomplete []string
	for i, err := range failures {
		if errors.Is(err, errIncomplete) {
			incomplete = append(incomplete, filepath.Join(c.shardsIn.dir, c.shards[i]))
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
	d.incomplete.Store(&incomplete)
	if err := file.update(saved, shards); err != nil {
		d.store.cannotSave(err)
	}
	return &Listing{index: x, all: true}, nil
}

// openShard returns the shard at dir if it is complete. It trusts a saved
// record only for the very file that the record was made from.
func (s *Store) openShard(dir string, saved *record) (*Shard, error) {
	shard := &Shard{env: s.env, dir: dir, owner: cache.NewOwner()}
	// The attributes are checked after the seal is seen, so that both are of one run.
	for attempt := 0; ; attempt++ {
		if saved != nil {
			shard.record = *saved
			seal, sealErr := s.env.Files.Stat(shard.sealPath())
			now, err := s.env.Files.Stat(filepath.Join(dir, metadataName))
			if err == nil && now.Identity == saved.attributes {
				shard.seal = seal.Identity
				return sealed(shard, sealErr)
			}
		}
		if attempt > 0 {
			return nil, fmt.Errorf("%s %w: its attributes are changing", dir, errIncomplete)
		}
		var err error
		if saved, err = s.readRecord(dir); err != nil {
			return nil, err
		}
	}
}

func sealed(shard *Shard, sealErr error) (*Shard, error) {
	if errors.Is(sealErr, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s %w: its last array, %s, is not there", shard.dir, errIncomplete, shard.Layout.last.name)
	}
	if sealErr != nil {
		return nil, sealErr
	}
	return shard, nil
}

func (s *Store) readRecord(dir string) (*record, error) {
	attrs, id, err := readAttributes(s.env.Files, dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, source.ErrStale) || err == nil && attrs.Schema == "" && attrs.CalcIDs == nil {
		return nil, fmt.Errorf("%s %w: %s has no attributes yet", dir, errIncomplete, metadataName)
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
