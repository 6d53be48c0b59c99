// Package cf decodes arrays by the Climate and Forecast conventions, which
// netCDF files and xarray follow. Their attributes say how numbers were scaled,
// which of them mean that there is no value, and which stand for times.
package cf

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

// The attributes that another array, or another part of the metadata, may supply.
const (
	FillValue = "_FillValue"
	Units     = "units"
	Calendar  = "calendar"
)

const (
	missingValue = "missing_value"
	scaleFactor  = "scale_factor"
	addOffset    = "add_offset"
	unsigned     = "_Unsigned"
	xarrayType   = "dtype"
)

// Attributes are the names that [Decoding] looks at.
var Attributes = []string{FillValue, missingValue, scaleFactor, addOffset, unsigned, xarrayType, Units, Calendar}

// maxMissing bounds the time that one element takes.
const maxMissing = 256

// A decoder turns stored numbers into the values that they stand for.
type decoder struct {
	stored npy.DType
	// missing has the stored values that mean "no value". For 64-bit integers, which a
	// float64 cannot hold exactly, missingBits has them instead.
	missing       []float64
	missingBits   []uint64
	scale, offset []float64 // each has one value or none
	clock         *clock
}

// Decoding returns the conversion of an array to float64, or to datetime64[ns] if it
// holds times. Integers that are only marked as bools, or as having the other
// signedness, are converted to that type. Apply is nil if no decoding is needed.
//
// An attribute is a number, a text, or a []any of those. A nil one is NaN. Every error
// of Decoding wraps [errors.ErrUnsupported].
func Decoding(stored npy.DType, attributes map[string]any) (array.Conversion, error) {
	if !array.IsReal(stored) || stored == array.Bool {
		return array.Conversion{}, nil
	}
	d := &decoder{stored: intendedType(stored, attributes)}
	if d.stored == array.Bool {
		return array.InPlace(array.Bool, func(elements []byte) {
			for i, element := range elements {
				elements[i] = min(element, 1)
			}
		}), nil
	}
	if err := d.parse(attributes, d.stored != stored); err != nil {
		return array.Conversion{}, fmt.Errorf("%w: %w", err, errors.ErrUnsupported)
	}
	switch {
	case d.clock != nil:
		return array.Conversion{To: Time, StoredSize: stored.Size, Apply: d.times}, nil
	case len(d.missing)+len(d.missingBits)+len(d.scale)+len(d.offset) > 0:
		return array.Conversion{To: array.Float64, StoredSize: stored.Size, Apply: d.numbers}, nil
	case d.stored != stored:
		return array.InPlace(d.stored, func([]byte) {}), nil
	}
	return array.Conversion{}, nil
}

// intendedType returns the type that stored integers stand for, according to their
// attributes. netCDF has no bools, netCDF-3 no unsigned types, and OPeNDAP no signed
// bytes.
func intendedType(stored npy.DType, attributes map[string]any) npy.DType {
	switch mark := strings.ToLower(strings.Trim(fmt.Sprint(attributes[unsigned]), "[]")); {
	case stored == array.Int8 && text(attributes[xarrayType]) == "bool":
		return array.Bool
	case mark == "true" && stored.Kind == npy.Int:
		stored.Kind = npy.Uint
	case mark == "false" && stored.Kind == npy.Uint:
		stored.Kind = npy.Int
	}
	return stored
}

// parse reads the attributes. flipped says that _Unsigned has changed the integers' signedness.
func (d *decoder) parse(attributes map[string]any, flipped bool) (err error) {
	for _, name := range []string{FillValue, missingValue} {
		values := flatten(attributes[name])
		if len(values) > maxMissing {
			return fmt.Errorf("%s has %d values, over the limit of %d", name, len(values), maxMissing)
		}
		for _, value := range values {
			if !d.addMissing(formatNumber(value), flipped) {
				return fmt.Errorf("%s is %.80q, which is no number", name, formatNumber(value))
			}
		}
	}
	if d.scale, err = finite(attributes, scaleFactor); err != nil {
		return err
	}
	if d.offset, err = finite(attributes, addOffset); err != nil {
		return err
	}
	if units := text(attributes[Units]); isTime(units) {
		d.clock, err = parseClock(units, text(attributes[Calendar]))
	}
	return err
}

// flatten returns the values of an attribute. netCDF stores even a single value as a list.
func flatten(value any) (values []any) {
	list, isList := value.([]any)
	if !isList {
		return []any{value}
	}
	for _, item := range list {
		values = append(values, flatten(item)...)
	}
	return values
}

// text returns the value of an attribute that is a single string, and otherwise "".
func text(value any) (only string) {
	if values := flatten(value); len(values) == 1 {
		only, _ = values[0].(string)
	}
	return only
}

