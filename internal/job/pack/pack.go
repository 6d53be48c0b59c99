// Package pack writes calculations as a new store with checksums.
//
// It first plans all the shards and publishes their list, the manifest. Then it
// writes those of its part that are not there yet, each of which appears whole
// or not at all. A rerun or another part makes the same plan, so they need no other
// coordination.
package pack

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/calc/omol"
	"github.com/shardfs/shardfs/internal/calc/omol/manifest"
	"github.com/shardfs/shardfs/internal/format/zarrwrite"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// Options say where a store goes, and how.
type Options struct {
	// To is the absolute path of the store. It may be empty under DryRun.
	To   string
	Tier string
	// ShardSize limits the bytes of a shard before compression. A larger
	// calculation has a shard to itself.
	ShardSize int64
	Part      parallel.Part
	DryRun    bool
	// RoundFock rounds Fock matrices to whole micro-Hartree.
	RoundFock bool
	// Remote is set if some source is on a server. Many more reads are then made at once.
	Remote bool
	// Sources are the paths of the sources, which must not be written into.
	Sources    []string
	Provenance manifest.Provenance
	// Log receives an error for each shard whose source is damaged. The other shards are
	// still written.
	Log *omission.Log
}

// Totals describe the shards of one part.
type Totals struct {
	Calculations, Shards int64
	// RawBytes is their size before compression.
	RawBytes  int64
	MaxInodes int64
	// Kept counts the shards that were there already, and Failed those left out.
	Kept, Failed int64
	// Written is the size on disk of the shards that this run wrote.
	Written int64
	// WhyFormat2 is why some shard was written in pack format 2, or nil.
	WhyFormat2 error
}

type packer struct {
	Options
	source                *encoder
	to                    *target
	encoder               *zarrwrite.Encoder
	readsPerChunk         int
	bar                   *progress.Bar
	kept, failed, written atomic.Int64
	whyGeneral            atomic.Pointer[error]
}

// Run packs the datasets.
func Run(datasets []Dataset, opts Options) (Totals, error) {
	if opts.To != "" { // check this first, since planning may take minutes
		if err := newTarget(opts).refuseOthers(opts.Sources); err != nil {
			return Totals{}, err
		}
	}
	from := &encoder{Encoder: omol.Encoder{Log: opts.Log, RoundFock: opts.RoundFock}}
	shards, err := planShards(datasets, opts.ShardSize, from)
	if err != nil {
		return Totals{}, err
	}
	if len(shards) == 0 {
		return Totals{}, errors.New("there is no calculation to pack")
	}
	return run(shards, from, opts)
}

func run(shards []*shard, from *encoder, opts Options) (totals Totals, err error) {
	p := &packer{Options: opts, source: from, to: newTarget(opts)}
	for _, s := range shards {
		p.to.manifest.Shards = append(p.to.manifest.Shards, s.Shard)
		p.to.manifest.Format = max(p.to.manifest.Format, s.template.Format)
	}
	all, shards := shards, share(shards, opts.Part)
	for _, s := range shards {
		totals.Calculations, totals.Shards = totals.Calculations+int64(s.Calculations), totals.Shards+1
		totals.RawBytes += s.size + s.labelSize
	}
	totals.MaxInodes = maxInodes(shards)
	if !opts.DryRun {
		err = p.writeAll(shards, all)
	} else if opts.To != "" {
		_, err = p.to.check()
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		err = fmt.Errorf("the disk or quota is full: %w\nFinished shards are whole. Make room and run the same command again; --dry-run shows the need", err)
	}
	totals.Kept, totals.Failed, totals.Written = p.kept.Load(), p.failed.Load(), p.written.Load()
	if why := p.whyGeneral.Load(); why != nil {
		totals.WhyFormat2 = *why
	}
	return totals, err
}

// writeAll writes the shards of this part. It also checks any existing shard of another
// part whose sources have changed, since that part may not be run again.
func (p *packer) writeAll(shards, all []*shard) error {
	if err := p.to.begin(); err != nil {
		return err
	}
	if err := p.to.clean(shards); err != nil {
		return err
	}
	own := make(map[*shard]bool)
	for _, s := range shards {
		own[s] = true
	}
	for _, s := range all {
		if info, err := os.Stat(p.to.path(s.Path)); err == nil && !own[s] && !s.isCurrent(info) {
			shards = append(shards, s)
		}
	}
	var total int64
	for _, s := range shards {
		total += s.size
	}
	workers := 2 * parallel.Cores // half of them wait for the source or the disk at any time
	p.readsPerChunk = 1
	if p.Remote {
		workers, p.readsPerChunk = parallel.IO, 8 // each calculation of a sample may be in a different file
	}
	p.encoder, p.bar = zarrwrite.NewEncoder(workers), progress.New("packing", progress.Bytes, total)
	defer p.bar.Finish()
	// One shard can keep all cores busy, and a second does so while the first is synced.
	return parallel.For(len(shards), 2, func(i int) error { return p.place(shards[i]) })
}

// place makes sure that a shard is in the store, as its sources are now.
func (p *packer) place(s *shard) error {
	kept, err := p.keep(s)
	if !kept && err == nil {
		err = p.write(s, func(fill func(*folder) error) error {
			written, err := p.to.build(s.Path, fill)
			p.written.Add(written)
			return err
		})
	}
	_, damaged := errors.AsType[sourceError](err)
	switch {
	case damaged && !source.IsTemporary(err):
		p.failed.Add(1)
		p.Log.Fail("cannot write the shard "+s.Path, err)
		return nil
	case kept && err == nil, errors.Is(err, errTaken): // errTaken means that another pack with the same plan wrote it
		p.kept.Add(1)
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s was removed while it was being written, perhaps by another pack of the same part: %w", p.to.path(s.Path), err)
	}
	return err
}

// keep reports whether a shard is in place and current. It removes one that is not.
//
// The modification time of a shard's folder encodes the inputs that it was made from.
// If those may have changed, as when a chunk was repaired or the source was copied,
// the shard is encoded again and its checksums are compared.
func (p *packer) keep(s *shard) (bool, error) {
	if there, err := p.to.has(s); !there || err != nil {
		return false, err
	}
	dir := p.to.path(s.Path)
	info, err := os.Stat(dir)
	if err != nil {
		return false, err
	}
	if s.isCurrent(info) {
		p.bar.Add(s.size)
		return true, nil
	}
	var again *folder
	err = p.write(s, func(fill func(*folder) error) error {
		again = newFolder("", nil)
		return fill(again)
	})
	if err != nil {
		return false, err
	}
	stored, err := os.ReadFile(filepath.Join(dir, manifest.ChecksumsName))
	if err != nil {
		return false, err
	}
	delete(again.checksums, manifest.ChecksumsName)
	if !bytes.Equal(stored, again.checksums.Bytes()) {
		return false, p.to.withdraw(s)
	}
	_ = os.Chtimes(dir, time.Time{}, again.modTime) // without that, the next run compares again
	return true, nil
}
