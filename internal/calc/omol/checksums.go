package omol

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/calc/omol/manifest"
	"github.com/shardfs/shardfs/internal/format/checksum"
	"github.com/shardfs/shardfs/internal/format/zarr"
	"github.com/shardfs/shardfs/internal/source"
)

// A shard that `shardfs pack` wrote lists checksums of all its files. This file
// checks every read of such a shard below the Zarr layer, so that no decoder sees
// damaged bytes.

// packMark is the part of a [manifest.Mark] that all shards of a store share.
type packMark struct {
	Format int `json:"format"`
}

func (l *layout) hasChecksums() bool { return l.schema.Pack != nil }

// readChecksums reads the list of checksums of the shard at dir, using open to open
// it. It also returns an estimate of the list's size in memory.
func readChecksums(dir source.Path, open func(key string) (*source.File, error)) (checksum.List, int, error) {
	file := dir.Join(manifest.ChecksumsName)
	opened, err := open(manifest.ChecksumsName)
	if errors.Is(err, fs.ErrNotExist) { // not wrapped, or it would look like an absent array
		return nil, 0, fmt.Errorf("%s: is missing, so the packed shard cannot be checked", file)
	}
	if err != nil {
		return nil, 0, err
	}
	defer opened.CloseIdle()
	stored, err := opened.ReadAll(manifest.MaxSize)
	if err != nil {
		return nil, 0, err
	}
	list, err := checksum.ParseList(stored)
	if err != nil {
		file.Forget()
		return nil, 0, fmt.Errorf("%s: %w", file, err)
	}
	return list, 2 * len(stored), nil
}

func (s *shard) checksums() (checksum.List, error) {
	return cache.Value(s.Cache(), cache.Key{Owner: s.owner, Part: checksumsPart}, func() (checksum.List, int, error) {
		return readChecksums(s.dir, func(key string) (*source.File, error) { return s.openKey(key, false) })
	})
}

func tableOf(list checksum.List, dir source.Path, key string) (*checksum.Table, error) {
	if list[key] == nil {
		return nil, fmt.Errorf("%s: %w: the shard was packed without this file", dir.Join(key), checksum.ErrMismatch)
	}
	return list[key], nil
}

// checkAttributes checks the text of a packed shard's attributes.
func checkAttributes(list checksum.List, dir source.Path, text []byte) error {
	table, err := tableOf(list, dir, metadataName)
	if err != nil {
		return err
	}
	r, err := table.Reader(bytes.NewReader(text), int64(len(text)), dir.Join(metadataName).String())
	if err != nil {
		return err
	}
	if err = r.Verify(); err != nil {
		dir.Join(metadataName).Forget()
	}
	return err
}

// readAttributes returns the text of the shard's zarr.json. In a packed shard it
// verifies the checksum.
func (s *shard) readAttributes() ([]byte, error) {
	text, _, err := s.dir.Join(metadataName).ReadFile(maxAttributesSize)
	s.noteOpen(false)
	if err != nil || !s.layout.hasChecksums() {
		return text, err
	}
	list, err := s.checksums()
	if err != nil {
		return nil, err
	}
	return text, checkAttributes(list, s.dir, text)
}

// A checkedFile is a file of a packed shard, as a [zarr.Object].
type checkedFile struct {
	*checksum.Reader
	file *source.File
}

func (f checkedFile) Size() int64        { return f.file.Size() }
func (f checkedFile) Name() string       { return f.file.Name() }
func (f checkedFile) ModTime() time.Time { return f.file.ModTime() }

func (f checkedFile) Inputs() source.Inputs { return f.file.Inputs() }

func (f checkedFile) Announce(offset, length int64) { f.file.Announce(offset, length) }

func (s *shard) openChecked(key string) (checkedFile, error) {
	list, err := s.checksums()
	if err != nil {
		return checkedFile{}, err
	}
	table, err := tableOf(list, s.dir, key)
	if err != nil {
		return checkedFile{}, err
	}
	file, err := s.openKey(key, false)
	if errors.Is(err, fs.ErrNotExist) { // pack writes even a chunk of zeros
		return checkedFile{}, s.lost(key)
	}
	if err != nil {
		return checkedFile{}, err
	}
	reader, err := table.Reader(file, file.Size(), file.Name())
	return checkedFile{reader, file}, err
}

// checkedObjects is the [zarr.Objects] of a packed shard. It verifies every read.
type checkedObjects struct{ shard *shard }

func (objects checkedObjects) Open(key string) (zarr.Object, error) {
	file, err := objects.shard.openChecked(key)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// arrayObjects returns the [zarr.Objects] through which one of the shard's arrays is
// read.
func (s *shard) arrayObjects(a *arraySpec) zarr.Objects {
	if s.layout.hasChecksums() {
		return checkedObjects{s}
	}
	return zarr.ObjectsOf(func(key string) (*source.File, error) { return s.openFile(a, key) })
}

// VerifyFiles reads every byte of a packed shard, and returns an error for each file
// that does not match its checksums. It skips arrays that were not downloaded, and
// does nothing for a shard that was not packed.
func (s *shard) VerifyFiles(bar *progress.Bar) (faults []error) {
	if !s.layout.hasChecksums() {
		return nil
	}
	list, err := s.checksums()
	if err != nil {
		return []error{err}
	}
	skipped := make(map[string]bool)
	for _, a := range s.layout.arrays {
		skipped[a.name] = s.lacks(a)
	}
	for _, key := range list.Paths() {
		if array, _, _ := strings.Cut(key, "/"); skipped[array] {
			continue
		}
		f, err := s.openChecked(key)
		if err == nil {
			err = f.VerifyShown(bar)
			f.file.CloseIdle()
		}
		if err != nil {
			faults = append(faults, err)
		}
	}
	return faults
}
