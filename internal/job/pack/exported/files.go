package exported

import (
	"archive/zip"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/format/npyfile"
	"github.com/shardfs/shardfs/internal/source"
)

// The folders of a calculation that hold stored quantities.
const (
	atomsFolder = "atoms"
	pairsFolder = "pairs"
)

// files are those of one calculation, in a folder or in an npz archive. They
// hold nothing open, since a shard has thousands of calculations.
type files struct {
	at      location
	sums    listedSums
	members []member // sorted by name
	inputs  source.Inputs
	// stamp has the sizes and times of the files that [isStamped].
	stamp []int64
}

// A member is a file of a calculation.
type member struct {
	name         string
	version      source.Version // of the file, or of its archive
	offset, size int64
	crc          uint32 // only in an archive
}

func listFiles(at location, sums listedSums) (*files, error) {
	f := &files{at: at, sums: sums}
	list := f.listArchive
	if !at.isNPZ {
		list = func() error { return f.listFolder("") }
	}
	err := list()
	slices.SortFunc(f.members, func(a, b member) int { return cmp.Compare(a.name, b.name) })
	return f, err
}

// isStamped reports whether a file goes into the id of its shard. The choice can
// never change, or a pack that an earlier release began could not be finished.
func isStamped(name string) bool {
	dir := path.Dir(name)
	return (dir == "." || dir == atomsFolder || dir == pairsFolder) && (isNPY(name) || name == scalarsName)
}

// isLitter reports whether a file in a calculation is one that no user has made.
func isLitter(name string) bool {
	name = path.Base(name)
	return isAppleDouble(name) || atomicfile.IsTemp(name) || slices.Contains([]string{".DS_Store", "Thumbs.db", "@eaDir", "__MACOSX"}, name)
}

// maxFileDepth is how deep folders in a calculation are listed. One further down
// counts as a file, which cannot be packed either.
const maxFileDepth = 2

func (f *files) listFolder(below string) error {
	dir := f.at.path.Join(below)
	entries, err := dir.List()
	for i := 0; i < len(entries) && err == nil; i++ {
		e := entries[i]
		switch name := path.Join(below, e.Name); {
		case isLitter(name):
		case e.IsDir && strings.Count(name, "/") < maxFileDepth:
			err = f.listFolder(name)
		default:
			var info source.Info
			info, err = dir.StatEntry(e)
			f.members, f.inputs = append(f.members, member{name: name, version: info.Version, size: info.Size}), f.inputs.And(info.Inputs())
			if isStamped(name) {
				f.stamp = append(f.stamp, info.Size, info.ModTime.Unix())
			}
		}
	}
	return err
}

func (f *files) listArchive() error {
	file, err := f.at.path.Open()
	if err != nil {
		return err
	}
	defer file.CloseIdle()
	archive, err := zip.NewReader(file, file.Size())
	if err != nil {
		return fmt.Errorf("%s: %w", f.at.path, err)
	}
	for _, entry := range archive.File {
		if isLitter(entry.Name) || strings.HasSuffix(entry.Name, "/") {
			continue
		}
		if entry.Method != zip.Store {
			return fmt.Errorf("%s is compressed, unlike an npz file from export; unzip it into a folder", f.at.path)
		}
		offset, err := entry.DataOffset()
		if err != nil || offset > file.Size() || entry.UncompressedSize64 > uint64(file.Size()-offset) {
			return fmt.Errorf("%s: %w", f.locate(entry.Name), cmp.Or(err, zip.ErrFormat))
		}
		f.members = append(f.members, member{entry.Name, file.Info().Version, offset, int64(entry.UncompressedSize64), entry.CRC32})
		if isStamped(entry.Name) {
			f.stamp = append(f.stamp, int64(entry.CRC32))
		}
	}
	f.inputs = file.Inputs()
	return nil
}

func (f *files) locate(name string) string { return f.at.path.String() + "/" + name }

func (f *files) find(name string) (int, bool) {
	return slices.BinarySearchFunc(f.members, name, func(m member, name string) int { return cmp.Compare(m.name, name) })
}

func (f *files) has(name string) bool {
	_, found := f.find(name)
	return found
}

// An opened member must be closed with CloseIdle.
type opened struct {
	*source.File
	member
	location string
}

func (f *files) open(name string) (*opened, error) {
	i, found := f.find(name)
	if !found {
		return nil, lacks(f.at.path.String(), name)
	}
	at := f.at.path
	if !f.at.isNPZ {
		at = at.Join(name)
	}
	file, err := at.Open()
	if err != nil {
		return nil, err
	}
	if f.members[i].version.Check(file.Info().Version) != nil {
		file.CloseIdle()
		return nil, fmt.Errorf("%s has changed since pack started", at)
	}
	return &opened{file, f.members[i], f.locate(name)}, nil
}

func (o *opened) content() *io.SectionReader { return io.NewSectionReader(o.File, o.offset, o.size) }

// maxScalarsSize is far above the 4,096 columns of each kind that a shard may have.
const maxScalarsSize = 16 << 20

func (f *files) readScalars() (*scalars, error) {
	o, err := f.open(scalarsName)
	if err != nil {
		return nil, err
	}
	defer o.CloseIdle()
	if o.size > maxScalarsSize {
		return nil, fmt.Errorf("%s: has %d bytes, over the limit of %d", o.location, o.size, maxScalarsSize)
	}
	text := make([]byte, o.size)
	if _, err := o.ReadAt(text, o.offset); err != nil {
		return nil, err
	}
	s, err := parseScalars(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.location, err)
	}
	return s, f.check(o)
}

// An npyFile is an opened member that holds an array.
type npyFile struct {
	*opened
	npyfile.Header
}

func (f *files) openArray(name string) (*npyFile, error) {
	o, err := f.open(name)
	if err != nil {
		return nil, err
	}
	header, err := npyfile.ReadHeader(o.content(), o.size)
	// NumPy saves a transposed matrix in Fortran order, as the reference reader's orbitals are.
	isMatrix := strings.HasPrefix(name, "C_") || strings.HasPrefix(name, "fock_")
	if header.BigEndian || header.Fortran && !isMatrix {
		err = errors.New("is big-endian or in Fortran order, unlike a file from export")
	}
	if err != nil {
		o.CloseIdle()
		return nil, fmt.Errorf("%s: %w", o.location, err)
	}
	return &npyFile{o, header}, nil
}

// read fills dst from the flat index first.
func (a *npyFile) read(dst []byte, first int64) error {
	_, err := a.ReadAt(dst, a.offset+a.DataOffset+first*int64(a.DType.Size))
	return err
}

// block returns a rectangle of a matrix, and how many elements apart its rows
// are. It reads whole rows where that is cheaper than a read for each.
func (a *npyFile) block(top, height, left, width int64) (data []byte, stride int64, err error) {
	const cheapGap = 4 << 10
	size, length := int64(a.DType.Size), a.Shape[1]
	if (length-width)*size <= cheapGap {
		data = make([]byte, ((height-1)*length+width)*size)
		return data, length, a.read(data, top*length+left)
	}
	data = make([]byte, height*width*size)
	return data, width, a.ReadStrided(data, a.offset+a.DataOffset+(top*length+left)*size, int(width*size), length*size)
}
