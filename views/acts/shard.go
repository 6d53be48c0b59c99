package acts

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/simd"
	"github.com/shardfs/shardfs/internal/format/npyfile"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

const (
	actsName   = "acts.npy"
	labelsName = "labels.npy"
	idsName    = "ids.npy"
	metaName   = "meta.json"

	maxMetaSize = 1 << 20
	maxLayers   = 10_000
)

type shard struct {
	place
	err error

	meta              *source.File
	metaText          []byte
	pooling           string
	acts, labels, ids stored
}

// stored is a .npy file of a shard.
type stored struct {
	file *source.File
	npyfile.Header
}

func (s *shard) open(files *source.Pool) error {
	// The writer saves meta.json last, and each file in place.
	var err error
	s.meta, err = files.Open(filepath.Join(s.dir, metaName))
	if errors.Is(err, fs.ErrNotExist) || err == nil && s.meta.Size() == 0 {
		return fmt.Errorf("%s %w: it has no %s", s.dir, source.ErrIncomplete, metaName)
	}
	if err != nil {
		return err
	}
	text, err := s.meta.ReadAll(maxMetaSize)
	if err != nil {
		return err
	}
	s.metaText = pyjson.Strict(text)
	var fields struct {
		Pooling string `json:"pooling"`
	}
	if err := json.Unmarshal(s.metaText, &fields); err != nil {
		return fmt.Errorf("%s: %w", s.meta.Name(), err)
	}
	s.pooling = fields.Pooling
	err = cmp.Or(s.acts.open(files, s.dir, actsName), s.labels.open(files, s.dir, labelsName), s.ids.open(files, s.dir, idsName))
	if err != nil {
		return err
	}
	return s.check()
}

func (f *stored) open(files *source.Pool, dir, name string) (err error) {
	if f.file, err = files.Open(filepath.Join(dir, name)); err != nil {
		return err
	}
	if f.Header, err = npyfile.ReadHeader(f.file, f.file.Size()); err != nil {
		return fmt.Errorf("%s: %w", f.file.Name(), err)
	}
	return nil
}

func (s *shard) check() error {
	if s.acts.DType != array.Float16 || len(s.acts.Shape) != 3 {
		return fmt.Errorf("%s: holds %v of shape %v, want float16 of (examples, layers, width)", s.acts.file.Name(), s.acts.DType, s.acts.Shape)
	}
	if s.layers() > maxLayers {
		return fmt.Errorf("%s: has %d layers, over the limit of %d", s.acts.file.Name(), s.layers(), maxLayers)
	}
	for _, part := range []stored{s.labels, s.ids} {
		if len(part.Shape) == 0 || part.Shape[0] != s.examples() {
			return fmt.Errorf("%s: has shape %v for the %d examples in %s", part.file.Name(), part.Shape, s.examples(), actsName)
		}
	}
	return nil
}

func (s *shard) examples() int64 { return s.acts.Shape[0] }
func (s *shard) layers() int64   { return s.acts.Shape[1] }
func (s *shard) width() int64    { return s.acts.Shape[2] }

func (s *shard) modTime() time.Time {
	return slices.MaxFunc([]time.Time{s.meta.ModTime(), s.acts.file.ModTime(), s.labels.file.ModTime(), s.ids.file.ModTime()}, time.Time.Compare)
}

func (s *shard) folder(env *source.Env) views.Dir {
	folder := tree.NewFolder(s.modTime())
	addArrays(env, folder, []*shard{s})
	whole := s.acts.whole()
	folder.Add(actsName, tree.ArrayFile(env.Cache, whole, whole.modTime))
	folder.Add(metaName, tree.BytesFile(s.metaText, s.meta.ModTime()))
	return folder
}

func (f *stored) whole() part {
	return part{modTime: f.file.ModTime(), Array: array.New(f.DType, f.Shape, func(dst []byte, first int64) error {
		_, err := f.file.ReadAt(dst, f.DataOffset+first*int64(f.DType.Size))
		return err
	})}
}

// layer returns one layer as finite float32.
func (s *shard) layer(layer int64) part {
	width, file := s.width(), s.acts.file
	rowSize, stride := 2*width, 2*width*s.layers()
	read := func(dst []byte, first int64) error {
		halves := dst[len(dst)/2:] // widened in place
		for rest := halves; len(rest) > 0; {
			row, skip := first/width, 2*(first%width)
			// Either part of one row, or all whole rows.
			run := min(rowSize-skip, int64(len(rest)))
			size := run
			if run == rowSize {
				size = int64(len(rest)) / rowSize * rowSize
			}
			if err := file.ReadStrided(rest[:size], s.acts.DataOffset+row*stride+layer*rowSize+skip, int(run), stride); err != nil {
				return err
			}
			rest, first = rest[size:], first+size/2
		}
		simd.WidenFinite(array.As[float32](dst), array.As[uint16](halves))
		return nil
	}
	return part{modTime: file.ModTime(), Array: array.New(array.Float32, []int64{s.examples(), width}, read)}
}

func (s *shard) summary() tree.Summary {
	return tree.Summary{Path: path.Join("acts", s.model, s.dataset, s.distribution), Facts: []tree.Fact{
		{Name: "examples", Value: s.examples()},
		{Name: "layers", Value: s.layers()},
		{Name: "hidden", Value: s.width()},
		{Name: "pooling", Value: s.pooling},
		{Name: "packed_bytes", Value: tree.Size(s.acts.file.Size())},
		{Name: "unpacked_bytes", Value: tree.Size(4 * array.Count(s.acts.Shape))},
	}}
}
