package zarr

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/shardfs/shardfs/internal/base/simd"
)

func init() { registry["shuffle"] = addShuffle }

// addShuffle adds the shuffle codec. It accepts an element size in quotes, as netCDF
// wrote it before version 4.10.
func addShuffle(b *builder, config fields) error {
	width := b.dtype.Size
	if text, _ := unquote(config["elementsize"]); config["elementsize"] != nil && !assign(&width, json.Number(text)) {
		return fmt.Errorf(`"elementsize" cannot be %s`, excerpt(config["elementsize"]))
	}
	if width <= 1 {
		return nil
	}
	decode := sameSize(func(dst, src []byte) { simd.Unshuffle(dst, src, min(width, len(src)+1)) })
	return b.addBytes(stage{decode: decode, declaredSize: length}, b.size)
}

// netCDFStart is how netCDF begins a .zarray. zarr-python indents it, and orders its keys otherwise.
const netCDFStart = `{"zarr_format": 2, "shape": [`

// resolveZeroShuffle decides what an elementsize of 0 means in a .zarray. To netCDF it
// is the size of the type, and to numcodecs no shuffle at all. A document in netCDF's
// style gets netCDF's meaning. Any other is refused, since it may still be from netCDF:
// zarr-python rewrites the document when an attribute changes.
func (m *metadata) resolveZeroShuffle(document []byte) error {
	for _, codec := range m.codecs {
		switch size, quoted := unquote(codec.config["elementsize"]); {
		case codec.name != "shuffle" || size != "0" || m.dtype.Size == 1:
		case quoted || bytes.HasPrefix(document, []byte(netCDFStart)):
			delete(codec.config, "elementsize")
		default:
			return fmt.Errorf(`a shuffle with an "elementsize" of 0 has two meanings (make it %d if netCDF wrote the chunks, or 1 if zarr-python did), and so is %w`,
				m.dtype.Size, errUnsupported)
		}
	}
	return nil
}
