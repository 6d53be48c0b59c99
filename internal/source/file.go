package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
	"time"
)

// A File is one version of a source file: a read gives that version's bytes or
// an error. It needs no closing, and is safe for concurrent use.
type File struct {
	path   Path
	info   Info
	object Object
	whole  atomic.Pointer[[]byte] // the whole file, if Open read it to check for an LFS pointer
	tail   atomic.Pointer[Range]  // the last bytes, from FetchTail until DropTail
}

// Git LFS leaves a pointer in place of a file that it has not fetched. By its
// specification, a pointer starts with this line and has under 1,024 bytes. The
// object id and the size that must follow make it at least 126 bytes long.
const (
	pointerStart   = "version https://git-lfs.github.com/spec/v1"
	minPointerSize = 126
	maxPointerSize = 1023
)

// Open opens the file at p. If the file has the size of a Git LFS pointer, Open reads it
// at once, so that no format can mistake a pointer for data. It keeps the content, to
// save a second read.
func (p Path) Open() (*File, error) {
	pending, err := p.BeginOpen()
	if err != nil {
		return nil, err
	}
	return pending.FetchTail(0)
}

// A PendingFile is open, so its version is fixed, but nothing of it has been read.
type PendingFile struct{ file *File }

// BeginOpen is the first half of [Path.Open]: it opens the file, in one operation on the
// storage. Call [PendingFile.FetchTail] to finish.
func (p Path) BeginOpen() (*PendingFile, error) {
	f := &File{path: p}
	err := p.do("open", Counts{Opens: 1}, func(ctx context.Context) (err error) {
		f.object, err = p.source.backend.Open(ctx, p.name)
		return err
	})
	if err != nil {
		return nil, err
	}
	f.info = f.object.Info()
	return &PendingFile{f}, nil
}

// Size returns the file's length in bytes.
func (p *PendingFile) Size() int64 { return p.file.Size() }

// FetchTail is the second half of [Path.Open], and must be called only once. It also
// reads the last length bytes of the file, and serves them from memory until
// [File.DropTail].
func (p *PendingFile) FetchTail(length int64) (*File, error) {
	f := p.file
	if f.info.Size >= minPointerSize && f.info.Size <= maxPointerSize {
		defer f.CloseIdle()
		whole, err := f.ReadAll(maxPointerSize)
		if err != nil {
			return nil, err
		}
		f.whole.Store(&whole)
		if bytes.HasPrefix(whole, []byte(pointerStart)) {
			return nil, fmt.Errorf("%s: is a Git LFS pointer, so %w; run `git lfs pull`", f.path, ErrNotFetched)
		}
		return f, nil
	}
	length = min(length, f.info.Size)
	if length > 0 {
		tail := Range{Offset: f.info.Size - length, Data: make([]byte, length)}
		if err := f.ReadRanges([]Range{tail}); err != nil {
			return nil, err
		}
		f.tail.Store(&tail)
	}
	return f, nil
}

// DropTail frees what [PendingFile.FetchTail] has read.
func (f *File) DropTail() { f.tail.Store(nil) }

// OpenAt opens the file at a name below p.
func (p Path) OpenAt(name string) (*File, error) { return p.Join(name).Open() }

// ReadFile returns the content of the file at p, unless it is longer than limit.
func (p Path) ReadFile(limit int64) ([]byte, Info, error) {
	f, err := p.Open()
	if err != nil {
		return nil, Info{}, err
	}
	defer f.CloseIdle()
	data, err := f.ReadAll(limit)
	return data, f.info, err
}

// Name returns the file's location.
func (f *File) Name() string { return f.path.String() }

// Info describes the version that f reads.
func (f *File) Info() Info { return f.info }

// Size returns the file's length in bytes.
func (f *File) Size() int64 { return f.info.Size }

// Inputs returns the inputs of something that is made from this file alone.
func (f *File) Inputs() Inputs { return f.info.Inputs() }

// ModTime returns the time of the last write.
func (f *File) ModTime() time.Time { return f.info.ModTime }

// CloseIdle frees the file's descriptor early. Call it for a file that is
// unlikely to be read again.
func (f *File) CloseIdle() { f.object.CloseIdle() }

