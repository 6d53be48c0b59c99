package hdf5

import (
	"bytes"
	"cmp"
	"strings"
	"unicode/utf8"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

const (
	// maxTextSize bounds one string.
	maxTextSize = 4 << 20
	// maxTexts bounds a dataset of strings, all of which are read to find the longest.
	maxTexts = 1 << 27
	// maxTextExcess is how much larger than its file a dataset's text may be.
	// Compression, fill values and strings that share their bytes all make it larger.
	maxTextExcess = 4 << 30
	// textBatch is how many bytes of a dataset of strings are read at once.
	textBatch = 256 << 10
)

var errTextExcess = unsupportedf("text that is over %d bytes larger than its file", maxTextExcess)

func checkUTF8(text string) error {
	if !utf8.ValidString(text) {
		return unsupportedf("text that is not UTF-8")
	}
	return nil
}

// fixedText returns a fixed-length string without its padding.
func fixedText(element []byte) string { return strings.TrimRight(string(element), "\x00") }

// text returns the variable-length string that a descriptor stands for.
func (r *heapReader) text(descriptor []byte) (string, error) {
	text, err := r.value(descriptor, 1)
	text, _, _ = strings.Cut(text, "\x00")
	if len(text) > maxTextSize {
		return "", unsupportedf("a string of %d bytes, over the limit of %d", len(text), maxTextSize)
	}
	return text, err
}

// IsText reports whether the elements are strings, of fixed or variable length.
func (d *Dataset) IsText() bool {
	return d.element.form == textForm || d.element.dtype.Kind == npy.Bytes
}

// Strings returns all elements of a dataset of strings, in C order. They must be UTF-8.
func (d *Dataset) Strings() ([]string, error) {
	if !d.IsText() {
		return nil, d.Errorf("holds %s, not text", d.Type())
	}
	if err := d.CheckLoad(); err != nil {
		return nil, err
	}
	var (
		texts   []string
		invalid error
	)
	err := d.eachText(0, array.Count(d.shape), func(text string, times int) {
		invalid = cmp.Or(invalid, checkUTF8(text))
		for range times {
			texts = append(texts, text)
		}
	})
	return texts, cmp.Or(err, d.wrap(invalid))
}

// eachText visits count strings in order. A batch of equal elements, which is
// what an unwritten part of the dataset gives, is decoded and visited once.
func (d *Dataset) eachText(first, count int64, visit func(text string, times int)) error {
	if count > maxTexts {
		return d.wrap(unsupportedf("%d strings, over the limit of %d", count, maxTexts))
	}
	decode := func(element []byte) (string, error) { return fixedText(element), nil }
	if d.element.form == textForm {
		decode = (&heapReader{file: d.file}).text
	}
	size := int64(d.element.size)
	batch := min(ceilDiv(textBatch, size), count)
	buf, left := make([]byte, batch*size), d.file.size()+maxTextExcess
	for end := first + count; first < end; first += batch {
		elements := buf[:min(batch, end-first)*size]
		if err := d.read(elements, first); err != nil {
			return err
		}
		times := int64(1)
		if bytes.HasPrefix(elements, elements[size:]) {
			times = int64(len(elements)) / size
		}
		for ; len(elements) > 0; elements = elements[times*size:] {
			text, err := decode(elements[:size])
			if err != nil {
				return d.wrap(err)
			}
			left -= times * max(size, int64(len(text)))
			if left < 0 {
				return d.wrap(errTextExcess)
			}
			visit(text, int(times))
		}
	}
	return nil
}

// A textWidth is the length of the longest of some strings.
type textWidth struct {
	characters, bytes int
	binary            bool // they are served as bytes
}

func (w *textWidth) include(text string) {
	w.characters, w.bytes = max(w.characters, utf8.RuneCountInString(text)), max(w.bytes, len(text))
	w.binary = w.binary || !utf8.ValidString(text)
}

// dtype returns Unicode if all strings are UTF-8, and otherwise bytes.
func (w *textWidth) dtype() npy.DType {
	if w.binary {
		return array.StringType(npy.Bytes, w.bytes)
	}
	return array.TextType(w.characters)
}

// textArray returns variable-length strings, as wide as the longest.
func (d *Dataset) textArray() (npy.Array, error) {
	if err := d.checkScan(); err != nil {
		return nil, err
	}
	// A scalar string is served as bytes, since that is what NumPy makes of h5py's value for it.
	width := textWidth{binary: len(d.shape) == 0}
	if err := d.eachText(0, array.Count(d.shape), func(text string, _ int) { width.include(text) }); err != nil {
		return nil, err
	}
	dtype := width.dtype()
	if err := array.CheckShape(d.shape, dtype.Size); err != nil {
		return nil, d.wrap(err)
	}
	return array.New(dtype, d.shape, func(dst []byte, first int64) error {
		return d.eachText(first, int64(len(dst)/dtype.Size), func(text string, times int) {
			for range times {
				array.PutString(dtype.Kind, dst[:dtype.Size], text)
				dst = dst[dtype.Size:]
			}
		})
	}), nil
}

// recordsWithText returns the conversion of compound elements in which each
// variable-length string field is as wide as its longest value.
func (d *Dataset) recordsWithText() (array.Conversion, error) {
	widths, err := d.fieldWidths()
	if err != nil {
		return array.Conversion{}, err
	}
	c, err := d.element.conversion(func(t *datatype) array.Conversion {
		dtype := widths[t].dtype()
		return d.textConversion(t, dtype, func(element []byte, text string) error {
			array.PutString(dtype.Kind, element, text)
			return nil
		})
	})
	if err == nil {
		err = array.CheckShape(d.shape, c.To.Size)
	}
	return c, d.wrap(err)
}

// fieldWidths reads all records, with a conversion that only measures their strings.
func (d *Dataset) fieldWidths() (map[*datatype]*textWidth, error) {
	// A string takes 16 bytes in a record and at least 24 in the file, unless it is
	// empty. So this allows for records of 1.5 KiB, however well they compress.
	const maxExpansion = 64
	count := array.Count(d.shape)
	if limit := maxExpansion * (maxUnstoredElements + d.file.size()); count*int64(d.element.size) > limit {
		return nil, d.wrap(unsupportedf("records with text that must all be read, over the limit of %d bytes for a file of this size", limit))
	}
	if err := d.checkScan(); err != nil {
		return nil, err
	}
	widths, left := make(map[*datatype]*textWidth), d.file.size()+maxTextExcess
	measure, err := d.element.conversion(func(t *datatype) array.Conversion {
		width := new(textWidth)
		widths[t] = width
		return d.textConversion(t, array.Bool, func(_ []byte, text string) error {
			left -= int64(len(text))
			if left < 0 {
				return errTextExcess
			}
			width.include(text)
			return nil
		})
	})
	if err != nil {
		return nil, d.wrap(err)
	}
	batch := int64(ceilDiv(textBatch, max(measure.StoredSize, measure.To.Size)))
	records, unused := d.converted(measure), make([]byte, batch*int64(measure.To.Size))
	for first := int64(0); first < count && err == nil; first += batch {
		err = records.Read(unused[:min(batch, count-first)*int64(measure.To.Size)], first)
	}
	return widths, err
}

// textConversion returns the conversion that calls put for each string of type t.
func (d *Dataset) textConversion(t *datatype, to npy.DType, put func(element []byte, text string) error) array.Conversion {
	return array.Conversion{To: to, StoredSize: t.size, Apply: func(dst, descriptors []byte) error {
		for heap := (heapReader{file: d.file}); len(dst) > 0; dst, descriptors = dst[to.Size:], descriptors[t.size:] {
			text, err := heap.text(descriptors[:t.size])
			if err == nil {
				err = put(dst[:to.Size], text)
			}
			if err != nil {
				return d.wrap(err)
			}
		}
		return nil
	}}
}
