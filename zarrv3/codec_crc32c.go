package zarrv3

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/shardfs/shardfs/internal/codec"
)

func init() { registry["crc32c"] = addCRC32C }

func addCRC32C(b *builder, config fields) error {
	var location string // only numcodecs offers the start
	if err := config.optional("location", &location); err != nil {
		return err
	}
	decode := func(dst, src []byte) (int, error) {
		if len(src) < crc32.Size {
			return 0, errors.New("is too short for its CRC-32C")
		}
		data, stored := src[:len(src)-crc32.Size], src[len(src)-crc32.Size:]
		if location == "start" {
			data, stored = src[crc32.Size:], src[:crc32.Size]
		}
		if got, want := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)), binary.LittleEndian.Uint32(stored); got != want {
			return 0, fmt.Errorf("checksum mismatch: the CRC-32C is %08x where %08x is stored", got, want)
		}
		if len(data) > len(dst) {
			return 0, codec.ErrTooLong
		}
		return copy(dst, data), nil
	}
	return b.addBytes(stage{decode: decode, measure: length}, size{b.size.bytes + crc32.Size, b.size.exact})
}
