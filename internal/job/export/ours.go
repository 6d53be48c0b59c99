package export

import (
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"
)

// isOurs reports whether export has written a file, and no one has changed it since.
// Where the record does not know the path, the file counts if it has exactly the
// time unlogged, which may be zero.
func (e *exporter) isOurs(at string, onDisk fs.FileInfo, unlogged time.Time) (bool, error) {
	known, err := e.known.about(at)
	switch {
	case err != nil || e.isSpared(onDisk):
		return false, err
	case len(known) == 0:
		modified := onDisk.ModTime() // in whole seconds on some filesystems
		return modified.Equal(unlogged) || modified.Equal(unlogged.Truncate(time.Second)), nil
	}
	for _, f := range known {
		// What a power failure has left of a file still has its time, unlike an edit.
		const pageSize = 4096
		isLeftOf := onDisk.Size() == f.Size || onDisk.Size() < f.Size && onDisk.Size()%pageSize == 0
		if f.describes(onDisk) || f.untouchedUntil == 0 && f.isOf(onDisk) && isLeftOf {
			return true, nil
		}
	}
	return hasContentOf(e.pathOf(at), onDisk, known)
}

func (e *exporter) isSpared(onDisk fs.FileInfo) bool {
	return slices.ContainsFunc(e.spared, func(spared fs.FileInfo) bool { return os.SameFile(spared, onDisk) })
}

// earlierTime returns the time that shows a file to be from an export without a
// record, or zero. Those gave each file the time of its sources, which any edit
// moves. Other sets than calculations are left out, since it would be unknown which
// of their files are left over.
func (p product) earlierTime(onDisk fs.FileInfo) time.Time {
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
