package zarrv3

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/shardfs/shardfs/internal/base/simd"
)

func init() { registry["shuffle"] = addShuffle }

// netCDF puts the size of an element in quotes, and writes 0 for that of the array's type.
func addShuffle(b *builder, config fields) error {
	var width int
	if text, _ := unquote(config["elementsize"]); config["elementsize"] != nil && !assign(&width, json.Number(text)) {
		return fmt.Errorf(`"elementsize" cannot be %s`, spell(config["elementsize"]))
	}
	if width = cmp.Or(width, b.dtype.Size); width <= 1 {
		return nil
	}
	decode := sameSize(func(dst, src []byte) { simd.Unshuffle(dst, src, min(width, len(src)+1)) })
	return b.addBytes(stage{decode: decode, measure: length}, b.size)
}
