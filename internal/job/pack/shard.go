package pack

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/codec/blosc"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/format/zarrwrite"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/omol/manifest"
	"github.com/shardfs/shardfs/npy"
)

// The reference reader decodes whole chunks, so a chunk is about as large as
// one calculation's share of its array, within these bounds.
const (
	minChunkSize = blosc.EncodedBlockSize
	maxChunkSize = 4 << 20
)

// A sourceError is a failure to read a calculation, as opposed to one to write it.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

// write fills a folder with the shard, and returns its calculations.
func (p *packer) write(s *shard, to *folder) ([]*Calculation, error) {
	calcs, err := s.open()
	if err != nil {
		return nil, sourceError{err}
	}
	to.modTime = s.stamp()
	arrays := make(map[string]*zarrwrite.Array)
	for k, stored := range s.template.Arrays {
		offsets := make([]int64, len(calcs)+1)
		for i, c := range calcs {
			offsets[i+1] = offsets[i] + c.Rows[k]
		}
		if stored.Offsets != "" {
			arrays[stored.Offsets] = zarrwrite.NewArray(array.Of(array.Int64, []int64{int64(len(offsets))}, offsets), blosc.ByteShuffle, minChunkSize)
		}
		arrays[stored.Name] = zarrwrite.NewArray(p.concatenate(calcs, k, offsets), shuffleOf(stored), chunkSize(stored, offsets))
	}
	tasks := []func() error{func() error { return to.writeFile(zarrwrite.MetadataName, s.attributes(calcs)) }}
	for name, a := range arrays {
		tasks = append(tasks, func() error { return p.writeArray(to, name, a) })
	}
	if err := parallel.For(len(tasks), parallel.IO, func(i int) error { return tasks[i]() }); err != nil {
		return nil, err
	}
	return calcs, to.writeFile(manifest.ChecksumsName, to.checksums.Bytes())
}

// stamp returns the time for the shard's folder. It is of the inputs that planning
// saw, so a file that changes later can only make a rerun compare the shard.
func (s *shard) stamp() time.Time { return s.inputs.Exact().Shift(s.inputs.SourceTime()) }

func (s *shard) hasStamp(folder fs.FileInfo) bool { return folder.ModTime().Unix() == s.stamp().Unix() }

// open returns the shard's calculations, if they are still those of the plan.
func (s *shard) open() ([]*Calculation, error) {
	calcs := make([]*Calculation, len(s.members))
	return calcs, openEach(len(calcs), func(i int) (*Calculation, error) {
		c, err := s.dataset.Open(s.members[i])
		if err == nil && c.digest() != s.digests[i] {
			err = fmt.Errorf("the source of calculation %s has changed since pack started", c.Name)
		}
		return c, err
	}, func(i int, c *Calculation) { calcs[i] = c })
}

func (s *shard) attributes(calcs []*Calculation) []byte {
	mark, _ := json.Marshal(manifest.Mark{Format: manifest.Format, ID: s.ID}) // it holds a number and a string
	attributes := pyjson.Object{{Key: manifest.MarkAttribute, Value: pyjson.Raw(mark)}, {Key: omol.CountAttribute, Value: len(calcs)}}
	for _, member := range s.template.Shared {
		attributes = append(attributes, pyjson.Member{Key: member.Key, Value: member.Value})
	}
	for k, name := range s.template.Labels {
		values := make([]pyjson.Raw, len(calcs))
		for i, c := range calcs {
			values[i] = c.Labels[k]
		}
		attributes = append(attributes, pyjson.Member{Key: name, Value: values})
	}
	return zarrwrite.Group(attributes)
}

// concatenate returns array k of the calculations, which start at the given rows.
func (p *packer) concatenate(calcs []*Calculation, k int, offsets []int64) npy.Array {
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
				return sourceError{fmt.Errorf("calculation %s: %w", c.Name, err)}
			}
			return nil
		})
	})
}

// shuffleOf makes the choices of the reference writer. The small integers of a
// Fock matrix have many equal bits, and orbital coefficients hardly compress.
func shuffleOf(a omol.StoredArray) blosc.Shuffle {
	switch {
	case strings.HasPrefix(a.Name, "fock_"):
		return blosc.BitShuffle
	case strings.HasPrefix(a.Name, "cmo_"):
		return zarrwrite.Uncompressed
	default:
		return blosc.ByteShuffle
	}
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
