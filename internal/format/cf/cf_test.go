package cf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/npy"
)

func parseAttributes(text string) (attributes map[string]any, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return attributes, decoder.Decode(&attributes)
}

// decode returns the decoded values as text, "as stored", or an error's message.
func decode(t *testing.T, stored npy.DType, data []byte, attributes string) string {
	parsed, err := parseAttributes(attributes)
	if err != nil {
		t.Fatal(err)
	}
	c, err := Decoding(stored, parsed)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return "unsupported: " + err.Error()
	case c.Apply == nil:
		return "as stored"
	}
	dst := make([]byte, len(data)/stored.Size*8)
	if err := c.Apply(dst, data); err != nil {
		return err.Error()
	}
	if c.To != Time {
		return fmt.Sprint(array.As[float64](dst))
	}
	var times []string
	for _, ns := range array.As[int64](dst) {
		times = append(times, time.Unix(0, ns).UTC().Format(time.RFC3339Nano))
		if ns == notATime {
			times[len(times)-1] = "NaT"
		}
	}
	return fmt.Sprint(times)
}

func TestNumbers(t *testing.T) {
	shorts, singles := array.Bytes([]int16{-1, 3, 4}), array.Bytes([]float32{1e20, 2})
	for _, c := range []struct {
		stored           npy.DType
		data             []byte
		attributes, want string
	}{
		{array.Int16, shorts, `{"scale_factor": [0.1], "add_offset": 1, "_FillValue": -1}`, "[NaN 1.3 1.4]"},
		{array.Int16, shorts, `{"missing_value": [3, 4.0, 0.5, 65535]}`, "[-1 NaN NaN]"},
		{array.Int16, shorts, `{"_Unsigned": "true", "missing_value": "3"}`, "[65535 NaN 4]"},
		{array.Int16, shorts, `{"_Unsigned": "true", "_FillValue": -1}`, "[NaN 3 4]"},
		{array.Int16, shorts, `{"_FillValue": null, "units": "days"}`, "as stored"},
		{array.Int64, array.Bytes([]int64{math.MinInt64 + 2, math.MinInt64 + 3}), `{"_FillValue": -9223372036854775806}`, "[NaN -9.223372036854776e+18]"},
		{array.Float32, singles, `{"missing_value": 1e20}`, "[NaN 2]"},
		{array.Float32, singles, `{"_FillValue": "AAAAAAAAAEA="}`, "[1.0000000200408773e+20 NaN]"},
		{array.Float32, singles, `{"_FillValue": "AAAAAAAA+H8="}`, "as stored"},
		{array.Bool, []byte{1}, `{"_FillValue": 1}`, "as stored"},
		{array.Int16, shorts, `{"scale_factor": [1, 2]}`, "unsupported: scale_factor is"},
		{array.Int16, shorts, `{"add_offset": null}`, "unsupported: add_offset is"},
		{array.Int16, shorts, `{"missing_value": "none"}`, "unsupported: missing_value is"},
	} {
		if got := decode(t, c.stored, c.data, c.attributes); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.attributes, got, c.want)
		}
	}
}

// The times are those that xarray gives.
func TestTimes(t *testing.T) {
	for _, c := range []struct {
		units, calendar string
		count           int64
		want            string
	}{
		{"Days since 2000", "", 60, "[2000-03-01T00:00:00Z]"},
		{"hours since 1990-1-1 0:0:0 -6:00", "gregorian", -1, "[1990-01-01T05:00:00Z]"},
		{"minutes since 2001-02-03T04:05+0530", "", 0, "[2001-02-02T22:35:00Z]"},
		{"seconds since 20000102T030405Z", "", 1, "[2000-01-02T03:04:06Z]"},
		{"ms since 1999-12-31 23:59:59.125 UTC", "", -1126, "[1999-12-31T23:59:57.999Z]"},
		{"nanoseconds since 1970-01-01", "", 1<<62 + 1, "[2116-02-20T23:53:38.427387905Z]"},
		{"nanoseconds since 1970-01-01", "", math.MinInt64, "[NaT]"},
		{"hours since 1-1-1 00:00:0.0", "standard", 17067072, "[1948-01-01T00:00:00Z]"},
		{"hours since 1-1-1 00:00:0.0", "proleptic_gregorian", 17067072, "[1948-01-03T00:00:00Z]"},
		{"days since -4713-01-01 12:00", "standard", 2451545, "[2000-01-01T12:00:00Z]"},
		{"days since 2000-01-01", "", 100_000, "the time 100000 days since 2000-01-01 lies outside"},
		{"days since 2000-01-01", "", 1 << 57, "the time"},
		{"days since 2000-01-01", "360_day", 0, `unsupported: datetime64 cannot hold the calendar "360_day"`},
		{"months since 2000-01-01", "", 0, `unsupported: "months" is no unit`},
		{"days since 1582-10-10", "", 0, "unsupported: the units count from"},
		{"days since 2001-02-29", "", 0, "unsupported: the units count from"},
		{"days since the start", "", 0, "unsupported: the units count from"},
	} {
		attributes := fmt.Sprintf(`{"units": %q, "calendar": %q}`, c.units, c.calendar)
		if got := decode(t, array.Int64, array.Bytes([]int64{c.count}), attributes); !strings.HasPrefix(got, c.want) {
			t.Errorf("%d %s: got %s, want %s", c.count, c.units, got, c.want)
		}
	}
	got := decode(t, array.Float64, array.Bytes([]float64{0.25, math.NaN(), -9}), `{"units": "days since 2000-01-01", "_FillValue": -9, "scale_factor": 2}`)
	if want := "[2000-01-01T12:00:00Z NaT NaT]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// FuzzDecoding also checks that a value does not depend on its neighbours.
func FuzzDecoding(f *testing.F) {
	types := []npy.DType{array.Int8, array.Int16, array.Int32, array.Int64, array.Uint64, array.Float16, array.Float32, array.Float64}
	for i, attributes := range []string{
		`{"scale_factor": 0.1, "add_offset": [1], "_FillValue": -1, "missing_value": [1e20, "AAAAAAAAAEA="], "_Unsigned": "true"}`,
		`{"units": "hours since 1-1-1 00:00:0.0 -6:00", "calendar": "standard"}`,
		`{"units": "us since 20000102T030405.5Z", "_FillValue": 18446744073709551615}`,
		`{"_Unsigned": "true"}`,
	} {
		f.Add(uint8(3*i), attributes, []byte("\x01\x00\x00\x00\x00\x00\x00\x00sixteen."))
	}
	f.Fuzz(func(t *testing.T, which uint8, text string, data []byte) {
		stored := types[int(which)%len(types)]
		attributes, err := parseAttributes(text)
		if err != nil || len(data) < stored.Size {
			return
		}
		c, _ := Decoding(stored, attributes)
		count := len(data) / stored.Size
		all, last := make([]byte, c.To.Size*count), make([]byte, c.To.Size)
		if c.Apply == nil || c.Apply(all, data[:count*stored.Size]) != nil {
			return
		}
		if err := c.Apply(last, data[(count-1)*stored.Size:][:stored.Size]); err != nil || !bytes.HasSuffix(all, last) {
			t.Fatalf("the last value differs when it is decoded alone; error %v", err)
		}
	})
}
