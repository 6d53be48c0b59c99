package acts

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/simd"
	"github.com/shardfs/shardfs/internal/format/npyfile"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/npy"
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

	meta              source.Info
	metaText          []byte
	pooling           string
	acts, labels, ids *npyfile.File
}

func (s *shard) open() error {
	// The writer saves meta.json last, and each file in place.
	text, meta, err := s.dir.Join(metaName).ReadFile(maxMetaSize)
	if errors.Is(err, fs.ErrNotExist) || err == nil && meta.Size == 0 {
		return fmt.Errorf("%s %w: it has no %s, so it may be still being written", s.dir, omission.ErrIncomplete, metaName)
	}
	if err != nil {
		return err
	}
	s.meta, s.metaText = meta, pyjson.Strict(text)
	var fields struct {
		Pooling string `json:"pooling"`
		DType   any    `json:"dtype"`
	}
	if err := json.Unmarshal(s.metaText, &fields); err != nil {
		s.dir.Join(metaName).Forget()
		return fmt.Errorf("%s: %w", s.dir.Join(metaName), err)
	}
	s.pooling = fields.Pooling
	if s.acts, err = openActs(s.dir.Join(actsName), fields.DType); err != nil {
		return err
	}
	if s.labels, err = npyfile.Open(s.dir.Join(labelsName)); err != nil {
		return err
	}
	if s.ids, err = npyfile.Open(s.dir.Join(idsName)); err != nil {
		return err
	}
	return s.check()
}

// openActs opens acts.npy. dtype comes from meta.json, since NumPy stores bfloat16
// as the untyped V2.
func openActs(at source.Path, dtype any) (*npyfile.File, error) {
	if dtype == "bfloat16" || dtype == "torch.bfloat16" {
		return npyfile.OpenBFloat16(at)
	}
	acts, err := npyfile.Open(at)
	if errors.Is(err, npyfile.ErrRawPairs) {
		return nil, fmt.Errorf(`%w; if they are bfloat16, %s must say "dtype": "bfloat16"`, err, metaName)
	}
	return acts, err
}

func (s *shard) check() error {
	if s.acts.DType.Kind != npy.Float || len(s.acts.Shape) != 3 {
		return fmt.Errorf("%s: holds %v of shape %v, want floats of (examples, layers, width)", s.acts.Name(), s.acts.DType, s.acts.Shape)
	}
	if s.layers() > maxLayers {
		return fmt.Errorf("%s: has %d layers, over the limit of %d", s.acts.Name(), s.layers(), maxLayers)
	}
	for _, part := range []*npyfile.File{s.labels, s.ids} {
		if len(part.Shape) == 0 || part.Shape[0] != s.examples() {
			return fmt.Errorf("%s: has shape %v for the %d examples in %s", part.Name(), part.Shape, s.examples(), actsName)
		}
	}
	return nil
}

func (s *shard) examples() int64 { return s.acts.Shape[0] }
func (s *shard) layers() int64   { return s.acts.Shape[1] }
func (s *shard) width() int64    { return s.acts.Shape[2] }

func (s *shard) inputs() source.Inputs {
	return s.meta.Inputs().And(s.acts.Inputs(), s.labels.Inputs(), s.ids.Inputs())
}

func (s *shard) folder() views.Dir {
	folder := tree.NewFolder(s.inputs().SourceTime())
	folder.Version = s.inputs().Portable()
	addArrays(folder, []*shard{s}, source.Inputs{})
	folder.Add(actsName, whole(s.acts).file(s.dir.Cache()))
	folder.Add(metaName, tree.BytesFile(s.metaText, s.meta.Inputs()))
	return folder
}

func whole(f *npyfile.File) part { return part{f.Array(), f.Inputs(), f.Fortran} }

// maxHalf is the largest float16. The cache's own Python reader puts it in place of
// infinity.
const maxHalf = 65504

// layer returns one layer as finite float32.
func (s *shard) layer(layer int64) part {
	stored := s.acts.Slice(layer)
	read := func(dst []byte, first int64) error {
		values := array.As[float32](dst)
		if stored.DType() == array.Float16 { // the usual type, which is widened in place
			halves := dst[len(dst)/2:]
			err := stored.Read(halves, first)
			simd.WidenFinite(values, array.As[uint16](halves))
			return err
		}
		err := array.ReadAs(s.dir.Cache(), stored, values, first)
		makeFinite(values)
		return err
	}
	return part{array.New(array.Float32, stored.Shape(), read), s.acts.Inputs(), s.acts.Fortran}
}

// convertFinite fills values from stored floats, as [shard.layer] does.
func convertFinite(values []float32, stored []byte, dtype npy.DType) {
	if dtype == array.Float16 {
		simd.WidenFinite(values, array.As[uint16](stored))
		return
	}
	array.ConvertInto(values, stored, dtype)
	makeFinite(values)
}

func makeFinite(values []float32) {
	const exponent = 0x7f800000
	for i, value := range values {
		switch {
		case math.Float32bits(value)&exponent != exponent:
		case math.IsNaN(float64(value)):
			values[i] = 0
		default:
			values[i] = float32(math.Copysign(maxHalf, float64(value)))
		}
	}
}

func (s *shard) summary() tree.Summary {
	return tree.Summary{Path: path.Join("acts", s.model, s.dataset, s.distribution), Facts: []tree.Fact{
		{Name: "examples", Value: s.examples()},
		{Name: "layers", Value: s.layers()},
		{Name: "hidden", Value: s.width()},
		{Name: "pooling", Value: s.pooling},
		{Name: "packed_bytes", Value: tree.Size(s.acts.Size())},
		{Name: "unpacked_bytes", Value: tree.Size(4 * array.Count(s.acts.Shape))},
	}}
}
