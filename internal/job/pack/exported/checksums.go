package exported

import (
	"archive/zip"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"hash/maphash"
	"io"
	"path"
	"strings"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/record"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/job/sumlist"
	"github.com/shardfs/shardfs/internal/source"
)

// This file keeps damage to an export from getting the checksums of a store.

// listedSums are those of `export --checksums`. An export has millions of files,
// so they hold only 64 bits of each sum, under a hash of its file's path.
type listedSums map[uint64]uint64

var pathSeed = maphash.MakeSeed()

func keyOf(file source.Path) uint64 { return maphash.String(pathSeed, file.String()) }

// checkWhole returns why the export may lack calculations of a tier, or nil. It
// also reads the lists of checksums.
func (f *Folder) checkWhole(tier string) error {
	cause := record.CheckAround(f.root, tier)
	if len(f.tiers) == 0 {
		return cause
	}
	entries, err := f.root.List()
	if err != nil {
		return err
	}
	var parts []plan.Part
	hasRecord := false
	for _, entry := range entries {
		if part, isList := sumlist.PartOf(entry.Name); isList {
			parts = append(parts, part)
		}
		hasRecord = hasRecord || entry.Name == record.Folder
	}
	if !hasRecord {
		cause = cmp.Or(cause, errors.Join(sumlist.MissingParts(f.root.String(), parts)...))
	}
	f.sums = make(listedSums)
	return cmp.Or(cause, record.Missing(f.root, func(visit func(string)) error {
		return f.readLists(parts, func(path string) {
			if strings.HasPrefix(path, tier+"/") {
				visit(path)
			}
		})
	}))
}

func (f *Folder) readLists(parts []plan.Part, visit func(path string)) error {
	for _, part := range parts {
		list, err := f.root.Join(sumlist.Name(part)).Open()
		if err != nil {
			return err
		}
		for entry, err := range sumlist.Parse(io.NewSectionReader(list, 0, list.Size()), list.Name()) {
			if err != nil {
				return err
			}
			f.sums[keyOf(f.root.Join(entry.Path))] = binary.BigEndian.Uint64(entry.Sum[:])
			visit(path.Clean(entry.Path))
		}
		list.CloseIdle()
	}
	return nil
}

// check compares a member with the CRC in its archive, or with the sum on a list.
func (f *files) check(o *opened) error {
	if f.at.isNPZ {
		sum := crc32.NewIEEE()
		if err := o.feed(sum); err != nil || sum.Sum32() == o.crc {
			return err
		}
		return fmt.Errorf("%s: %w", o.location, zip.ErrChecksum)
	}
	want, listed := f.sums[keyOf(f.at.path.Join(o.name))]
	if !listed {
		return nil
	}
	sum := sha256.New()
	if err := o.feed(sum); err != nil || binary.BigEndian.Uint64(sum.Sum(nil)) == want {
		return err
	}
	return fmt.Errorf("%s: its SHA-256 is not the one on the export's list; export it again or, if you changed it, remove the list", o.location)
}

var copyBuffers = parallel.Stack[[]byte]{Limit: 2 * parallel.Cores, New: func() []byte { return make([]byte, 256<<10) }}

func (o *opened) feed(sum hash.Hash) error {
	buffer := copyBuffers.Get()
	defer copyBuffers.Put(buffer)
	_, err := io.CopyBuffer(sum, o.content(), buffer)
	return err
}
