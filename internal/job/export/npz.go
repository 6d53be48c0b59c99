package export

import (
	"archive/zip"
	"io"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// The bytes that archive/zip adds to an archive under 4 GiB: for each member
// its two headers, times and descriptor, beside its name in both.
const (
	zipMemberOverhead = 30 + 46 + 2*9 + 16
	zipEndSize        = 22
)

func zipMemberSize(name string, size int64) int64 {
	return zipMemberOverhead + 2*int64(len(name)) + size
}

type member struct {
	name string
	file views.File
}

// exportNPZ writes a calculation as np.savez would: an uncompressed zip archive.
func (e *exporter) exportNPZ(at, origin string, calc calculation) error {
	var members []member
	archive := product{size: zipEndSize, origin: origin}
	err := tree.Walk("", calc, func(name string, node views.Node, err error) error {
		if file, ok := node.(views.File); ok {
			members = append(members, member{name, file})
			archive.recipe += name + "\n"
			archive.size += zipMemberSize(name, file.Size())
			archive.modTime = source.Newest(archive.modTime, file.ModTime())
		}
		return err
	})
	if err != nil {
		return sourceError{err}
	}
	if len(members) == 0 {
		return e.reviewArchive(at, origin, calc)
	}
	archive.write = func(w io.Writer) error { return writeZip(w, members) }
	return e.place(at, archive)
}

func writeZip(to io.Writer, members []member) error {
	archive := zip.NewWriter(to)
	for _, m := range members {
		w, err := archive.CreateHeader(&zip.FileHeader{Name: m.name, Modified: m.file.ModTime().UTC()})
		if err != nil {
			return err
		}
		if err := copyFile(w, m.file); err != nil {
			return err
		}
	}
	return archive.Close()
}
