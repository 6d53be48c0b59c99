package zarr

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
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

var errFill = errors.New("is no value of the array's type")

// parseFill returns a fill value as an element, or nil if that is all zeros.
// Format 2 may leave it null, which reads as it does in zarr-python.
func parseFill(value any, t npy.DType) ([]byte, error) {
	isTime := t.Kind == npy.Datetime || t.Kind == npy.Timedelta
	switch {
	case isTime && (value == nil || value == "NaT"):
		return binary.LittleEndian.AppendUint64(nil, 1<<63), nil
	case value == nil, value == json.Number("0"):
		return nil, nil
	}
	var ok bool
	element := make([]byte, t.Size)
	switch t.Kind {
	case npy.Float:
		ok = putFloatFill(element, value)
	case npy.Complex:
		ok = putComplexFill(element, value)
	case npy.Bytes, npy.Unicode:
		ok = putStringFill(element, value, t.Kind)
	case npy.Structured:
		ok = putRecordFill(element, value, t.Record)
	case bfloat16.Kind:
		ok = putBFloat16Fill(element, value)
	default:
		ok = putIntegerFill(element, value, t.Kind)
	}
	if !ok {
		return nil, errFill
	}
	if !slices.ContainsFunc(element, func(b byte) bool { return b != 0 }) {
		return nil, nil
	}
	return element, nil
}

// unquote returns the content of a JSON string, or any other value formatted as text.
func unquote(value any) (text string, quoted bool) {
	if text, ok := value.(string); ok {
		return text, true
	}
	return fmt.Sprint(value), false
}

// putIntegerFill writes an integer or bool into element, and reports whether it fits. It
// also accepts 5.0 and "5", and keeps all 64 bits exact.
func putIntegerFill(element []byte, value any, kind npy.Kind) bool {
	text, _ := unquote(value)
	if truth := slices.Index([]string{"false", "true"}, text); truth >= 0 {
		text = strconv.Itoa(truth)
	}
	// The range check keeps an enormous exponent away from big.Float.
	if _, err := strconv.ParseFloat(text, 64); err != nil {
		return false
	}
	exact, _, err := big.ParseFloat(text, 10, 128, big.ToZero)
	if err != nil || !exact.IsInt() {
		return false
	}
	var bits uint64
	digits, width := exact.Text('f', 0), 8*len(element)
	switch {
	case exact.Sign() == 0:
	case kind == npy.Bool:
		bits, err = strconv.ParseUint(digits, 10, 1)
	case kind == npy.Uint:
		bits, err = strconv.ParseUint(digits, 10, width)
	default:
		var signed int64
		signed, err = strconv.ParseInt(digits, 10, width)
		bits = uint64(signed)
	}
	putBits(element, bits)
	return err == nil
}

func putFloatFill(element []byte, value any) bool {
	text, _ := unquote(value)
	if digits, isHex := strings.CutPrefix(text, "0x"); isHex {
		bits, err := strconv.ParseUint(digits, 16, 64)
		if size := len(digits) / 2; size != len(element) {
			bits = array.FloatBits(array.FloatValue(bits, size), len(element))
		}
		putBits(element, bits)
		return err == nil && slices.Contains([]int{4, 8, 16}, len(digits))
	}
	f, err := strconv.ParseFloat(text, 64)
	if math.IsNaN(f) {
		f = array.NaN()
	}
	putBits(element, array.FloatBits(f, len(element)))
	return err == nil || errors.Is(err, strconv.ErrRange)
}

// putBFloat16Fill writes a bfloat16 into element. It rounds to nearest, with ties to even.
func putBFloat16Fill(element []byte, value any) bool {
	if text, _ := unquote(value); strings.HasPrefix(text, "0x") {
		bits, err := strconv.ParseUint(text[2:], 16, 16)
		putBits(element, bits)
		return err == nil
	}
	single := make([]byte, 4)
	ok := putFloatFill(single, value)
	bits := uint64(binary.LittleEndian.Uint32(single))
	putBits(element, (bits+0x7fff+bits>>16&1)>>16)
	return ok
}

// putRecordFill takes an object with a value for each field, or all bytes in base64.
func putRecordFill(element []byte, value any, record *npy.Record) bool {
	var values fields
	if !assign(&values, value) {
		return putStringFill(element, value, npy.Bytes)
	}
	for _, f := range record.Fields {
		if values[f.Name] != nil {
			part, err := parseFill(values[f.Name], f.Type)
			if err != nil {
				return false
			}
			copy(element, part)
		}
		element = element[f.Type.Size:]
	}
	return true
}

func putComplexFill(element []byte, value any) bool {
	half := len(element) / 2
	parts, isPair := value.([]any)
	if !isPair {
		return putFloatFill(element[:half], value)
	}
	return len(parts) == 2 && putFloatFill(element[:half], parts[0]) && putFloatFill(element[half:], parts[1])
}

// putStringFill writes a string into element. It cuts one that is too long, as NumPy does.
func putStringFill(element []byte, value any, kind npy.Kind) bool {
	text, quoted := unquote(value)
	if kind == npy.Unicode {
		copy(element, array.Bytes([]rune(text)))
		return quoted
	}
	data, err := base64.StdEncoding.DecodeString(text)
	copy(element, data)
	return quoted && err == nil
}

// parseTextFill returns the fill value of variable-length text or bytes. Format 2
// arrays often have the number 0, which zarr-python reads as "0" if it is text.
func parseTextFill(value any, kind npy.Kind) (string, error) {
	text, quoted := unquote(value)
	_, isNumber := value.(json.Number)
	list, isList := value.([]any)
	switch {
	case value == nil, kind == npy.Bytes && value == json.Number("0"):
		return "", nil
	case kind == npy.Unicode && (quoted || isNumber):
		return text, nil
	case kind == npy.Bytes && quoted:
		if data, err := base64.StdEncoding.DecodeString(text); err == nil {
			return string(data), nil
		}
	case kind == npy.Bytes && isList:
		data := make([]byte, len(list))
		for i, item := range list {
			if !putIntegerFill(data[i:i+1], item, npy.Uint) {
				return "", errFill
			}
		}
		return string(data), nil
	}
	return "", errFill
}
