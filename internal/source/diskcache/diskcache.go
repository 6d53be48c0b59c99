// Package diskcache keeps fetched bytes in a folder, up to a limit.
//
// Any number of one user's processes may share the folder. It has 16 buckets,
// each with a sixteenth of the limit, and a bucket has one file for each entry.
// A writer locks the bucket's tally of used bytes, and lists the bucket only
// when that is full. So the limit holds at every moment, and starting costs the
// same however large the cache is.
//
// An entry ends with a checksum of its key and its content. Readers therefore
// need no lock: what is half written, cut off by a kill or damaged is a miss.
package diskcache

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	// formatVersion is in the folder's name, so other formats are never read.
	formatVersion = 1
	checksumSize  = 4
	// touchAfter is how old an entry's time must be before a hit updates it. The times
	// decide the order of eviction, and this saves most hits a write.
	touchAfter = time.Minute
)

// A Key names an entry, whose content must never change. It is a hash, so the cache does
// not reveal the URLs that it was made from.
type Key [sha256.Size]byte

// KeyOf returns the key that some strings and numbers stand for.
func KeyOf(parts ...any) Key { return sha256.Sum256(fmt.Appendf(nil, "%#v", parts)) }

// A Cache is safe for concurrent use. It never fails: what it cannot read is a
// miss, and what it cannot write is dropped. The nil Cache keeps nothing.
type Cache struct {
	dir     string
	log     *slog.Logger
	buckets [16]bucket
	warning sync.Once
}

// Open returns the user's cache below parent. It returns nil if the limit is 0. It also
// returns nil, with a warning, if it cannot make a private folder there.
func Open(parent string, limit int64, log *slog.Logger) *Cache {
	if limit == 0 {
		return nil
	}
	c := &Cache{dir: filepath.Join(parent, fmt.Sprintf("fetched-v%d-%d", formatVersion, os.Geteuid())), log: log}
	if parent == "" {
		c.warn(errors.New("there is no cache folder"))
		return nil
	}
	if err := makePrivate(c.dir); err != nil {
		c.warn(err)
		return nil
	}
	for i := range c.buckets {
		c.buckets[i].dir, c.buckets[i].limit = filepath.Join(c.dir, fmt.Sprintf("%x", i)), limit/int64(len(c.buckets))
	}
	return c
}

// makePrivate creates dir with access for this user alone. It refuses a folder that
// belongs to another user, who could read gated data in it or plant wrong data.
func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Lstat(dir)
	switch {
	case err != nil:
		return err
	case !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		return fmt.Errorf("%s is a link, or belongs to another user", dir)
	case info.Mode().Perm()&0o077 != 0:
		return os.Chmod(dir, 0o700)
	}
	return nil
}

func (c *Cache) warn(err error) {
	c.warning.Do(func() {
		c.log.Warn("cannot write to the disk cache, so data may be fetched again; set SHARDFS_CACHE_DIR to a writable folder", "err", err)
	})
}

func (c *Cache) locate(key Key) (*bucket, string) {
	b := &c.buckets[int(key[0])%len(c.buckets)]
	return b, filepath.Join(b.dir, hex.EncodeToString(key[1:]))
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key Key, data []byte) uint32 {
	return crc32.Update(crc32.Checksum(key[:], castagnoli), castagnoli, data)
}

// Get returns the entry for key, if there is an intact one of at most limit bytes. It
// uses the memory of buf if that is large enough.
func (c *Cache) Get(key Key, buf []byte, limit int) ([]byte, bool) {
	if c == nil {
		return nil, false
	}
	_, path := c.locate(key)
	file, err := os.Open(path)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() < checksumSize || info.Size()-checksumSize > int64(limit) {
		return nil, false
	}
	size := int(info.Size()) - checksumSize
	if cap(buf) < size {
		buf = make([]byte, size)
	}
	var sum [checksumSize]byte
	data := buf[:size]
	_, err = io.ReadFull(file, data)
	if err == nil {
		_, err = io.ReadFull(file, sum[:])
	}
	if err != nil || binary.LittleEndian.Uint32(sum[:]) != checksum(key, data) {
		return nil, false
	}
	if now := time.Now(); now.Sub(info.ModTime()) > touchAfter {
		_ = os.Chtimes(path, now, now) // on failure the entry is just evicted sooner
	}
	return data, true
}

// Put stores data under key, and evicts the entries that were used least recently.
func (c *Cache) Put(key Key, data []byte) {
	if c == nil {
		return
	}
	b, path := c.locate(key)
	put := func() error {
		return b.add(cost(int64(len(data))+checksumSize), func() error { return writeEntry(path, data, checksum(key, data)) })
	}
	err := put()
	if errors.Is(err, fs.ErrNotExist) { // the bucket is new, or the user has deleted the cache
		err = errors.Join(makePrivate(c.dir), os.MkdirAll(b.dir, 0o700))
		if err == nil {
			err = put()
		}
	}
	if err != nil {
		c.warn(err)
	}
}

// Remove drops the entry for key. Its cost stays in the tally until the bucket is
// next counted.
func (c *Cache) Remove(key Key) {
	if c == nil {
		return
	}
	_, path := c.locate(key)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.warn(err)
	}
}

// writeEntry writes an entry in place and does not sync it, since the checksum catches a
// partial write. It truncates last, so that rewriting an entry with the same bytes does
// not disturb concurrent readers.
func writeEntry(path string, data []byte, sum uint32) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err == nil {
		_, err = file.Write(binary.LittleEndian.AppendUint32(nil, sum))
	}
	if err == nil {
		err = file.Truncate(int64(len(data)) + checksumSize)
	}
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path) // frees the space, in case the disk is full
	}
	return err
}
