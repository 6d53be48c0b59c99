package exported

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

const (
	npzSuffix = ".npz"
	// maxDepth is how deep datasets may nest. It also ends a cycle of links.
	maxDepth = 32
	// maxProbed is how many folders are searched for a first calculation.
	maxProbed = 256
)

// A location is where a calculation is, and where it belongs.
type location struct {
	path        source.Path
	isNPZ       bool
	name        string
	dataset     string
	hasMatrices bool
}

// A sign is what a folder was found to be.
type sign int

const (
	noSign sign = iota
	ofExport
	ofZarr
)

// recognise tells an export from a store, which has the same folders down to
// its datasets. It notes the tiers.
func (f *Folder) recognise() (bool, error) {
	var tops []source.Path
	for _, tier := range omol.Tiers {
		dir := f.root.Join(tier)
		if info, err := dir.Stat(); err == nil && info.IsDir {
			f.tiers[tier], tops = dir, append(tops, dir)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
	}
	if tops == nil {
		tops = append(tops, f.root)
	}
	budget := maxProbed
	for _, top := range tops {
		if found, err := probe(top, &budget); found != noSign || err != nil {
			return found == ofExport, err
		}
	}
	return false, nil
}

// If a folder has one of the telltales but no scalars.json, it is an incomplete
// export, and the error says so.
var telltales = []string{"atomic_numbers.npy", "coords.npy", "forces.npy", "fock_a.npy", "eps_a.npy", "C_occ_a.npy"}

// probe goes depth first. Stray arrays count last, since a store may have some too.
func probe(dir source.Path, budget *int) (sign, error) {
	*budget--
	entries, _, err := dir.ListSome(1000)
	switch {
	case errors.Is(err, fs.ErrPermission): // whoever needs the folder will report it
		return noSign, nil
	case err != nil:
		return noSign, err
	case hasFile(entries, func(name string) bool { return name == scalarsName }):
		return ofExport, nil
	case hasFile(entries, isZarrMetadata):
		return ofZarr, nil
	}
	for _, e := range entries {
		if e.IsDir && *budget > 0 && !source.IsLitter(e.Name) {
			if found, err := probe(dir.Join(e.Name), budget); found != noSign || err != nil {
				return found, err
			}
		}
	}
	if hasFile(entries, func(name string) bool {
		return isTelltale(name) || strings.HasSuffix(name, npzSuffix)
	}) {
		return ofExport, nil
	}
	return noSign, nil
}

func hasFile(entries []source.Entry, matches func(name string) bool) bool {
	return slices.ContainsFunc(entries, func(e source.Entry) bool { return !e.IsDir && matches(e.Name) })
}

func isTelltale(name string) bool     { return slices.Contains(telltales, name) }
func isNPY(name string) bool          { return strings.HasSuffix(name, ".npy") }
func isZarrMetadata(name string) bool { return name == "zarr.json" }

// walk returns the calculations in or below dir, whose path below the tier is at.
func (f *Folder) walk(dir source.Path, at string, depth int) ([]location, error) {
	entries, err := dir.List()
	hidden := depth > 0 && source.IsLitter(dir.Base())
	switch {
	case err == nil && hasFile(entries, func(name string) bool { return name == scalarsName }):
		dataset, _ := path.Split(at)
		return []location{{path: dir, name: dir.Base(), dataset: strings.TrimSuffix(dataset, "/")}}, nil
	case hidden && (err == nil && !hasFile(entries, isTelltale) || errors.Is(err, fs.ErrPermission)): // an id may start with a dot, but no dataset does
		return nil, nil
	case err != nil:
		return nil, err
	case hasFile(entries, isZarrMetadata):
		return nil, fmt.Errorf("%s is Zarr, in a folder of exported calculations; give a store as a SOURCE of its own", dir)
	case depth > maxDepth:
		return nil, fmt.Errorf("%s is nested past the limit of %d folders", dir, maxDepth)
	}
	found := make([][]location, len(entries))
	err = parallel.For(len(entries), parallel.IO, func(i int) (err error) {
		e := entries[i]
		switch name, isNPZ := strings.CutSuffix(e.Name, npzSuffix); {
		case e.Err != nil:
			return e.Err
		case e.IsDir:
			found[i], err = f.walk(dir.Join(e.Name), path.Join(at, filename.Of(e.Name)), depth+1)
		case isNPZ:
			var isCompanion bool
			if isCompanion, err = hasAppleDoubleMagic(dir.Join(e.Name)); !isCompanion {
				found[i] = []location{{path: dir.Join(e.Name), isNPZ: true, name: name, dataset: at}}
			}
		}
		return err
	})
	all := slices.Concat(found...)
	switch {
	case err != nil || len(all) > 0:
	case hasFile(entries, isNPY):
		err = lacks(dir.String(), scalarsName)
	case len(entries) == 0:
		err = f.log.LeaveOut("this folder", fmt.Errorf("%s %w: it is empty. Run the export again", dir, omission.ErrIncomplete))
	}
	return all, err
}

// isAppleDouble recognises the files that macOS puts beside those that it copies.
func isAppleDouble(name string) bool { return strings.HasPrefix(path.Base(name), "._") }

// hasAppleDoubleMagic tells such a file from the archive of an id that starts alike.
func hasAppleDoubleMagic(at source.Path) (bool, error) {
	if !isAppleDouble(at.Base()) {
		return false, nil
	}
	file, err := at.Open()
	if err != nil {
		return false, err
	}
	defer file.CloseIdle()
	const magic = "\x00\x05\x16\x07"
	start := make([]byte, min(file.Size(), int64(len(magic))))
	_, err = file.ReadAt(start, 0)
	return string(start) == magic, err
}

func lacks(calculation, name string) error {
	return fmt.Errorf("%s has no %s; pack needs all files of a calculation, so export it again, without --only", calculation, name)
}
