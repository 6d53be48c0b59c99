package grid

import "github.com/shardfs/shardfs/internal/source"

// withRetries wraps the Locator of a source on a server, so that locating and decoding
// are tried again after damage. The bytes may be from a corrupt response that was
// fetched ahead or by an earlier run. The format has dropped them from the caches by
// then, so the retry fetches them again.
func withRetries(locate Locator) Locator {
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

// untilDamageRepeats calls try until it succeeds, fails temporarily, or gives the same
// error twice in a row. Each try may get one step further, such as from the index of a
// chunk pack to a chunk's header.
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
