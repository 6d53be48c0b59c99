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
	// maxTextExcess is by how much a dataset's text may exceed its file, through
	// compression, fill values and strings that share their bytes.
	maxTextExcess = 4 << 30
	// textBatch is how many bytes of a dataset of strings are read at once.
	textBatch = 256 << 10
)

func checkText(text string) (string, error) {
	if len(text) > maxTextSize {
		return "", unsupportedf("a string of %d bytes, over the limit of %d", len(text), maxTextSize)
	}
	if !utf8.ValidString(text) {
		return "", unsupportedf("text that is not UTF-8")
	}
	return text, nil
}

// fixedText returns a fixed-length string without its padding.
func fixedText(element []byte) (string, error) {
	return checkText(strings.TrimRight(string(element), "\x00"))
}

// text returns the variable-length string that a descriptor stands for.
func (r *heapReader) text(descriptor []byte) (string, error) {
	text, err := r.value(descriptor, 1)
	if err != nil {
		return "", err
	}
	text, _, _ = strings.Cut(text, "\x00")
	return checkText(text)
}

// IsText reports whether the elements are strings, of fixed or variable length.
func (d *Dataset) IsText() bool {
	return d.element.form == textForm || d.element.dtype.Kind == npy.Bytes
}

// Strings returns all elements of a dataset of strings, in C order.
func (d *Dataset) Strings() ([]string, error) {
	if !d.IsText() {
		return nil, d.Errorf("holds %s, not text", d.Type())
	}
	if err := d.CheckLoad(); err != nil {
		return nil, err
	}
	var texts []string
	err := d.eachText(0, array.Count(d.shape), func(text string, times int) {
		for range times {
			texts = append(texts, text)
		}
	})
	return texts, err
}

// eachText visits count strings in order. A batch of equal elements, which is
// what an unwritten part of the dataset gives, is decoded and visited once.
func (d *Dataset) eachText(first, count int64, visit func(text string, times int)) error {
	if count > maxTexts {
		return d.wrap(unsupportedf("%d strings, over the limit of %d", count, maxTexts))
	}
	decode := fixedText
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
			if left -= times * max(size, int64(len(text))); left < 0 {
				return d.wrap(unsupportedf("text that is over %d bytes larger than its file", maxTextExcess))
			}
			visit(text, int(times))
		}
	}
	return nil
}

// scalarText returns a lone variable-length string as bytes, which is what
// NumPy makes of the value that h5py gives for it.
func (d *Dataset) scalarText() (npy.Array, error) {
	texts, err := d.Strings()
	if err != nil {
		return nil, err
	}
	element := []byte(cmp.Or(texts[0], "\x00"))
	return array.Of(npy.DType{Kind: npy.Bytes, Size: len(element)}, d.shape, element), nil
}

// textArray returns variable-length strings as Unicode that is as wide as the longest.
func (d *Dataset) textArray() (npy.Array, error) {
	if len(d.shape) == 0 {
		return d.scalarText()
	}
	if err := d.checkScan(); err != nil {
		return nil, err
	}
	width := 0
	err := d.eachText(0, array.Count(d.shape), func(text string, _ int) { width = max(width, utf8.RuneCountInString(text)) })
	if err != nil {
		return nil, err
	}
	dtype := array.TextType(width)
	if err := array.CheckShape(d.shape, dtype.Size); err != nil {
		return nil, d.wrap(err)
	}
	return array.New(dtype, d.shape, func(dst []byte, first int64) error {
		return d.eachText(first, int64(len(dst)/dtype.Size), func(text string, times int) {
			for range times {
				array.PutText(dst[:dtype.Size], text)
				dst = dst[dtype.Size:]
			}
		})
	}), nil
}
