package calc

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/format/checksum"
)

// An IndexFile saves a format's index of some calculations between runs. It is only
// a cache: if it is missing, damaged or out of date, the source is read again.
type IndexFile struct {
	store *Store
	path  string // empty if nothing is saved
}

// indexFileSlots is a semaphore that limits how many index files are open, since
// hundreds of datasets may be indexed at once.
var indexFileSlots = make(chan struct{}, 4)

// IndexFile returns the file for the calculations at a location.
func (s *Store) IndexFile(location string) IndexFile {
	if s.IndexDir == "" {
		return IndexFile{}
	}
	digest := sha256.Sum256([]byte(location))
	return IndexFile{s, filepath.Join(s.IndexDir, fmt.Sprintf("%x.index", digest[:16]))}
}

// Load calls read with the file's content. It does nothing if the file cannot be
// opened.
func (f IndexFile) Load(read func(io.Reader)) {
	if f.path == "" {
		return
	}
	indexFileSlots <- struct{}{}
	defer func() { <-indexFileSlots }()
	if file, err := os.Open(f.path); err == nil {
		defer file.Close()
		read(file)
	}
}

// Save replaces the file, or warns that it cannot. Any number of processes may do so at once.
func (f IndexFile) Save(write func(io.Writer) error) {
	if f.path == "" {
		return
	}
	indexFileSlots <- struct{}{}
	defer func() { <-indexFileSlots }()
	err := os.MkdirAll(filepath.Dir(f.path), 0o700)
	if err == nil {
		err = atomicfile.Write(f.path, atomicfile.Options{Mode: 0o600}, write)
	}
	if err != nil && f.store.saveErr.CompareAndSwap(nil, &err) {
		f.store.Log.Warn("cannot save the index; set SHARDFS_CACHE_DIR to a writable folder", "err", err)
	}
}

// SaveValue writes a magic string, the value as a gob, and the CRC-32C of the gob. A
// caller must change its magic string whenever the value's type or meaning changes.

// LoadValue fills value from a file that [IndexFile.SaveValue] has written, and reports
// whether all of the file was sound.
func (f IndexFile) LoadValue(magic string, value any) (isSound bool) {
	f.Load(func(r io.Reader) {
		stored, err := io.ReadAll(r)
		body, hasMagic := bytes.CutPrefix(stored, []byte(magic))
		end := len(body) - 4
		isSound = err == nil && hasMagic && end >= 0 && checksum.Sum(body[:end]) == binary.LittleEndian.Uint32(body[end:]) &&
			gob.NewDecoder(bytes.NewReader(body[:end])).Decode(value) == nil
	})
	return isSound
}

// SaveValue is like Save, but writes a value in gob encoding.
func (f IndexFile) SaveValue(magic string, value any) {
	f.Save(func(w io.Writer) error {
		var body bytes.Buffer
		if err := gob.NewEncoder(&body).Encode(value); err != nil {
			return err
		}
		_, err := w.Write(binary.LittleEndian.AppendUint32(append([]byte(magic), body.Bytes()...), checksum.Sum(body.Bytes())))
		return err
	})
}
