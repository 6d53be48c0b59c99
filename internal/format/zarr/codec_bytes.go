package zarr

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/shardfs/shardfs/npy"
)

func init() { registry["bytes"] = addBytesCodec }

func addBytesCodec(b *builder, config fields) error {
	endian := "little"
	switch err := cmp.Or(config.optional("endian", &endian), b.serialise()); {
	case err != nil:
		return err
	case isVariable(b.dtype):
		return fmt.Errorf("variable-length text is %w in it", errUnsupported)
	case endian != "little" && endian != "big":
		return errors.New(`endian is neither "little" nor "big"`)
	}
	dtype := b.dtype
	if endian == "big" && dtype.Size > 1 && dtype.Kind != npy.Bytes {
		b.add(stage{role: roleByteSwap, decode: sameSize(func(dst, src []byte) {
			copy(dst, src)
			dtype.Swap(dst)
		})}, b.size)
	}
	return nil
}
