package remote

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// A Digest is a hash of a file in hexadecimal, of one of the two kinds that a Git
// repository has: Git's own SHA-1, or the SHA-256 that Git LFS takes.
type Digest string

// rejects reports whether data does not match the digest. A digest of neither length,
// such as the empty one, rejects nothing.
func (d Digest) rejects(data []byte) bool {
	switch len(d) {
	case hex.EncodedLen(sha1.Size):
		return string(d) != fmt.Sprintf("%x", sha1.Sum(append(fmt.Appendf(nil, "blob %d\x00", len(data)), data...)))
	case hex.EncodedLen(sha256.Size):
		return string(d) != fmt.Sprintf("%x", sha256.Sum256(data))
	}
	return false
}