// formatNumber returns a number as text, from which it can be parsed without loss.
func formatNumber(value any) string {
	if value == nil {
		return "NaN"
	}
	// In Zarr 3, xarray writes a float as its eight bytes in base64.
	spelled := strings.TrimSpace(fmt.Sprint(value))
	if raw, err := base64.StdEncoding.DecodeString(spelled); err == nil && len(raw) == 8 {
		return fmt.Sprint(array.As[float64](raw)[0])
	}
	return spelled
}

// finite returns the single finite number that an attribute holds, or nil if it is absent.
func finite(attributes map[string]any, name string) ([]float64, error) {
	value, found := attributes[name]
	if !found {
		return nil, nil
	}
	if values := flatten(value); len(values) == 1 {
		if f, err := strconv.ParseFloat(formatNumber(values[0]), 64); err == nil && !math.IsNaN(f) && !math.IsInf(f, 0) {
			return []float64{f}, nil
		}
	}
	return nil, fmt.Errorf("%s is %.80q, which is not one finite number", name, formatNumber(value))
}

// addMissing records a missing value, unless the stored type cannot hold it. It reports
// whether the text is a number. If flipped, an integer may be given as signed or as
// unsigned.
func (d *decoder) addMissing(spelled string, flipped bool) bool {
	f, err := strconv.ParseFloat(spelled, 64)
	switch {
	case err != nil || math.IsNaN(f):
	case d.stored.Kind == npy.Float:
		// Writers often give a float64 such as 1e20 for an array that holds its nearest float32.
		if rounded := array.Round(f, d.stored.Size); math.IsInf(rounded, 0) == math.IsInf(f, 0) {
			d.missing = append(d.missing, rounded)
		}
	case f == math.Trunc(f) && !math.IsInf(f, 0):
		n, exact := new(big.Int).SetString(spelled, 10)
		if !exact {
			n, _ = big.NewFloat(f).Int(nil)
		}
		d.addMissingInteger(n, flipped)
	}
	return err == nil
}

func (d *decoder) addMissingInteger(n *big.Int, flipped bool) {
	unused := 64 - 8*d.stored.Size
	bits := n.Uint64()
	if n.IsInt64() {
		bits = uint64(n.Int64())
	}
	asSigned, asUnsigned := int64(bits<<unused)>>unused, bits<<unused>>unused
	fitsSigned, fitsUnsigned := n.IsInt64() && n.Int64() == asSigned, n.IsUint64() && n.Uint64() == asUnsigned
	isSigned := d.stored.Kind == npy.Int
	switch fits := fitsSigned && (isSigned || flipped) || fitsUnsigned && (!isSigned || flipped); {
	case !fits:
	case unused == 0:
		d.missingBits = append(d.missingBits, bits)
	case isSigned:
		d.missing = append(d.missing, float64(asSigned))
	default:
		d.missing = append(d.missing, float64(asUnsigned))
	}
}

// numbers decodes stored into dst, as float64.
func (d *decoder) numbers(dst, stored []byte) error {
	values := array.As[float64](dst)
	array.ConvertInto(values, stored, d.stored)
	nan := array.NaN()
	for _, missing := range d.missing {
		for i, value := range values {
			if value == missing {
				values[i] = nan
			}
		}
	}
	for i := 0; i < len(values) && d.missingBits != nil; i++ {
		if slices.Contains(d.missingBits, array.As[uint64](stored)[i]) {
			values[i] = nan
		}
	}
	// Scale and add in separate passes, so that the result is rounded twice, as in NumPy.
	for _, scale := range d.scale {
		for i := range values {
			values[i] *= scale
		}
	}
	for _, offset := range d.offset {
		for i := range values {
			values[i] += offset
		}
	}
	return nil
}

// times decodes stored into dst, as nanoseconds since 1970.
func (d *decoder) times(dst, stored []byte) error {
	err := d.numbers(dst, stored)
	counts, times := array.As[float64](dst), array.As[int64](dst)
	areIntegers := d.stored.Kind != npy.Float && d.scale == nil && d.offset == nil
	for i := 0; i < len(counts) && err == nil; i++ {
		count, ok := counts[i], true
		switch {
		case math.IsNaN(count), areIntegers && d.stored == array.Int64 && array.As[int64](stored)[i] == notATime:
			times[i] = notATime
		case !areIntegers:
			times[i], ok = d.clock.afterFloat(count)
		case d.stored.Size < 8:
			times[i], ok = d.clock.after(int64(count))
		default:
			whole := array.As[int64](stored)[i]
			times[i], ok = d.clock.after(whole)
			ok = ok && (whole >= 0 || d.stored.Kind == npy.Int)
		}
		if !ok {
			err = fmt.Errorf("the time %v %s lies outside the years 1678 to 2261, which are all that datetime64[ns] holds", count, d.clock.units)
		}
	}
	return err
}
