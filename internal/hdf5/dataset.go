package hdf5

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/shardfs/shardfs/internal/array"
	"github.com/shardfs/shardfs/internal/grid"
	"github.com/shardfs/shardfs/npy"
)

// A Dataset is an object that holds an array.
type Dataset struct {
	*Object
	// A stored element that is itself an array adds its axes to shape.
	shape   []int64
	element *datatype

	chunks     *grid.Grid // nil if the data is contiguous
	filtered   bool
	contiguous extent
}

// Dataset returns o as a dataset that NumPy could load without pickle.
func (o *Object) Dataset() (*Dataset, error) {
	d := &Dataset{Object: o}
	if err := d.load(); err != nil {
		return nil, o.wrap(err)
	}
	return d, nil
}

// Shape returns the length of each axis. The caller must not change it.
func (d *Dataset) Shape() []int64 { return d.shape }

// DType returns the type of the elements, or zero for variable-length strings.
func (d *Dataset) DType() npy.DType { return d.element.dtype }

// Type names the type of the elements in a message.
func (d *Dataset) Type() string {
	if d.IsText() {
		return "text"
	}
	return d.element.dtype.String()
}

// FilteredChunks returns the shape of the chunks if they need decoding, or nil.
func (d *Dataset) FilteredChunks() []int64 {
	if !d.filtered {
		return nil
	}
	return d.chunks.ChunkShape
}

// ContiguousSize returns the stored size of a contiguous dataset, and 0 for a
// chunked one, whose size only its whole index would tell.
func (d *Dataset) ContiguousSize() int64 { return d.contiguous.size }

// Array returns the elements. For variable-length strings it reads them all,
// to find the longest.
func (d *Dataset) Array() (npy.Array, error) {
	if d.element.form == textForm {
		return d.textArray()
	}
	if d.element.size != d.element.dtype.Size {
		return array.New(array.Bool, d.shape, d.readWideBools), nil
	}
	a := array.New(d.element.dtype, d.shape, d.read)
	if d.filtered {
		return filteredArray{a, d.chunks}, nil
	}
	return a, nil
}

type filteredArray struct {
	npy.Array
	chunks *grid.Grid
}

// Prefetch is [grid.Grid.Prefetch].
func (a filteredArray) Prefetch(first, count int64, stop <-chan struct{}) error {
	return a.chunks.Prefetch(first, count, stop)
}

// read fills dst with elements. Variable-length ones come as descriptors.
func (d *Dataset) read(dst []byte, first int64) error {
	var err error
	if d.chunks != nil {
		err = d.chunks.Read(dst, first)
	} else {
		err = d.file.readData(dst, d.contiguous.address+first*int64(d.element.size))
	}
	if err == nil && d.element.repair != nil {
		d.element.repair(dst)
	}
	return d.wrap(err)
}

func (d *Dataset) readWideBools(dst []byte, first int64) error {
	size := d.element.size
	stored := make([]byte, len(dst)*size)
	err := d.read(stored, first)
	for i := range dst {
		dst[i] = stored[i*size]
	}
	return err
}

// A description is what the header of a dataset says.
type description struct {
	*layout
	datatype *datatype
	space    dataspace
	filters  []filter
	fill     []byte
}

func (f *file) describe(h header) (s description, err error) {
	if !h.has(datatypeMessage) || !h.has(dataspaceMessage) || !h.has(layoutMessage) {
		return s, errors.New("is not a dataset")
	}
	if h.has(externalMessage) {
		return s, unsupportedf("data in external files")
	}
	parse := func(what string, kind messageType, parse func(c *cursor, m message)) {
		if m, ok := h.find(kind); ok && err == nil {
			c := f.open(what, m)
			parse(c, m)
			err = c.err
		}
	}
	parse("datatype", datatypeMessage, func(c *cursor, _ message) { s.datatype = parseDatatype(c, 0) })
	parse("dataspace", dataspaceMessage, func(c *cursor, _ message) { s.space = parseDataspace(c, s.datatype.size) })
	parse("layout", layoutMessage, func(c *cursor, m message) { s.layout = parseLayout(c, m.address) })
	parse("filter pipeline", filterMessage, func(c *cursor, _ message) { s.filters = parseFilters(c) })
	for _, kind := range []messageType{oldFillMessage, fillMessage} { // the newer wins
		parse("fill value", kind, func(c *cursor, _ message) {
			s.fill = slices.Clone(parseFill(c, kind))
			c.require(len(s.fill) == 0 || len(s.fill) == s.datatype.size, "is not of the dataset's type")
		})
	}
	return s, err
}

