package zarr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/grid"
	"github.com/shardfs/shardfs/npy"
)

// metadata describes an array, in the same terms for both formats.
type metadata struct {
	shape      []int64
	chunkShape []int64
	// dtype is the type that the codecs work on, and conversion converts it to the
	// served type. Variable-length values have [textReference] or [bytesReference], and
	// no conversion.
	dtype      npy.DType
	conversion array.Conversion
	fill       any
	keys       keyEncoding
	codecs     []extension
}

// checkFormat refuses a document of another version of Zarr.
func (f fields) checkFormat(want int) error {
	var format int
	err := f.required("zarr_format", &format)
	if err == nil && format != want {
		return fmt.Errorf("zarr_format %d is %w here", format, errUnsupported)
	}
	return err
}

// errGroup is the error for a group that is opened as an array.
var errGroup = errors.New("is a group, not an array")

// A plan is an array's metadata, checked and made ready for reading.
type plan struct {
	metadata
	pipeline *pipeline
	layout   grid.Layout // of the innermost chunks
	fillText string
}

// plan parses the document of an array. The plan borrows scratch from c.
func (d *document) plan(c *cache.Cache) (p *plan, err error) {
	f, err := d.fields()
	if err != nil {
		return nil, d.stored.damage(err)
	}
	p = new(plan)
	if d.key == v3Name {
		err = p.parseV3(f)
	} else {
		err = cmp.Or(p.parseV2(f), p.resolveZeroShuffle(d.text))
	}
	if err == nil {
		err = p.prepare(c)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.name, err)
	}
	return p, nil
}

func (p *plan) prepare(c *cache.Cache) (err error) {
	if len(p.chunkShape) != len(p.shape) {
		return fmt.Errorf("the shape %v and the chunk shape %v differ in rank", p.shape, p.chunkShape)
	}
	if err := array.CheckShape(p.chunkShape, p.dtype.Size); err != nil {
		return fmt.Errorf("chunk %w", err)
	}
	if err := array.CheckShape(p.shape, p.conversion.To.Size); err != nil {
		return err
	}
	if p.pipeline, err = newBuilder(p.chunkShape, p.dtype, c).build(p.codecs); err != nil {
		return err
	}
	p.layout = grid.Layout{Shape: p.shape, ChunkShape: slices.Clone(p.pipeline.innermost().chunkShape), ElementSize: p.dtype.Size}
	for i, length := range p.shape {
		if length == 0 && p.layout.ChunkShape[i] == 0 { // zarr-python has written empty arrays like this
			p.layout.ChunkShape[i] = 1
		}
	}
	if array.Count(p.shape) > 0 && slices.Contains(p.chunkShape, 0) {
		return fmt.Errorf("the chunk shape %v is empty", p.chunkShape)
	}
	if stages := p.pipeline.innermost().stages; slices.ContainsFunc(stages, stage.tooLarge) {
		return fmt.Errorf("a compressed chunk of shape %v is over the limit of 2 GiB, and so %w", p.layout.ChunkShape, errUnsupported)
	}
	if isVariable(p.dtype) {
		p.fillText, err = parseTextFill(p.fill, servedKind(p.dtype))
	} else {
		p.layout.Fill, err = parseFill(p.fill, p.dtype)
	}
	if err != nil {
		return fmt.Errorf("fill_value %s %w", excerpt(p.fill), err)
	}
	return p.layout.Check()
}
