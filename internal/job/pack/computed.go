package pack

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/npyfile"
	"github.com/shardfs/shardfs/internal/omol/basis"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/local"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
	"github.com/shardfs/shardfs/views/calcs"
)

// checkComputed fails unless the shard in dir serves the computed files that its
// calculations have in their source. Otherwise packing would lose an edit, and a
// model's predictions under e3nn/ would come back as the truth.
func (p *packer) checkComputed(dir string, members []*Calculation) error {
	if !slices.ContainsFunc(members, func(c *Calculation) bool { return c.Computed != nil }) {
		return nil
	}
	const cacheSize = 128 << 20
	shared := cache.New(cacheSize)
	defer shared.Close()
	files := source.New(context.Background(), local.New(dir, cap(p.to.descriptors)), shared)
	defer files.CloseIdle()
	served, err := calcs.OfShard(files.Root())
	if err != nil {
		return err
	}
	return parallel.For(len(members), parallel.Cores, func(i int) error {
		for _, file := range members[i].Computed {
			err := file.Read(func(content *io.SectionReader) error { return compareComputed(served(i), file.Path, content) })
			if errors.Is(err, errEdited) {
				cause := fmt.Errorf("%s %w, and a store cannot hold it. To pack a prediction, save it as the plain file in ORCA's order, and remove the computed ones", file.Location, err)
				err = p.Log.LeaveOut("this file", omission.Unmet(cause))
			}
			if err != nil {
				return sourceError{err}
			}
		}
		return nil
	})
}

var errEdited = errors.New("is not what shardfs computes from the calculation's other files")

func compareComputed(calculation views.Dir, path string, found *io.SectionReader) error {
	file, err := tree.FS(calculation).Open(path)
	if source.IsTemporary(err) {
		return err
	}
	if err != nil {
		return fmt.Errorf("%w (%w)", errEdited, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	want := io.NewSectionReader(file.(io.ReaderAt), 0, info.Size())
	if strings.HasSuffix(path, ".npy") {
		return compareArrays(want, found)
	}
	return compareTexts(path, want, found)
}

// isClose allows for a computation in another order, or on another processor.
func isClose(a, b, tolerance float64) bool {
	return a == b || math.Abs(a-b) <= tolerance*max(math.Abs(a), 1) || math.IsNaN(a) && math.IsNaN(b)
}

func compareArrays(want, found *io.SectionReader) error {
	wanted, err := npyfile.ReadHeader(want, want.Size())
	if err != nil {
		return err
	}
	header, err := npyfile.ReadHeader(found, found.Size())
	if source.IsTemporary(err) {
		return err
	}
	if err != nil || header.DType != wanted.DType || header.BigEndian || header.Fortran || !slices.Equal(header.Shape, wanted.Shape) {
		return errEdited
	}
	const pieceSize, tolerance = 1 << 20, 1e-9
	size := want.Size() - wanted.DataOffset
	a, b := make([]byte, min(size, pieceSize)), make([]byte, min(size, pieceSize))
	for at := int64(0); at < size; at += pieceSize {
		a, b = a[:min(size-at, pieceSize)], b[:min(size-at, pieceSize)]
		_, wantErr := want.ReadAt(a, wanted.DataOffset+at)
		_, foundErr := found.ReadAt(b, header.DataOffset+at)
		if err := cmp.Or(wantErr, foundErr); err != nil {
			return err
		}
		if !bytes.Equal(a, b) && !slices.EqualFunc(array.Convert[float64](a, header.DType), array.Convert[float64](b, header.DType), func(x, y float64) bool { return isClose(x, y, tolerance) }) {
			return errEdited
		}
	}
	return nil
}

// compareTexts goes word by word, so that line endings and last digits do not count.
// It also accepts what earlier releases exported: a geometry.xyz in the stored unit,
// and a Molden file whose atoms have their whole charge.
func compareTexts(path string, want, found io.Reader) error {
	a, b := bufio.NewScanner(want), bufio.NewScanner(found)
	for _, words := range []*bufio.Scanner{a, b} {
		words.Split(bufio.ScanWords)
		for strings.HasSuffix(path, ".molden") && words.Scan() && words.Text() != "[GTO]" {
			continue
		}
	}
	const tolerance = 1e-7
	for {
		moreA, moreB := a.Scan(), b.Scan()
		if err := cmp.Or(a.Err(), b.Err()); err != nil || !moreA && !moreB {
			return err
		}
		if bytes.Equal(a.Bytes(), b.Bytes()) {
			continue
		}
		x, errA := strconv.ParseFloat(a.Text(), 64)
		y, errB := strconv.ParseFloat(b.Text(), 64)
		if errA != nil || errB != nil || !isClose(x, y, tolerance) && (path != "geometry.xyz" || !isClose(x*basis.BohrPerAngstrom, y, tolerance)) {
			return errEdited
		}
	}
}
