package grid

import "github.com/shardfs/shardfs/internal/source"

// locateAgain returns a Locator for a source on a server, which tries once more
// after damage. The format has by then had the source forget the bytes, which may
// be from a bad answer that was fetched ahead, or by an earlier run.
func locateAgain(locate Locator) Locator {
	isDamage := func(err error) bool { return err != nil && !source.IsTemporary(err) }
	return func(position []int64) (Chunk, error) {
		c, err := locate(position)
		if isDamage(err) {
			c, err = locate(position)
		}
		if decode := c.Decode; decode != nil {
			c.Decode = func(dst []byte, offset int64) error {
				if err := decode(dst, offset); !isDamage(err) {
					return err
				}
				return decode(dst, offset)
			}
		}
		return c, err
	}
}