func (d *Dataset) load() error {
	h, err := d.file.readHeader(d.address)
	if err != nil {
		return err
	}
	s, err := d.file.describe(h)
	if err != nil {
		return err
	}
	d.element, d.shape = s.datatype, slices.Clone(s.space.shape)
	for d.element.form == arrayForm {
		d.element, d.shape = d.element.base, append(d.shape, d.element.shape...)
	}
	switch {
	case s.space.null:
		return unsupportedf("a null dataspace, which holds no array")
	case d.element.form != plainForm && d.element.form != textForm:
		return unsupportedf("datasets of %s", formNames[d.element.form])
	}
	if err := array.CheckShape(d.shape, d.element.size); err != nil {
		return err
	}
	if s.chunked || s.address == undefined {
		return d.loadChunked(s)
	}
	d.contiguous = extent{s.address, s.space.size(s.datatype)}
	if s.size != undefined && s.size != d.contiguous.size {
		return fmt.Errorf("stores %d bytes where its shape needs %d", s.size, d.contiguous.size)
	}
	return d.file.within(s.address, d.contiguous.size)
}

// loadChunked also takes contiguous data that was never written, as one absent chunk.
func (d *Dataset) loadChunked(s description) error {
	rank := len(s.space.shape)
	l := grid.Layout{Shape: d.shape, ElementSize: d.element.size}
	for _, length := range d.shape {
		l.ChunkShape = append(l.ChunkShape, max(length, 1))
	}
	if s.chunked && (len(s.chunkShape) != rank || s.chunkSize/array.Count(s.chunkShape) != int64(s.datatype.size)) {
		return fmt.Errorf("has chunks of shape %v that do not suit its shape and type", s.chunkShape)
	}
	copy(l.ChunkShape, s.chunkShape)
	if len(s.fill) > 0 {
		l.Fill = s.fill[:l.ElementSize]
		if !slices.Equal(s.fill, slices.Repeat(l.Fill, len(s.fill)/l.ElementSize)) {
			return unsupportedf("a fill value that is an array of differing items")
		}
	}
	index, err := d.file.openChunkIndex(s.layout, s.space)
	if err != nil {
		return err
	}
	d.filtered = s.chunked && len(s.filters) > 0
	d.chunks, err = grid.New(l, d.file.cache, func(position []int64) (grid.Chunk, error) {
		chunk, err := d.file.locate(&s, index, position[:rank])
		return chunk, inChunk(position, err)
	})
	return err
}

func (f *file) locate(s *description, index chunkIndex, position []int64) (grid.Chunk, error) {
	chunk, err := index.find(position)
	if err != nil || chunk.address == undefined {
		return grid.Chunk{}, err
	}
	filters := applied(s.filters, chunk.skipped)
	for axis, i := range position {
		if s.rawEdges && (i+1)*s.chunkShape[axis] > s.space.shape[axis] {
			filters = nil
		}
	}
	if err := f.within(chunk.address, chunk.size); err != nil {
		return grid.Chunk{}, err
	}
	if err := checkStoredSize(filters, chunk.size, s.chunkSize); err != nil {
		return grid.Chunk{}, err
	}
	if len(filters) == 0 {
		return grid.Chunk{Plain: io.NewSectionReader(f.source, f.base+chunk.address, chunk.size)}, nil
	}
	return grid.Chunk{Decode: func(dst []byte, _ int64) error { return inChunk(position, f.decode(dst, chunk, filters)) }}, nil
}

func inChunk(position []int64, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("chunk %v: %w", position, err)
}
