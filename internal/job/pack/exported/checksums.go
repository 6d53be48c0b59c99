package exported

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"hash/crc32"
	"hash/maphash"
	"io"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/job/sumlist"
	"github.com/shardfs/shardfs/internal/source"
)

// This file keeps damage to an export from getting the checksums of a store.

// listedSums are those of `export --checksums`. An export has millions of files,
// so they hold only 64 bits of each sum, under a hash of its file's path.
type listedSums map[uint64]uint64

var pathSeed = maphash.MakeSeed()

func keyOf(file source.Path) uint64 { return maphash.String(pathSeed, file.String()) }

// readListedSums reads all the lists at the top of an export.
func readListedSums(root source.Path) (listedSums, error) {
	entries, err := root.List()
	sums := make(listedSums)
	for i := 0; i < len(entries) && err == nil; i++ {
		if _, isList := sumlist.PartOf(entries[i].Name); isList {
			err = sums.read(root, entries[i].Name)
		}
	}
	return sums, err
}

func (sums listedSums) read(root source.Path, name string) error {
	list, err := root.Join(name).Open()
	if err != nil {
		return err
	}
	defer list.CloseIdle()
	for entry, err := range sumlist.Parse(io.NewSectionReader(list, 0, list.Size()), list.Name()) {
		if err != nil {
			return err
		}
		sums[keyOf(root.Join(entry.Path))] = binary.BigEndian.Uint64(entry.Sum[:])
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
