package anndata

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/npy"
)

// maxCodes bounds the length of a column and the number of its categories, since all
// codes are read to find the type of the values.
const maxCodes = 1 << 28

// missingCode stands for no category.
const missingCode = -1

// A Categorical is a column whose codes are indexes into its categories.
type Categorical struct {
	Name              string // for messages
	Codes, Categories npy.Array
}

// A lookup finds categories by their code.
type lookup struct {
	Categorical
	cache *cache.Cache
	pages cache.Owner
	dtype npy.DType // of the values
}

// Values returns the category of each code, as NumPy would convert the pandas column. A
// missing value is empty text or NaN, and turns integers and bools into float64. Text is
// as wide as the longest value that is used.
func (column Categorical) Values(c *cache.Cache) (npy.Array, error) {
	stored := column.Categories.DType()
	switch {
	case !isIntegers(column.Codes) || len(column.Categories.Shape()) != 1:
		return nil, fmt.Errorf("%s: its codes are not integers, or its categories are no list", column.Name)
	case !array.IsReal(stored) && stored.Kind != npy.Unicode && stored.Kind != npy.Bytes:
		return nil, fmt.Errorf("%s: its categories are %s, not text or real numbers", column.Name, stored)
	case max(array.Count(column.Codes.Shape()), column.Categories.Shape()[0]) > maxCodes:
		return nil, fmt.Errorf("%s: has more codes or categories than the limit of %d", column.Name, maxCodes)
	}
	l := &lookup{Categorical: column, cache: c, pages: cache.NewOwner(), dtype: stored}
	if err := l.findType(); err != nil {
		return nil, err
	}
	if err := array.CheckShape(column.Codes.Shape(), l.dtype.Size); err != nil {
		return nil, fmt.Errorf("%s: %w", column.Name, err)
	}
	conversion := array.Conversion{To: l.dtype, StoredSize: column.Codes.DType().Size, Apply: l.decode}
	return &array.Converted{Stored: column.Codes, Conversion: conversion, Cache: c}, nil
}

// findType sets l.dtype. It reads all codes, and each category that they use.
func (l *lookup) findType() error {
	const batch = 64 << 10
	total := array.Count(l.Codes.Shape())
	codes, seen := make([]int64, min(batch, total)), make(map[int64]uint64) // a bit for each code
	longest, anyMissing := 0, false
	for first := int64(0); first < total; first += batch {
		codes := codes[:min(batch, total-first)]
		if err := array.ReadAs(l.cache, l.Codes, codes, first); err != nil {
			return err
		}
		codes = slices.DeleteFunc(slices.Compact(codes), func(code int64) bool {
			word, bit := seen[code>>6], uint64(1)<<(code&63)
			if word&bit == 0 {
				seen[code>>6] = word | bit
			}
			return word&bit != 0
		})
		err := l.each(codes, func(_ int, category []byte) {
			longest, anyMissing = max(longest, len(bytes.TrimRight(category, "\x00"))), anyMissing || category == nil
		})
		if err != nil {
			return err
		}
	}
	switch kind := l.dtype.Kind; {
	case kind == npy.Unicode:
		l.dtype = array.TextType((longest + 3) / 4)
	case kind == npy.Bytes:
		l.dtype = array.StringType(kind, longest)
	case kind != npy.Float && anyMissing:
		l.dtype = array.Float64
	}
	return nil
}

func (l *lookup) decode(dst, codes []byte) error {
	size, stored := l.dtype.Size, l.Categories.DType()
	missing := make([]byte, size)
	if l.dtype.Kind == npy.Float {
		copy(missing, binary.LittleEndian.AppendUint64(nil, array.FloatBits(array.NaN(), size)))
	}
	return l.each(array.Convert[int64](codes, l.Codes.DType()), func(i int, category []byte) {
		element := dst[i*size:][:size]
		switch {
		case category == nil:
			copy(element, missing)
		case l.dtype.Kind != stored.Kind:
			array.ConvertInto(array.As[float64](element), category, stored)
		default:
			copy(element, category)
		}
	})
}

// pageSize is how much of the categories is read at once. There may be millions.
const pageSize = 16 << 10

// each calls visit with the category of each code, or with nil for a missing one.
func (l *lookup) each(codes []int64, visit func(i int, category []byte)) error {
	size, count := int64(l.Categories.DType().Size), l.Categories.Shape()[0]
	perPage := max(pageSize/size, 1)
	var (
		page  []byte
		first int64 // the code that page starts with
	)
	for i, code := range codes {
		if code == missingCode {
			visit(i, nil)
			continue
		}
		if code < 0 || code >= count {
			return fmt.Errorf("%s: has a code outside its %d categories", l.Name, count)
		}
		if page == nil || code < first || code >= first+perPage {
			var err error
			first = code - code%perPage
			page, err = cache.Value(l.cache, cache.Key{Owner: l.pages, Part: first}, func() ([]byte, int, error) {
				page := make([]byte, min(perPage, count-first)*size)
				return page, len(page), l.Categories.Read(page, first)
			})
			if err != nil {
				return err
			}
		}
		visit(i, page[(code-first)*size:][:size])
	}
	return nil
}
