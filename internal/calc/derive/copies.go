package derive

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// ErrEdited means that a source has a stored copy of a file that shardfs computes, and that
// the two differ. Serving either one could pass a model's predictions off as the truth, or
// the reverse.
var ErrEdited = errors.New("is not what shardfs computes from the calculation's other files")

// asCopy wraps a computed file so that it is checked against the source's stored copy of it.
// If isAsked is false, the file appears only in calculations that have such a copy.
func asCopy(computed File, isAsked bool) File {
	f := computed
	if !isAsked {
		f.Present = has(f.Path)
	}
	if computed.Array != nil {
		f.Array = func(c calc.Calc) (calc.Array, error) {
			a, err := computed.Array(c)
			if err != nil {
				return a, err
			}
			inputs, check, err := checkOfCopy(c, f.Path, func(stored npy.Array) error { return compareArrays(a, stored, f.Form) })
			checked := a.WithCheck(check)
			checked.Inputs = a.Inputs.And(inputs)
			return checked, err
		}
		return f
	}
	f.Text = func(c calc.Calc) (Text, error) {
		text, err := computed.Text(c)
		if err != nil {
			return text, err
		}
		inputs, check, err := checkOfCopy(c, f.Path, func(stored npy.Array) error {
			if text.Check != nil {
				if err := text.Check(); err != nil {
					return err
				}
			}
			copied := calc.Bytes{Array: stored}
			return compareTexts(f.Path, io.NewSectionReader(text.Content, 0, text.Content.Size()), io.NewSectionReader(copied, 0, copied.Size()))
		})
		checked := text
		checked.Inputs, checked.Check = text.Inputs.And(inputs), check
		return checked, err
	}
	return f
}

// checkOfCopy returns the inputs of the stored copy at path, and a function that runs
// compare on the copy. A successful comparison is cached.
func checkOfCopy(c calc.Calc, path string, compare func(stored npy.Array) error) (source.Inputs, func() error, error) {
	stored, err := c.Array(path)
	if errors.Is(err, calc.ErrAbsent) { // only other calculations of a [calc.Union] have one
		return stored.Inputs, func() error { return nil }, nil
	}
	key := cache.Key{Owner: ownerOf(c, "copy of "+path)}
	return stored.Inputs, func() error {
		_, err := cache.Value(c.Shard.Cache(), key, func() (struct{}, int, error) { return struct{}{}, 0, compare(stored) })
		if !errors.Is(err, ErrEdited) {
			return err
		}
		advice := "To save a prediction, write it to the plain file, name its order in the scalars, and remove the computed files"
		if !calc.IsArray(path) {
			advice = "Remove it, or give it another name to have it served as it is"
		}
		return fmt.Errorf("%s/%s %w. %s", c.Shard.Location(c.Row), path, err, advice)
	}, err
}

// Check returns the error that keeps this file of c from being served, or nil.
func (f *File) Check(c calc.Calc) error {
	var check func() error
	if f.Array != nil {
		a, err := f.Array(c)
		if err != nil {
			return err
		}
		check = a.Check
	} else {
		text, err := f.Text(c)
		if err != nil {
			return err
		}
		check = text.Check
	}
	if check == nil {
		return nil
	}
	return check()
}

// isClose reports whether two numbers are equal up to the rounding that differs between
// processors, or between orders of summation.
func isClose(a, b, tolerance float64) bool {
	return a == b || math.Abs(a-b) <= tolerance*max(math.Abs(a), 1) || math.IsNaN(a) && math.IsNaN(b)
}

// isCloseElement is isClose for array elements. It is more tolerant of a square matrix that
// may have been saved as float32, as --float32 does.
func isCloseElement(a, b float64, form calc.Form) bool {
	const tolerance = 1e-9
	if form == calc.Square && (array.FitsFloat32(a) || array.FitsFloat32(b)) {
		return isClose(a, b, tolerance+Roundoff(array.Float32)*min(math.Abs(a), 1))
	}
	return isClose(a, b, tolerance)
}

func compareArrays(want, found npy.Array, form calc.Form) error {
	dtype := want.DType()
	if found.DType() != dtype || !slices.Equal(found.Shape(), want.Shape()) {
		return ErrEdited
	}
	const pieceLength = 1 << 17
	agree := func(a, b float64) bool { return isCloseElement(a, b, form) }
	count, size := array.Count(want.Shape()), int64(dtype.Size)
	a, b := make([]byte, min(count, pieceLength)*size), make([]byte, min(count, pieceLength)*size)
	for at := int64(0); at < count; at += pieceLength {
		a, b = a[:min(count-at, pieceLength)*size], b[:min(count-at, pieceLength)*size]
		if err := cmp.Or(want.Read(a, at), found.Read(b, at)); err != nil {
			return err
		}
		if !bytes.Equal(a, b) && !slices.EqualFunc(array.Convert[float64](a, dtype), array.Convert[float64](b, dtype), agree) {
			return ErrEdited
		}
	}
	return nil
}

// compareTexts returns [ErrEdited] if two texts differ. It compares word by word, and
// numbers with a tolerance, so that line endings and last digits do not count.
//
// Existing exports may have a geometry.xyz in bohr, or a Molden file whose nuclear charges
// include the ECP's electrons. So it accepts coordinates in bohr, and any such charge.
func compareTexts(path string, want, found io.Reader) error {
	a, b := bufio.NewScanner(want), bufio.NewScanner(found)
	a.Split(bufio.ScanWords)
	b.Split(bufio.ScanWords)
	const tolerance = 1e-7
	// A Molden file starts with four words. Each atom then has six, of which the third is its charge.
	inAtoms := strings.HasSuffix(path, ".molden")
	for word := 0; ; word++ {
		moreA, moreB := a.Scan(), b.Scan()
		if err := cmp.Or(a.Err(), b.Err()); err != nil || !moreA && !moreB {
			return err
		}
		inAtoms = inAtoms && a.Text() != "[GTO]"
		isCharge := inAtoms && word >= 4 && (word-4)%6 == 2
		if isCharge || bytes.Equal(a.Bytes(), b.Bytes()) {
			continue
		}
		x, errA := strconv.ParseFloat(a.Text(), 64)
		y, errB := strconv.ParseFloat(b.Text(), 64)
		if errA != nil || errB != nil || !isClose(x, y, tolerance) && (path != GeometryName || !isClose(x*basis.BohrPerAngstrom, y, tolerance)) {
			return ErrEdited
		}
	}
}
