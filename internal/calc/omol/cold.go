package omol

import (
	"path"
	"slices"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc/omol/manifest"
	"github.com/shardfs/shardfs/internal/source"
)

// A shard is cold until its metadata is in the cache. Reading its first matrix needs
// three arrays: the matrix's own, its offsets and the one with nbas. Zarr would open
// their files one after another, but the layout gives their names in advance. So
// they are fetched in two round trips:
//
//  1. All files are opened.
//  2. The small ones are read, and of a large one the index at its end. The
//     marker is checked meanwhile, since it need only come after the opens.
//
// Only the chunks' headers and then their blocks remain to be read. If the matrix's
// array has several data files, they are opened in the second round trip, and the
// index of the needed one is read in a third.
//
// All this is only a prefetch for the ordinary read path. It ignores errors, since
// that path meets them again and reports them.

const (
	// maxWholeFile is the size up to which a data file is read in one piece.
	maxWholeFile = 256 << 10
	// maxEarlyFiles limits the data files that are opened before it is known which one
	// holds the matrix.
	maxEarlyFiles = 16
)

// tailOf returns how much to fetch of the end of a file. An index has 16 bytes
// for each chunk, and a chunk of a large file seldom has under 8 KiB.
func tailOf(size int64) int64 {
	if size <= maxWholeFile {
		return size
	}
	return min(max(size/512, 8<<10), maxWholeFile)
}

// firstFile returns the key that the writer gives to an array's first data file.
func (a *arraySpec) firstFile() string {
	if a.width == oneAxis {
		return a.name + "/c/0"
	}
	return a.name + "/c/0/0"
}

// openKey opens a file of the shard, or takes it from [shard.early] if it was
// prefetched.
func (s *shard) openKey(key string, orbital bool) (*source.File, error) {
	if file, ok := s.early.LoadAndDelete(key); ok {
		return file.(*source.File), nil
	}
	defer s.noteOpen(orbital)
	return s.dir.Join(key).Open()
}

func (s *shard) isCached(part int64) bool {
	return s.Cache().Has(cache.Key{Owner: s.owner, Part: part})
}

// warmMatrix prefetches what a cold shard needs to read the calculation's matrix in
// the field f.
func (c member) warmMatrix(f field) {
	s, nbas := c.shard, c.shard.layout.columns["nbas"]
	if nbas == nil || nbas.array == nil {
		return
	}
	// The empty cache entry makes concurrent readers share one prefetch.
	_, _ = cache.Value(s.Cache(), cache.Key{Owner: s.owner, Part: warmedPart + f.array.part}, func() (struct{}, int, error) {
		e := earlyFetch{shard: s, matrix: f.array}
		e.open([]*arraySpec{f.array, f.array.offsets, nbas.array})
		e.read()
		defer e.finish()
		var rows span
		err := parallel.Do(
			func() (err error) { rows, err = c.span(f); return err },
			func() error { _, err := s.readNumbers(nbas, c.row, 1); return err })
		if err == nil && rows.count > 0 {
			_, _ = rows.files() // opens the data files, which must precede the check of the marker
			_ = parallel.Do(
				func() error { return rows.array.LoadIndex(rows.first) },
				func() error { return s.unlessRewritten(nil) })
		}
		return struct{}{}, 0, nil
	})
}

// An earlyFetch opens and reads the files that one matrix needs, and puts them into
// [shard.early].
type earlyFetch struct {
	shard     *shard
	matrix    *arraySpec
	files     []earlyFile
	dataFiles []string // the keys of the matrix's data files, if it has several
}

type earlyFile struct {
	key     string
	orbital bool
	pending *source.PendingFile // nil if it did not open
	file    *source.File        // nil if it was not read
}

func (e *earlyFetch) open(arrays []*arraySpec) {
	s := e.shard
	for _, a := range arrays {
		if !s.lacks(a) && !s.isCached(a.part) {
			e.files = append(e.files, earlyFile{key: path.Join(a.name, metadataName), orbital: a.orbital}, earlyFile{key: a.firstFile(), orbital: a.orbital})
		}
	}
	if s.layout.hasChecksums() && !s.isCached(checksumsPart) {
		e.files = append(e.files, earlyFile{key: manifest.ChecksumsName})
	}
	tasks := []func() error{e.listDataFiles}
	for i := range e.files {
		tasks = append(tasks, func() error {
			f := &e.files[i]
			f.pending, _ = s.dir.Join(f.key).BeginOpen()
			s.noteOpen(f.orbital)
			return nil
		})
	}
	_ = parallel.Do(tasks...)
}

// listDataFiles sets e.dataFiles if the matrix's array has more than one data file.
func (e *earlyFetch) listDataFiles() error {
	if e.shard.layout.hasChecksums() { // pack writes one file for each array
		return nil
	}
	folder := path.Dir(e.matrix.firstFile())
	entries, _, _ := e.shard.dir.Join(folder).ListSome(maxEarlyFiles + 1)
	entries = slices.DeleteFunc(entries, func(e source.Entry) bool { return source.IsLitter(e.Name) })
	if len(entries) > 1 {
		for _, entry := range entries {
			e.dataFiles = append(e.dataFiles, path.Join(folder, entry.Name))
		}
	}
	return nil
}

func (e *earlyFetch) read() {
	s := e.shard
	var tasks []func() error
	for i := range e.files {
		if f := &e.files[i]; f.pending != nil {
			tasks = append(tasks, func() error { e.readFile(f); return nil })
		}
	}
	switch {
	case e.dataFiles == nil:
		tasks = append(tasks, func() error { _ = s.unlessRewritten(nil); return nil })
	case len(e.dataFiles) <= maxEarlyFiles && s.Cache().Work.IsSlow():
		for _, key := range slices.DeleteFunc(slices.Clone(e.dataFiles), func(key string) bool { return key == e.matrix.firstFile() }) {
			tasks = append(tasks, func() error {
				if file, err := s.openKey(key, e.matrix.orbital); err == nil {
					s.early.Store(key, file)
				}
				return nil
			})
		}
	}
	_ = parallel.Do(tasks...)
}

func (e *earlyFetch) readFile(f *earlyFile) {
	tail := tailOf(f.pending.Size())
	switch {
	case f.key == manifest.ChecksumsName:
		tail = min(f.pending.Size(), manifest.MaxSize)
	case f.key == e.matrix.firstFile() && e.dataFiles != nil:
		tail = 0
	}
	f.file, _ = f.pending.FetchTail(tail)
	if f.file != nil {
		e.shard.early.Store(f.key, f.file)
	}
}

// finish frees the prefetched bytes. Whatever was needed of them is in the cache by
// now.
func (e *earlyFetch) finish() {
	for _, f := range e.files {
		if f.file != nil {
			f.file.DropTail()
		}
	}
}
