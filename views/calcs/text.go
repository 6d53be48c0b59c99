package calcs

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/source"
)

func scalarsJSON(c omol.Calc) ([]byte, source.Inputs, error) {
	values, inputs, err := c.Scalars()
	if err != nil {
		return nil, inputs, err
	}
	var top, mo, flags pyjson.Object
	for i, column := range c.Shard.Layout.Columns {
		if values[i] == nil { // it was not downloaded
			continue
		}
		object, key := &top, column.Name
		if name, ok := strings.CutPrefix(key, omol.OrbitalFlagPrefix); ok {
			object, key = &flags, name
		} else if name, ok := strings.CutPrefix(key, omol.OrbitalPrefix); ok {
			object, key = &mo, name
		}
		*object = append(*object, pyjson.Member{Key: key, Value: values[i]})
	}
	if flags != nil || c.Shard.Layout.HasOrbitals && !c.Shard.IsPartial() {
		mo = append(mo, pyjson.Member{Key: "flags", Value: flags})
	}
	if mo != nil {
		top = append(top, pyjson.Member{Key: "mo", Value: mo})
	}
	return pyjson.Document(top), inputs, nil
}

// geometryXYZ writes the extended XYZ format, whose unit is Å.
func geometryXYZ(c omol.Calc) ([]byte, source.Inputs, error) {
	numbers, coords, inputs, err := c.Positions()
	if err != nil {
		return nil, inputs, err
	}
	text := fmt.Appendf(nil, "%d%s", len(numbers), xyzComment)
	for i, number := range numbers {
		text = appendAtom(text, number, coords[3*i:])
	}
	return text, inputs, nil
}

const xyzComment = "\nProperties=species:S:1:pos:R:3 pbc=\"F F F\"\n"

func appendAtom(text []byte, number int16, at []float64) []byte {
	return fmt.Appendf(text, "%-2s %16s %16s %16s\n", omol.Symbol(number), coordinate(at[0]), coordinate(at[1]), coordinate(at[2]))
}

func coordinate(value float64) string {
	if math.IsNaN(value) {
		return "nan"
	}
	return strconv.FormatFloat(value, 'f', 8, 64)
}