// Announce says that a range will be read soon. Remote storage starts to fetch it.
func (f *File) Announce(offset, length int64) {
	if announcer, ok := f.object.(Announcer); ok && f.whole.Load() == nil {
		announcer.Announce(f.path.source.ctx, offset, length)
	}
}

// Announce calls r's Announce method, if it has one. See [File.Announce].
func Announce(r io.ReaderAt, offset, length int64) {
	if announcer, ok := r.(interface{ Announce(offset, length int64) }); ok {
		announcer.Announce(offset, length)
	}
}

// Forget says that the bytes of a range have failed a checksum, or could not be
// decoded. If they came from a server, the next read fetches them again.
func (f *File) Forget(offset, length int64) {
	if forgetter, ok := f.object.(Forgetter); ok {
		forgetter.Forget(offset, length)
		f.whole.Store(nil)
		f.DropTail()
	}
}

// Forget calls r's Forget method, if it has one. See [File.Forget].
func Forget(r io.ReaderAt, offset, length int64) {
	if forgetter, ok := r.(Forgetter); ok {
		forgetter.Forget(offset, length)
	}
}

// Forget calls [File.Forget] for the whole file at p. It is for callers of
// [Path.ReadFile], who have no File.
func (p Path) Forget() {
	if !p.IsRemote() {
		return
	}
	if pending, err := p.BeginOpen(); err == nil {
		pending.file.Forget(0, pending.Size())
	}
}

// ReadAt implements [io.ReaderAt].
func (f *File) ReadAt(dst []byte, off int64) (int, error) {
	n := int(min(int64(len(dst)), max(f.info.Size-off, 0)))
	if err := f.ReadStrided(dst[:n], off, n, 0); err != nil {
		return 0, err
	}
	if n < len(dst) {
		return n, io.EOF
	}
	return n, nil
}

// ReadAll returns the content, unless it is longer than limit.
func (f *File) ReadAll(limit int64) ([]byte, error) {
	if f.info.Size > limit {
		return nil, fmt.Errorf("%s: has %d bytes, %w of %d", f.path, f.info.Size, ErrTooLarge, limit)
	}
	data := make([]byte, f.info.Size)
	_, err := f.ReadAt(data, 0)
	return data, err
}

// maxRanges bounds the slice of ranges that ReadStrided builds for one operation.
const maxRanges = 4096

// ReadStrided fills dst with runs of width bytes that start stride bytes
// apart, the first at off.
func (f *File) ReadStrided(dst []byte, off int64, width int, stride int64) error {
	for len(dst) > 0 {
		ranges := make([]Range, min(len(dst)/width, maxRanges))
		for i := range ranges {
			ranges[i], dst, off = Range{Offset: off, Data: dst[:width]}, dst[width:], off+stride
		}
		if err := f.ReadRanges(ranges); err != nil {
			return err
		}
	}
	return nil
}

// ReadRanges fills ranges of the file, in one operation.
func (f *File) ReadRanges(ranges []Range) error {
	total := 0
	for _, r := range ranges {
		if r.Offset < 0 || r.Offset > f.info.Size-int64(len(r.Data)) {
			return fmt.Errorf("%s: %d bytes at %d lie outside its %d bytes: %w", f.path, len(r.Data), r.Offset, f.info.Size, fs.ErrInvalid)
		}
		total += len(r.Data)
	}
	if whole := f.whole.Load(); whole != nil {
		for _, r := range ranges {
			copy(r.Data, (*whole)[r.Offset:])
		}
		return nil
	}
	if tail := f.tail.Load(); tail != nil && len(ranges) == 1 && ranges[0].Offset >= tail.Offset {
		copy(ranges[0].Data, tail.Data[ranges[0].Offset-tail.Offset:])
		return nil
	}
	err := f.path.transfer("read", Counts{Reads: int64(len(ranges))}, total, func(ctx context.Context) error {
		n, err := f.object.Read(ctx, ranges)
		if err == nil && n < total || err == io.EOF { //nolint:errorlint // a bare EOF would look like the normal end of the file
			return fmt.Errorf("the storage gave only %d of %d bytes", n, total)
		}
		return err
	})
	if errors.Is(err, ErrUnreadable) { // as when an entry of a zip file fails its CRC-32
		f.Forget(0, f.Size())
	}
	return err
}
