package export

import (
	"archive/zip"
	"cmp"
	"io"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// These are the bytes that archive/zip adds to an archive under 4 GiB. Each member has two
// headers, two time fields and a descriptor, and its name appears in both headers.
const (
	zipMemberOverhead = 30 + 46 + 2*9 + 16
	zipEndSize        = 22
	// zip64Size is the size from which an archive may need ZIP64 fields too.
	zip64Size = 1<<32 - 1
)

func zipMemberSize(name string, size int64) int64 {
	return zipMemberOverhead + 2*int64(len(name)) + size
}

type member struct {
	name string
	file views.File
}

// exportNPZ writes a calculation as np.savez would: an uncompressed zip archive.
func (e *exporter) exportNPZ(at string, calc views.Dir, in set) error {
	var members []member
	archive := output{size: zipEndSize, set: in}
	err := tree.Walk("", calc, func(name string, node views.Node, err error) error {
		if file, ok := node.(views.File); ok {
			members = append(members, member{name, file})
			archive.size += zipMemberSize(name, file.Size())
			archive.inputs = archive.inputs.And(fileOutput(file, in).inputs)
		}
		return cmp.Or(err, e.checkLoss(node))
	})
	switch {
	case err != nil:
		return fileError{err}
	case len(members) > 0:
		archive.inputs = archive.inputs.And(namesOf(members))
		archive.write = func(w io.Writer) error { return writeZip(w, members) }
		return e.place(at, archive)
	case e.DryRun:
		return nil
	}
	return e.reviewFile(in, at, func() (output, error) { return output{}, nil })
}

// namesOf returns a digest of the members' names, so that an archive is rewritten when
// --only or --with changes which files it holds.
func namesOf(members []member) source.Inputs {
	var names strings.Builder
	for _, m := range members {
		names.WriteString(m.name + "\n")
	}
	return source.Shape(names.String())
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

// isUneditedNPZ reports whether an archive is sound and has the time of its newest member,
// as [writeZip] leaves it. np.savez gives the members other times.
func isUneditedNPZ(path string, modified time.Time) bool {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return false
	}
	defer func() { _ = archive.Close() }() // it was only read
	var newest int64
	for _, m := range archive.File {
		content, err := m.Open()
		if err == nil {
			_, err = io.Copy(io.Discard, content) // which checks its CRC
		}
		if err != nil {
			return false
		}
		newest = max(newest, m.Modified.Unix())
	}
	return newest == modified.Unix()
}
