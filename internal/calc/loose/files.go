package loose

import (
	stdzip "archive/zip"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/rowwise"
	"github.com/shardfs/shardfs/internal/format/npyfile"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/zip"
	"github.com/shardfs/shardfs/npy"
)

// These are the limits for one calculation. An OMol25 calculation has 80 files, and
// 5 KB of scalars.
const (
	maxFiles       = 4096
	maxFileDepth   = 8
	maxScalarsSize = 16 << 20
)

// meaningfulScalars are the scalars that computed files depend on. They are accepted
// even as arrays of one element, which is how PyTorch's data objects hold them.
var meaningfulScalars = []string{calc.Charge.Name, calc.Multiplicity.Name, calc.TotalEnergy.Name, calc.BasisName.Name, calc.OrderName.Name, rowwise.LengthUnit}

// A calculation is a .npz file or a folder.
type calculation struct {
	*looseSource
	at    source.Path
	isNPZ bool
	place exportPlace
}

// A file is a file in a calculation, with its path there.
type file struct {
	path string
	source.Info
}

// staleIfGone turns fs.ErrNotExist into a stale error. The file was listed earlier,
// so its loss must not look like an absent quantity.
func (c *calculation) staleIfGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w (%s)", source.Stale(c.at.String()), err.Error())
	}
	return err
}

// isAppleDouble recognises the files that macOS puts beside those that it copies.
func isAppleDouble(name string) bool { return strings.HasPrefix(name, "._") }

// isLitter reports whether a file in a calculation was left there by the system or
// by a tool, and is not the user's data.
func isLitter(name string) bool {
	return isAppleDouble(name) || atomicfile.IsTemp(name) || strings.HasPrefix(name, ".nfs") ||
		slices.Contains([]string{".DS_Store", "Thumbs.db", "@eaDir", "__MACOSX", ".ipynb_checkpoints"}, name)
}

// listFiles returns all files below top, which is the calculation's folder or the
// root of its .npz archive.
func (c *calculation) listFiles(top source.Path) (files []file, err error) {
	var visit func(below string, place exportPlace) error
	visit = func(below string, place exportPlace) error {
		dir := top.Join(below)
		entries, more, err := dir.ListSome(maxFiles)
		switch {
		case err != nil:
			return c.staleIfGone(err)
		case len(files)+len(entries) > maxFiles || more && len(entries) == maxFiles, strings.Count(below, "/") >= maxFileDepth:
			return fmt.Errorf("%s: is over the limit of %d files or %d levels for a calculation", c.at, maxFiles, maxFileDepth)
		}
		err = c.checkListing(dir, place, entries)
		for i := 0; i < len(entries) && err == nil; i++ {
			e := entries[i]
			switch name := path.Join(below, e.Name); {
			case isLitter(e.Name):
			case e.Err != nil:
				err = fmt.Errorf("%s cannot be read: %s", dir.Join(e.Name), e.Err.Error()) // not wrapped, or a dangling link would look absent
				if source.IsTemporary(e.Err) {
					err = e.Err
				}
			case e.IsDir:
				err = visit(name, place.inside(e.Name))
			default:
				var info source.Info
				info, err = dir.StatEntry(e)
				files, err = append(files, file{name, info}), c.staleIfGone(err)
			}
		}
		return err
	}
	place := c.place
	if c.isNPZ {
		place = exportPlace{}
	}
	err = visit("", place)
	return files, err
}

// read returns the calculation as it is stored. With an error it may also return
// what it has found so far.
func (c *calculation) read() (*rowwise.Record, error) {
	r, top := &rowwise.Record{}, c.at
	var archive *zip.Archive
	var whole *source.File
	if c.isNPZ {
		var err error
		if whole, err = c.at.Open(); err != nil {
			return nil, c.staleIfGone(err)
		}
		defer whole.CloseIdle()
		if archive, err = zip.Open(whole, c.at.Cache()); err != nil {
			return nil, err
		}
		if len(archive.Skipped) > 0 {
			return nil, archive.Skipped[0]
		}
		top, r.Inputs = c.at.Nest(archive, c.at.Base()), whole.Inputs().Separate()
	}
	files, err := c.listFiles(top)
	if err != nil {
		return nil, err
	}
	var checkWhole func() error
	if c.isNPZ {
		checkWhole = c.checkOf(c.place, whole)
	}
	for _, f := range files {
		if failure := c.add(r, top, f, checkWhole); failure != nil {
			err = cmp.Or(err, failure)
		}
	}
	if err == nil && c.isNPZ && c.CheckWhole {
		err = archive.CheckFirst()
	}
	r.Stamp = func() (calc.Stamp, error) {
		text, err := stampOf(whole, files)
		return calc.Stamp{Text: text, MayHaveLostFiles: !c.isNPZ && !c.place.isInLedger()}, err
	}
	return r, err
}

