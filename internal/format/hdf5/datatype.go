package hdf5

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

// A form says how the elements of a datatype are decoded.
type form int

const (
	plainForm     form = iota // a NumPy scalar
	textForm                  // a variable-length string
	sequenceForm              // a variable number of items of the base type
	arrayForm                 // a fixed shape of items of the base type
	compoundForm              // named fields
	referenceForm             // an object's address
	bfloat16Form              // the upper half of a float32
	opaqueForm                // bytes without a tag to say what they are
)

var formNames = map[form]string{
	sequenceForm: "variable-length sequences", referenceForm: "references", opaqueForm: "opaque elements without a tag",
}

type datatype struct {
	form form
	size int // as stored

	dtype npy.DType // of plainForm; as wide as size, except for some bools
	// convertInPlace, if set, turns stored elements of plainForm into those of dtype, as
	// by swapping bytes or clearing padding. For bfloat16Form it is set if they are
	// big-endian.
	convertInPlace func(elements []byte)

	base   *datatype
	shape  []int64
	fields []field
}

type field struct {
	name   string
	offset int
	*datatype
}

const (
	maxTypeNesting = 16
	bigEndian      = 1 << 0 // in the flags of a number
)

// parseDatatype never returns nil, but its result is meaningless if c has failed.
func parseDatatype(c *cursor, nesting int) *datatype {
	const integer, float, time, text, bitField, opaque, compound, reference, enum, variable, fixedArray, complexNumber = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
	first, flags := c.byte(), int(c.uint(3))
	t, version := &datatype{size: c.uint32()}, first>>4
	c.require(t.size > 0 && version > 0, "has no size or version")
	if version > 5 || nesting > maxTypeNesting {
		c.fail(unsupportedf("datatype of version %d, nested %d deep", version, nesting))
	}
	if c.err != nil {
		return t
	}
	switch class := first & 0xf; class {
	case integer, bitField:
		t.parseInteger(c, flags, class == integer)
	case float:
		t.parseFloat(c, flags)
	case text:
		t.parseString(c, flags)
	case opaque:
		t.parseOpaque(c, flags)
	case compound:
		t.parseCompound(c, version, flags&0xffff, nesting)
	case reference:
		t.form = referenceForm
		if flags&0xf != 0 || t.size < c.file.addressSize {
			c.fail(unsupportedf("references other than to whole objects"))
		}
	case enum:
		t.parseEnum(c, version, flags&0xffff, nesting)
	case variable:
		t.form, t.base = sequenceForm, parseDatatype(c, nesting+1)
		if flags&0xf == 1 {
			t.form = textForm
		}
		t.size = c.file.descriptorSize()
	case fixedArray:
		t.parseArray(c, version, nesting)
	case complexNumber:
		const homogeneousRectangular = 1
		if part := parseDatatype(c, nesting+1); flags != homogeneousRectangular || !t.makeComplex(part) {
			c.fail(unsupportedf("this kind of complex number"))
		}
	case time:
		c.fail(unsupportedf("the time datatype"))
	default:
		c.fail(unsupportedf("datatype class %d", class))
	}
	return t
}

func (t *datatype) setNumber(kind npy.Kind, flags int) {
	t.dtype = npy.DType{Kind: kind, Size: t.size}
	if flags&bigEndian != 0 && t.size > 1 {
		t.convertInPlace = t.dtype.Swap
	}
}

func (t *datatype) parseInteger(c *cursor, flags int, mayBeSigned bool) {
	const isSigned = 1 << 3
	kind := npy.Uint
	if mayBeSigned && flags&isSigned != 0 {
		kind = npy.Int
	}
	t.setNumber(kind, flags)
	offset, precision := c.uint16(), c.uint16()
	c.require(precision > 0 && offset+precision <= 8*t.size, "has more bits than bytes for them")
	if t.size > 8 || !powerOfTwo(int64(t.size)) {
		c.fail(unsupportedf("integers of %d bytes", t.size))
	}
	if precision == 8*t.size {
		return
	}
	swap := t.convertInPlace
	t.convertInPlace = func(elements []byte) {
		if swap != nil {
			swap(elements)
		}
		for element := range slices.Chunk(elements, t.size) {
			top := littleEndian(element) << (64 - offset - precision)
			value := top >> (64 - precision)
			if kind == npy.Int {
				value = uint64(int64(top) >> (64 - precision))
			}
			copy(element, array.Bytes([]uint64{value}))
		}
	}
}

// A floatFormat says where the parts of a floating-point number are, in bits.
type floatFormat struct{ offset, precision, exponentAt, exponentBits, mantissaAt, mantissaBits, bias, signAt int }

var ieeeFormats = map[int]floatFormat{
	2: {0, 16, 10, 5, 0, 10, 15, 15},
	4: {0, 32, 23, 8, 0, 23, 127, 31},
	8: {0, 64, 52, 11, 0, 52, 1023, 63},
}

var bfloat16Format = floatFormat{0, 16, 7, 8, 0, 7, 127, 15}

