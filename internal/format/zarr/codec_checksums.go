package zarr

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/adler32"
	"hash/crc32"

	"github.com/shardfs/shardfs/internal/codec"
)

// A checksum is four little-endian bytes beside the data.
type checksum struct {
	name     string
	location string // "start" or "end"; the configuration may override it
	of       func(data []byte) uint32
}

const checksumSize = 4

func init() {
	registry["crc32c"] = checksum{"CRC-32C", "end", func(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }}.add
	registry["crc32"] = checksum{"CRC-32", "start", crc32.ChecksumIEEE}.add
	registry["adler32"] = checksum{"Adler-32", "start", adler32.Checksum}.add
	registry["fletcher32"] = checksum{"Fletcher-32", "end", codec.Fletcher32}.add
	registry["jenkins_lookup3"] = addLookup3
}

func addLookup3(b *builder, config fields) error {
	var seed int64
	if config["prefix"] != nil {
		return fmt.Errorf("a prefix is %w", errUnsupported)
	}
	return cmp.Or(config.optional("initval", &seed),
		checksum{"lookup3 hash", "end", func(data []byte) uint32 { return codec.Lookup3(data, uint32(seed)) }}.add(b, config))
}

func (c checksum) add(b *builder, config fields) error {
	if err := config.optional("location", &c.location); err != nil {
		return err
	}
	if c.location != "start" && c.location != "end" {
		return errors.New(`location is neither "start" nor "end"`)
	}
	return b.addBytes(stage{decode: c.verify, declaredSize: length}, size{b.size.bytes + checksumSize, b.size.exact})
}

func (c checksum) verify(dst, src []byte) (int, error) {
	if len(src) < checksumSize {
		return 0, fmt.Errorf("is too short for its %s", c.name)
	}
	data, stored := src[:len(src)-checksumSize], src[len(src)-checksumSize:]
	if c.location == "start" {
		data, stored = src[checksumSize:], src[:checksumSize]
	}
	if got, want := c.of(data), binary.LittleEndian.Uint32(stored); got != want {
		return 0, fmt.Errorf("checksum mismatch: the %s is %08x where %08x is stored", c.name, got, want)
	}
	if len(data) > len(dst) {
		return 0, codec.ErrTooLong
	}
	return copy(dst, data), nil
}