// add adds a file to a record, as scalars or as a quantity. In a .npz file, check
// verifies the whole archive, and may be nil.
func (c *calculation) add(r *rowwise.Record, top source.Path, f file, check func() error) error {
	name, stem := f.path, strings.TrimSuffix(f.path, ".npy")
	// An array of an unsupported type fails only when it is read, unless other files
	// depend on it.
	fail := func(err error) error {
		if _, isOfType := errors.AsType[npyfile.TypeError](err); !isOfType && !errors.Is(err, errNoText) || slices.Contains(meaningfulScalars, stem) || name == calc.ScalarsName {
			return c.staleIfGone(err)
		}
		r.Files = append(r.Files, rowwise.File{Path: name, Err: err})
		return nil
	}
	opened, a, err := openFile(top.Join(f.path))
	if err != nil {
		return fail(err)
	}
	inputs := r.Inputs
	if !c.isNPZ {
		defer opened.CloseIdle()
		inputs, check = opened.Inputs().Separate(), c.checkOf(c.place.inside(f.path), opened)
		if f.Version.Check(opened.Info().Version) != nil {
			return source.Stale(opened.Name())
		}
	}
	isOneValue := len(a.Shape()) == 0 || array.Count(a.Shape()) == 1 && calc.IsArray(name) && slices.Contains(meaningfulScalars, stem)
	isScalar := isOneValue && !strings.Contains(name, "/") && (array.IsReal(a.DType()) || isText(a.DType()))
	// np.load returns a member that is not an array as bytes, and np.savez saves those
	// as a byte string. Serve it as the original file again.
	if isScalar && a.DType().Kind == npy.Bytes && slices.Contains([]string{".json", ".xyz", ".extxyz", ".molden"}, path.Ext(stem)) {
		name, isScalar, a = stem, false, rowwise.AsBytes(a)
	}
	if !isScalar && name != calc.ScalarsName {
		r.Files = append(r.Files, rowwise.File{Path: name, Array: checked(a, check), Inputs: inputs})
		return nil
	}
	if !c.isNPZ {
		r.Inputs, a = r.Inputs.And(inputs), checked(a, check)
	}
	if err := addScalars(r, a, stem, isScalar); err != nil {
		return fail(fmt.Errorf("%s: %w", opened.Name(), err))
	}
	return nil
}

func openFile(at source.Path) (*source.File, npy.Array, error) {
	if !calc.IsArray(at.Base()) {
		file, err := at.Open()
		if err != nil {
			return nil, nil, err
		}
		return file, rowwise.BytesOf(file, file.Size()), nil
	}
	file, err := npyfile.Open(at)
	if err != nil {
		return nil, nil, err
	}
	return file.File, file.Array(), nil
}

// checked wraps an array so that each read first calls check, which may be nil.
func checked(a npy.Array, check func() error) npy.Array {
	if check == nil {
		return a
	}
	return array.New(a.DType(), a.Shape(), func(dst []byte, first int64) error {
		if err := check(); err != nil {
			return err
		}
		return a.Read(dst, first)
	})
}

func isText(dtype npy.DType) bool { return dtype.Kind == npy.Unicode || dtype.Kind == npy.Bytes }

var errNoText = errors.New("is no valid UTF-8 or Unicode; save text as a str, and other bytes as an array of uint8")

// addScalars adds scalars to a record. If isOne is set, a is a single value, which
// is added under key. Otherwise a is the content of scalars.json.
func addScalars(r *rowwise.Record, a npy.Array, key string, isOne bool) error {
	size := array.Count(a.Shape()) * int64(a.DType().Size)
	if size > maxScalarsSize {
		return fmt.Errorf("has %d bytes, over the limit of %d", size, maxScalarsSize)
	}
	data := make([]byte, size)
	if err := a.Read(data, 0); err != nil {
		return err
	}
	if (!isOne || a.DType().Kind == npy.Bytes) && !utf8.Valid(data) ||
		a.DType().Kind == npy.Unicode && slices.ContainsFunc(array.As[rune](data), func(c rune) bool { return !utf8.ValidRune(c) }) {
		return errNoText
	}
	members := []pyjson.RawMember{{Key: key}}
	if isOne {
		members[0].Value = elementJSON(data, a.DType())
	} else {
		document, err := pyjson.Parse(data)
		if err == nil {
			members, err = document.Members()
		}
		if err != nil {
			return err
		}
	}
	for _, m := range members {
		// A value in its own file overrides the one in scalars.json, as in
		// np.savez(**calculation, order="e3nn").
		if isOne || r.Scalar(m.Key) == "" {
			r.Set(m.Key, m.Value)
		}
	}
	return nil
}

// elementJSON returns an array's element as Python's json module would write it.
func elementJSON(element []byte, dtype npy.DType) pyjson.Raw {
	var value any
	switch dtype.Kind {
	case npy.Bytes:
		value = strings.TrimRight(string(element), "\x00")
	case npy.Unicode:
		value = strings.TrimRight(string(array.As[rune](element)), "\x00")
	case npy.Bool:
		value = element[0] != 0
	case npy.Int:
		value = array.Convert[int64](element, dtype)[0]
	case npy.Uint:
		value = array.Convert[uint64](element, dtype)[0]
	default:
		number := array.Convert[float64](element, dtype)[0]
		if math.IsInf(number, 0) {
			return map[bool]pyjson.Raw{true: "Infinity", false: "-Infinity"}[number > 0]
		}
		value = number
	}
	return pyjson.Raw(pyjson.Append(nil, value))
}

// stampOf returns the [calc.Stamp.Text] of a .npz archive or, if archive is nil, of
// a folder's files. The set of files that count must never change, or a pack that
// another release began could not be finished. pack notices changes to the other
// files through their inputs.
func stampOf(archive *source.File, files []file) (string, error) {
	counts := func(name string) bool {
		return slices.Contains([]string{".", "atoms", "pairs"}, path.Dir(name)) && (calc.IsArray(name) || name == calc.ScalarsName) && !isLitter(path.Base(name))
	}
	var stamp []int64
	if archive == nil {
		for _, f := range files {
			if counts(f.path) {
				stamp = append(stamp, f.Size, f.ModTime.Unix())
			}
		}
		return string(array.Bytes(stamp)), nil
	}
	defer archive.CloseIdle()
	directory, err := stdzip.NewReader(archive, archive.Size())
	if err != nil {
		return "", fmt.Errorf("%s: %w", archive.Name(), err)
	}
	for _, entry := range directory.File {
		if counts(entry.Name) {
			stamp = append(stamp, int64(entry.CRC32))
		}
	}
	return string(array.Bytes(stamp)), nil
}
