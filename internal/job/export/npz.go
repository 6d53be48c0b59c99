package export

import (
	"archive/zip"
	"io"

	"github.com/shardfs/shardfs/internal/job/plan"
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

type member struct {
	name string
	file views.File
}

// exportNPZ writes a record as np.savez would: an uncompressed zip archive.
func (e *exporter) exportNPZ(item plan.Item) error {
	var members []member
	archive := product{size: zipEndSize}
	err := tree.Walk("", item.Node, func(name string, node views.Node, err error) error {
		if file, ok := node.(views.File); ok {
			members = append(members, member{name, file})
			archive.recipe += name + "\n"
			archive.size += zipMemberOverhead + 2*int64(len(name)) + file.Size()
			archive.modTime = source.Newest(archive.modTime, file.ModTime())
		}
		return err
	})
	if err != nil {
		return sourceError{err}
	}
	if bound, ok := item.Node.(tree.Bound); ok {
		archive.origin = bound.Origin()
	}
	if len(members) == 0 {
		return e.removeIfOutdated(item.Path+".npz", archive.origin, false)
	}
	archive.write = func(w io.Writer) error { return writeZip(w, members) }
	return e.place(item.Path+".npz", archive)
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
