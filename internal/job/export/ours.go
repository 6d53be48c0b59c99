package export

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/format/record"
	"github.com/shardfs/shardfs/internal/format/sumlist"
)

// isOurs reports whether export wrote a file, and nobody has changed it since. If the
// record does not know the path, the file can only be a legacy one, and must have the time
// legacyTime, from [output.legacyTime].
func (e *exporter) isOurs(at string, onDisk fs.FileInfo, legacyTime time.Time) (bool, error) {
	known, err := e.known.about(at)
	switch {
	case err != nil || e.isProtected(onDisk):
		return false, err
	case len(known) == 0:
		modified := onDisk.ModTime() // in whole seconds on some filesystems
		if !modified.Equal(legacyTime) && !modified.Equal(legacyTime.Truncate(time.Second)) {
			return false, nil
		}
		return e.isLegacyFile(at, onDisk)
	}
	for _, f := range known {
		if f.describes(onDisk) {
			return true, nil
		}
		if f.untouchedUntil == 0 && f.isOf(onDisk) {
			if isTorn, err := hasLostPages(e.pathOf(at), onDisk.Size(), f.Size); isTorn || err != nil {
				return isTorn, err
			}
		}
	}
	return hasContentOf(e.pathOf(at), onDisk, known)
}

// hasLostPages reports whether a file looks damaged by a power failure, rather than
// edited. Pages that did not reach the disk are either cut off or filled with zeros.
// written is the size that the file should have.
func hasLostPages(path string, size, written int64) (bool, error) {
	const pageSize = 4096
	if size != written {
		return size < written && size%pageSize == 0, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	for page := make([]byte, pageSize); size > 0; size -= pageSize {
		n, err := io.ReadFull(file, page[:min(size, pageSize)])
		if err != nil || bytes.Count(page[:n], []byte{0}) == n {
			return err == nil, err
		}
	}
	return false, nil
}

// isLegacyFile decides isOurs for an unlogged file that has the time of its sources, but
// not the content that they give now. The time alone proves little, since an editor can
// preserve it. So the file must be one that another release or other flags could have
// written differently: a computed file or an unedited .npz. If a checksum list has the
// file, its sum must match too.
func (e *exporter) isLegacyFile(at string, onDisk fs.FileInfo) (bool, error) {
	name := path.Base(at)
	isComputed := slices.Contains([]string{".xyz", ".extxyz", ".molden"}, path.Ext(name)) || name == calc.Overlap || strings.HasPrefix(name, "density_")
	if !isComputed && (path.Ext(name) != ".npz" || !isUneditedNPZ(e.pathOf(at), onDisk.ModTime())) {
		return false, nil
	}
	sums, err := e.listedSums()
	listed, isListed := sums[record.Key(at)]
	if !isListed || err != nil {
		return err == nil, err
	}
	sum, _, err := sumlist.OfFile(e.pathOf(at))
	return sum == listed, err
}

// readListedSums returns the sums on the lists in To, by [record.Key].
func (e *exporter) readListedSums() (map[uint64]sumlist.Sum, error) {
	sums := make(map[uint64]sumlist.Sum)
	parts, err := sumlist.Find(e.To)
	for _, part := range parts {
		for entry, err := range sumlist.Read(e.pathOf(sumlist.Name(part))) {
			if err == nil {
				sums[record.Key(entry.Path)] = entry.Sum
			} else if !errors.Is(err, sumlist.ErrMalformed) {
				return nil, err
			}
		}
	}
	return sums, err
}

func (e *exporter) isProtected(onDisk fs.FileInfo) bool {
	return slices.ContainsFunc(e.protected, func(protected fs.FileInfo) bool { return os.SameFile(protected, onDisk) })
}

// legacyTime returns the time that a legacy export would have given the file, which is
// that of its sources. It returns zero if the file cannot be accepted as a legacy one.
// That includes files of any set but a calculation, since there is no telling which files
// of such a set are leftovers.
func (p output) legacyTime(onDisk fs.FileInfo) time.Time {
	if p.set.id != 0 && !p.set.isCalculation || p.size != onDisk.Size() && path.Ext(onDisk.Name()) != ".npz" {
		return time.Time{}
	}
	return p.inputs.SourceTime()
}

// hasContentOf reports whether a file has the size and the CRC of any of the facts.
func hasContentOf(path string, onDisk fs.FileInfo, known facts) (bool, error) {
	known = slices.DeleteFunc(slices.Clone(known), func(f fact) bool { return f.Size != onDisk.Size() })
	if len(known) == 0 || !onDisk.Mode().IsRegular() {
		return false, nil
	}
	crc, err := crcOf(path)
	return err == nil && slices.ContainsFunc(known, func(f fact) bool { return f.CRC == crc }), err
}

func crcOf(path string) (uint32, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	crc := crc32.New(castagnoli)
	_, err = io.Copy(crc, file)
	return crc.Sum32(), err
}

func (e *exporter) inTheWay(at string) error {
	return fileError{fmt.Errorf("%s is in the way: the record does not show that export wrote it as it is now, or this command reads it. Move or remove it", e.pathOf(at))}
}
