package grid

import "github.com/shardfs/shardfs/internal/source"

// locateAgain returns a Locator for a source on a server, which tries again after
// damage. The format has by then had the source forget the bytes, which may be
// from a bad answer that was fetched ahead, or by an earlier run.
func locateAgain(locate Locator) Locator {
	return func(position []int64) (c Chunk, err error) {
		err = untilDamageRepeats(func() (err error) {
			c, err = locate(position)
			return err
		})
		if decode := c.Decode; decode != nil {
			c.Decode = func(dst []byte, offset int64) error {
				return untilDamageRepeats(func() error { return decode(dst, offset) })
			}
		}
		return c, err
	}
}

// untilDamageRepeats calls try until it finds no damage, or the same twice. Each try
// may get one step further, as from the index of a chunk pack to a chunk's header.
func untilDamageRepeats(try func() error) error {
	const maxTries = 8
	var last string
	for tries := 1; ; tries++ {
		err := try()
		if err == nil || source.IsTemporary(err) || err.Error() == last || tries == maxTries {
			return err
		}
		last = err.Error()
	}
}
