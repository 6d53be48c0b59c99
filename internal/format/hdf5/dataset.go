package hdf5

import (
	"errors"
	"fmt"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/format/grid"
	"github.com/shardfs/shardfs/npy"
)

// A Dataset is an object that holds an array.
type Dataset struct {
	*Object
	// A stored element that is itself an array adds its axes to shape.
	shape   []int64
	element *datatype
	// conversion converts stored elements to served ones. If they contain
	// variable-length strings, hasText is set, and the conversion is not known until
	// [Dataset.Array] has measured them.
	conversion array.Conversion
	hasText    bool
	byRow      bool // it will be read one row at a time, in any order

	chunks     *grid.Grid // nil if the data is contiguous
	filtered   bool
	contiguous extent
	fill       []byte   // the fill value, as stored
	padding    *padding // see Padded
}

// Dataset returns o as a dataset that NumPy could load without pickle.
func (o *Object) Dataset() (*Dataset, error) { return o.dataset(false) }

func (o *Object) dataset(byRow bool) (*Dataset, error) {
	d := &Dataset{Object: o, byRow: byRow}
	if err := d.load(); err != nil {
		return nil, o.wrap(err)
	}
	return d, nil
}

// Shape returns the length of each axis. The caller must not change it.
func (d *Dataset) Shape() []int64 { return d.shape }

// DType returns the type of the elements, or zero for variable-length strings. For
// records with such strings, only Kind is set.
func (d *Dataset) DType() npy.DType { return d.conversion.To }

// Type names the type of the elements in a message.
func (d *Dataset) Type() string {
	if d.IsText() {
		return "text"
	}
	if d.DType().Kind == npy.Structured {
		return "records"
	}
	return d.DType().String()
}

// FilteredChunks returns the shape of the chunks if they need decoding, or nil.
func (d *Dataset) FilteredChunks() []int64 {
	if !d.filtered {
		return nil
	}
	return d.chunks.ChunkShape
}

// ContiguousSize returns the stored size of a contiguous dataset. It returns 0
// for a chunked one, because finding its size means reading the whole index.
func (d *Dataset) ContiguousSize() int64 { return d.contiguous.size }

// Array returns the elements. For variable-length strings it reads them all,
// to find the longest.
func (d *Dataset) Array() (npy.Array, error) {
	switch {
	case d.element.form == textForm:
		return d.textArray()
	case d.hasText:
		conversion, err := d.recordsWithText()
		if err != nil {
			return nil, err
		}
		return d.converted(conversion), nil
	case d.conversion.Apply == nil || d.element.dtype.Size == d.element.size:
		return d.stored(d.conversion.To), nil
	}
	return d.converted(d.conversion), nil
}

// stored returns an array over [Dataset.read], with no further conversion.
func (d *Dataset) stored(dtype npy.DType) npy.Array {
	if d.chunks != nil && d.padding == nil {
		return chunkedArray{d, dtype}
	}
	return array.New(dtype, d.shape, d.read)
}

func (d *Dataset) converted(c array.Conversion) npy.Array {
	return &array.Converted{Stored: d.stored(array.StringType(npy.Bytes, d.element.size)), Conversion: c, Cache: d.file.cache}
}

// Unwritten chunks take no space, so a small file can claim any shape. These
// limits apply where a dataset is read whole without the user asking for it.
const (
	// maxUnstoredChunks is how many chunks there may be beyond those that the
	// file has room for.
	maxUnstoredChunks = 1 << 20
	// maxUnstoredElements is how many elements there may be beyond one for each
	// byte of the file.
	maxUnstoredElements = 1 << 22
)

// checkScan refuses a dataset that would take far longer to read than its file.
func (d *Dataset) checkScan() error {
	if d.chunks == nil {
		return nil
	}
	chunks := int64(1)
	for axis, length := range d.shape {
		chunks *= ceilDiv(length, d.chunks.ChunkShape[axis])
	}
	if limit := maxUnstoredChunks + d.file.size()/int64(d.file.addressSize); chunks > limit {
		return d.wrap(unsupportedf("%d chunks that must all be read, over the limit of %d for a file of this size", chunks, limit))
	}
	return nil
}

// CheckLoad refuses a dataset that is too large, for the size of its file, to
// be read into memory as a whole.
func (d *Dataset) CheckLoad() error {
	if count, limit := array.Count(d.shape), maxUnstoredElements+d.file.size(); count > limit {
		return d.wrap(unsupportedf("%d elements that must all be in memory, over the limit of %d for a file of this size", count, limit))
	}
	return d.checkScan()
}

// read fills dst with elements. A variable-length element is read as its
// descriptor, which says where in the global heap the value is.
func (d *Dataset) read(dst []byte, first int64) error {
	if d.padding != nil {
		return d.padding.read(dst, first, d.shape)
	}
	if d.chunks != nil {
		return d.finish(dst, d.chunks.Read(dst, first))
	}
	return d.finish(dst, d.file.readData(dst, d.contiguous.address+first*int64(d.element.size)))
}

// finish ends a read. It converts the elements in place, or adds the dataset's name to err.
func (d *Dataset) finish(dst []byte, err error) error {
	if err == nil {
		d.convertInPlace(dst)
	}
	return d.wrap(err)
}

// convertInPlace converts stored elements to their NumPy form, if that has the same size.
func (d *Dataset) convertInPlace(elements []byte) {
	if t := d.element; t.convertInPlace != nil && t.dtype.Size == t.size {
		t.convertInPlace(elements)
	}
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
	for _, kind := range []messageType{oldFillMessage, fillMessage} { // the newer message overrides the older
		parse("fill value", kind, func(c *cursor, _ message) {
			s.fill = slices.Clone(parseFill(c, kind))
			c.require(len(s.fill) == 0 || len(s.fill) == s.datatype.size, "is not of the dataset's type")
		})
	}
	return s, err
}

// load parses the dataset's header, and sets up reading its elements.
func (d *Dataset) load() error {
	h, err := d.file.readHeader(d.address)
	if err != nil {
		return err
	}
	s, err := d.file.describe(h)
	if err != nil {
		return err
	}
	if s.space.null {
		return ErrNoArray
	}
	element, itemShape := s.datatype.items()
	d.fill, d.element, d.shape = s.fill, element, append(slices.Clone(s.space.shape), itemShape...)
	if err := d.loadType(); err != nil {
		return err
	}
	if err := array.CheckShape(d.shape, max(d.element.size, d.conversion.To.Size)); err != nil {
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

func (d *Dataset) loadType() (err error) {
	if err := d.applyTypeAttributes(); err != nil {
		return err
	}
	d.conversion, err = d.element.conversion(func(t *datatype) array.Conversion {
		d.hasText = true
		return array.Conversion{To: array.Bool, StoredSize: t.size} // a placeholder, so that the other fields are checked
	})
	if d.hasText {
		d.conversion = array.Conversion{}
		if d.element.form == compoundForm {
			d.conversion.To.Kind = npy.Structured
		}
	}
	return err
}
