package cache

import (
	"math/bits"
	"time"
)

// NoteAnswer records how long the source took over one operation, which read so
// many bytes.
func (c *Cache) NoteAnswer(took time.Duration, bytes int) {
	// The page cache answers in microseconds, and copies a byte in well under a nanosecond.
	const patience = 500 * time.Microsecond
	history := c.lateAnswers.Load() << 1
	if took > patience+time.Duration(bytes)*time.Nanosecond {
		history |= 1
	}
	c.lateAnswers.Store(history) // one that is lost to a race does not matter
}

// SourceIsSlow reports whether the source is on a server, or half of its last
// eight answers were late. Work on it then mostly waits, and gains from being
// started all at once. On a fast source that would only take cores from the reader.
func (c *Cache) SourceIsSlow() bool {
	return c.remote || bits.OnesCount8(uint8(c.lateAnswers.Load())) >= 4
}