func (t *datatype) parseFloat(c *cursor, flags int) {
	const orderAndNormalisation, impliedBit = 0x70, 0x20
	t.setNumber(npy.Float, flags)
	format := floatFormat{c.uint16(), c.uint16(), c.byte(), c.byte(), c.byte(), c.byte(), c.uint32(), flags >> 8 & 0xff}
	if t.size == 2 && format == bfloat16Format {
		t.form, t.dtype = bfloat16Form, npy.DType{}
	}
	if t.form == plainForm && format != ieeeFormats[t.size] || format.precision == 0 || flags&orderAndNormalisation != impliedBit {
		c.fail(unsupportedf("floats of %d bits with a mantissa of %d", format.precision, format.mantissaBits))
	}
}

// parseString arranges for strings to be padded with zeros, as NumPy's are.
func (t *datatype) parseString(c *cursor, flags int) {
	const terminated, zeroPadded, spacePadded = 0, 1, 2
	t.dtype = npy.DType{Kind: npy.Bytes, Size: t.size}
	if t.size > maxTextSize {
		c.fail(unsupportedf("strings of %d bytes, over the limit of %d", t.size, maxTextSize))
	}
	content := untilNull
	switch padding := flags & 0xf; padding {
	case terminated:
	case zeroPadded:
		return
	case spacePadded:
		content = func(text []byte) []byte { return bytes.TrimRight(text, " ") }
	default:
		c.fail(unsupportedf("string padding %d", padding))
	}
	t.convertInPlace = func(elements []byte) {
		for element := range slices.Chunk(elements, t.size) {
			clear(element[len(content(element)):])
		}
	}
}

// parseOpaque parses an opaque type. It supports the NUMPY: tag, under which h5py stores
// NumPy's dates and times.
func (t *datatype) parseOpaque(c *cursor, flags int) {
	tag := string(untilNull(c.bytes(flags & 0xff)))
	if tag == "" {
		t.form = opaqueForm
		return
	}
	descr, fromNumPy := strings.CutPrefix(tag, "NUMPY:")
	dtype, swapped, err := npy.ParseDType(descr)
	if !fromNumPy || err != nil || dtype.Size != t.size {
		c.fail(unsupportedf("opaque elements tagged %q", tag))
	}
	t.dtype = dtype
	if swapped {
		t.convertInPlace = dtype.Swap
	}
}

// nameAlignment is what the names of fields and enum members are padded to.
func nameAlignment(version int) int {
	if version < 3 {
		return 8
	}
	return 1
}

// parseEnum reads an enum as its integers, except that an enum of FALSE and
// TRUE is how h5py stores bools.
func (t *datatype) parseEnum(c *cursor, version, count, nesting int) {
	base := parseDatatype(c, nesting+1)
	c.require(base.size == t.size && (base.dtype.Kind == npy.Int || base.dtype.Kind == npy.Uint), "is an enum of no integers")
	var names []string
	for len(names) < count && c.err == nil {
		names = append(names, c.name(nameAlignment(version)))
	}
	members := make(map[string]uint64)
	for _, name := range names {
		value := slices.Clone(c.bytes(t.size))
		if base.convertInPlace != nil && c.err == nil {
			base.convertInPlace(value)
		}
		members[name] = littleEndian(value)
	}
	*t = *base
	if maps.Equal(members, map[string]uint64{"FALSE": 0, "TRUE": 1}) {
		t.dtype = array.Bool
	}
}

// parseCompound reads fields. A pair of floats named r and i is how h5py stores
// a complex number.
func (t *datatype) parseCompound(c *cursor, version, count, nesting int) {
	t.form = compoundForm
	for len(t.fields) < count && c.err == nil {
		f, offsetSize := field{name: c.name(nameAlignment(version))}, 4
		if version >= 3 {
			offsetSize = encodedSize(int64(t.size))
		}
		f.offset = int(c.uint(offsetSize))
		if version == 1 {
			if c.byte() != 0 {
				c.fail(unsupportedf("array fields from before HDF5 1.4"))
			}
			c.skip(27)
		}
		f.datatype = parseDatatype(c, nesting+1)
		c.require(f.offset+f.size <= t.size, "has a field outside its element")
		t.fields = append(t.fields, f)
	}
	if len(t.fields) == 2 && c.err == nil {
		re, im := t.fields[0], t.fields[1]
		if re.name == "r" && im.name == "i" && re.offset == 0 && im.offset == re.size &&
			re.dtype == im.dtype && (re.convertInPlace == nil) == (im.convertInPlace == nil) {
			t.makeComplex(re.datatype)
		}
	}
}

// makeComplex makes t a complex number of two parts, and reports whether NumPy has such a type.
func (t *datatype) makeComplex(part *datatype) bool {
	ok := part.dtype.Kind == npy.Float && part.size >= 4 && t.size == 2*part.size
	if ok {
		*t = datatype{size: t.size, dtype: npy.DType{Kind: npy.Complex, Size: t.size}, convertInPlace: part.convertInPlace}
	}
	return ok
}

func (t *datatype) parseArray(c *cursor, version, nesting int) {
	t.form, t.shape = arrayForm, make([]int64, c.byte())
	if version < 3 {
		c.skip(3)
	}
	for axis := range t.shape {
		t.shape[axis] = c.count(4)
	}
	if version < 3 {
		c.skip(4 * len(t.shape)) // a permutation that was never implemented
	}
	t.base = parseDatatype(c, nesting+1)
	c.require(array.CheckShape(t.shape, t.base.size) == nil && array.Count(t.shape)*int64(t.base.size) == int64(t.size),
		"is an array whose shape and size differ")
}
