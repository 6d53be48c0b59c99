package pack

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"sort"
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc/omol"
	"github.com/shardfs/shardfs/internal/calc/omol/manifest"
	"github.com/shardfs/shardfs/internal/codec/blosc"
	"github.com/shardfs/shardfs/internal/format/zarrwrite"
	"github.com/shardfs/shardfs/npy"
)

// OMol25's own reader decodes whole chunks, so a chunk is made about as large as one
// calculation's part of the array, within these bounds.
const (
	minChunkSize = blosc.EncodedBlockSize
	maxChunkSize = 4 << 20
)

// A sourceError is a failure to read a calculation, as opposed to one to write it.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

// write encodes a shard. It calls start, which must make a folder and pass it to fill. If
// the values turn out to need pack format 2, write calls start a second time.
func (p *packer) write(s *shard, start func(fill func(*folder) error) error) error {
	calcs, err := p.open(s)
	if err == nil {
		err = parallel.For(len(calcs), parallel.Cores, func(i int) error { return p.source.checkCopies(calcs[i]) })
	}
	if err != nil {
		return sourceError{err}
	}
	fill := func(to *folder) error { return p.fill(s, calcs, to) }
	why := calcs[0].WhyGeneral
	if why == nil {
		why = start(fill)
	}
	if !errors.Is(why, omol.ErrNotFormat1) {
		return why
	}
	err = parallel.For(len(calcs), p.readsPerChunk*parallel.Cores, func(i int) (err error) {
		c := calcs[i]
		planned := c.Size()
		if c.Encoded, err = p.source.EncodeGeneral(c.calc, c.own, s.dataset.Path, why); err != nil {
			return fmt.Errorf("calculation %s: %w", c.name, err)
		}
		p.bar.Add(max(planned-c.Size(), 0)) // the bytes that need not be written
		return nil
	})
	if err != nil {
		return sourceError{err}
	}
	return start(fill)
}

func (p *packer) fill(s *shard, calcs []*calculation, to *folder) error {
	template, encoded := calcs[0].Template, make([]*omol.Encoded, len(calcs))
	for i, c := range calcs {
		encoded[i] = c.Encoded
	}
	if why := calcs[0].WhyGeneral; why != nil {
		p.whyGeneral.CompareAndSwap(nil, &why)
	}
	if template.Format > p.to.manifest.Format {
		if err := p.to.raiseFormat(template.Format); err != nil {
			return err
		}
	}
	to.modTime = s.stamp()
	arrays := make(map[string]*zarrwrite.Array)
	for k, stored := range template.Arrays {
		offsets := make([]int64, len(calcs)+1)
		for i, c := range calcs {
			offsets[i+1] = offsets[i] + c.Rows[k]
		}
		if stored.Offsets != "" {
			arrays[stored.Offsets] = zarrwrite.NewArray(array.Of(array.Int64, []int64{int64(len(offsets))}, offsets), blosc.ByteShuffle, minChunkSize)
		}
		arrays[stored.Name] = zarrwrite.NewArray(p.concatenate(calcs, k, offsets), stored.Shuffle, chunkSize(stored, offsets))
	}
	tasks := []func() error{func() error { return to.writeFile(zarrwrite.MetadataName, template.Group(s.ID, encoded)) }}
	for name, a := range arrays {
		tasks = append(tasks, func() error { return p.writeArray(to, name, a) })
	}
	if err := parallel.For(len(tasks), parallel.IO, func(i int) error { return tasks[i]() }); err != nil {
		return err
	}
	return to.writeFile(manifest.ChecksumsName, to.checksums.Bytes())
}

// stamp returns the modification time for the shard's folder, which encodes a digest of
// the inputs that planning saw. If a source file changes after planning, the time no
// longer matches, and a rerun compares the shard with its source.
func (s *shard) stamp() time.Time { return s.inputs.Exact().Shift(s.inputs.SourceTime()) }

// isCurrent reports whether an existing folder was written from the shard's present
// inputs.
func (s *shard) isCurrent(folder fs.FileInfo) bool {
	return folder.ModTime().Unix() == s.stamp().Unix()
}

// open opens the shard's calculations, and fails if any has changed since planning.
func (p *packer) open(s *shard) ([]*calculation, error) {
	calcs := make([]*calculation, len(s.members))
	return calcs, openEach(len(calcs), func(i int) (*calculation, error) {
		c, err := p.source.open(s.dataset, s.members[i])
		if err == nil && c.Digest() != s.digests[i] {
			err = fmt.Errorf("the source of calculation %s has changed since pack started", c.name)
		}
		return c, err
	}, func(i int, c *calculation) { calcs[i] = c })
}

// concatenate returns array k of the calculations, which start at the given rows.
func (p *packer) concatenate(calcs []*calculation, k int, offsets []int64) npy.Array {
	stored := calcs[0].Template.Arrays[k]
	length, size := stored.RowLength(), int64(stored.DType.Size)
	shape := slices.Concat(offsets[len(calcs):], stored.RowShape)
	return array.New(stored.DType, shape, func(dst []byte, first int64) error {
		defer p.bar.Add(int64(len(dst)))
		end := first + int64(len(dst))/size
		from := sort.Search(len(calcs), func(i int) bool { return offsets[i+1]*length > first })
		to := sort.Search(len(calcs), func(i int) bool { return offsets[i]*length >= end })
		return parallel.For(to-from, p.readsPerChunk, func(n int) error {
			c, start := calcs[from+n], offsets[from+n]*length
			low, high := max(start, first), min(offsets[from+n+1]*length, end)
			if low == high {
				return nil
			}
			if err := c.Read(k, dst[(low-first)*size:(high-first)*size], low-start); err != nil {
				return sourceError{fmt.Errorf("calculation %s: %w", c.name, err)}
			}
			return nil
		})
	})
}

func chunkSize(a omol.StoredArray, offsets []int64) int64 {
	present := int64(len(slices.Compact(slices.Clone(offsets)))) - 1 // the calculations that have any rows
	mean := offsets[len(offsets)-1] * a.RowLength() * int64(a.DType.Size) / max(present, 1)
	return min(max(mean/blosc.EncodedBlockSize*blosc.EncodedBlockSize, minChunkSize), maxChunkSize)
}

func (p *packer) writeArray(to *folder, name string, a *zarrwrite.Array) error {
	if err := to.writeFile(path.Join(name, zarrwrite.MetadataName), a.Metadata()); err != nil || a.PackKey() == "" {
		return err
	}
	return to.create(path.Join(name, a.PackKey()), func(out zarrwrite.Output) error { return p.encoder.Pack(a, out) })
}
