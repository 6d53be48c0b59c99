package loose

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/omol/manifest"
	"github.com/shardfs/shardfs/internal/format/record"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
)

// FillsTiers reports whether top has a p1 or p2 that holds loose calculations. A
// Zarr store has the same folders down to its datasets, so this has to look inside
// them.
func FillsTiers(top *survey.Folder) (bool, error) {
	if !hasTiers(top) || top.HasFolder(record.Folder) {
		return hasTiers(top), nil
	}
	signs := make([]sign, len(calc.Tiers))
	err := parallel.For(len(signs), len(signs), func(i int) (err error) {
		tier := top.Subfolder(calc.Tiers[i])
		if tier != nil && tier.Read() == nil { // listing the tier later reports the error
			// Probe only the first entries at first. A server sends the first entry of the
			// first dataset with the tier's listing, and in a Zarr store that is usually a
			// shard. So a Zarr store is recognised with no further request.
			signs[i], err = probe(tier.Path, tier.Entries(), 1, new(maxProbed))
			if signs[i] != ofStore && err == nil {
				signs[i], err = probe(tier.Path, tier.Entries(), 256, new(maxProbed))
			}
		}
		return err
	})
	return slices.Contains(signs, ofLoose) && !slices.Contains(signs, ofStore), err
}

// A sign is the kind of source that a probe has found evidence of.
type sign int

const (
	noSign sign = iota
	ofLoose
	ofStore
)

// maxProbed is how many folders a probe lists.
const maxProbed = 64

// probe searches depth first for a sign, looking at up to width entries of each
// folder. Stray arrays count only if nothing else is found, since a Zarr store may
// have some too.
func probe(dir source.Path, entries []source.Entry, width int, budget *int) (sign, error) {
	folders := slices.DeleteFunc(slices.Clone(entries), func(e source.Entry) bool { return !e.IsDir || source.IsLitter(e.Name) })
	isShard := func(e source.Entry) bool { return strings.HasSuffix(e.Name, ".zarr") }
	switch {
	case hasFile(entries, func(name string) bool { return name == calc.ScalarsName }):
		return ofLoose, nil
	case hasFile(entries, func(name string) bool { return name == "zarr.json" || name == manifest.Name }), slices.ContainsFunc(folders, isShard):
		return ofStore, nil
	}
	for i := 0; i < len(folders) && *budget > 0; i++ {
		*budget--
		inside, _, err := dir.Join(folders[i].Name).ListSome(width)
		if isOutage(err) {
			return noSign, err
		}
		if found, err := probe(dir.Join(folders[i].Name), inside, width, budget); found != noSign || err != nil {
			return found, err
		}
	}
	if hasFile(entries, func(name string) bool { return isCalculationFile(name) || hasNPZSuffix(name) }) {
		return ofLoose, nil
	}
	return noSign, nil
}

func hasTiers(top *survey.Folder) bool { return slices.ContainsFunc(calc.Tiers, top.HasFolder) }

func hasCalculationNamedAsTier(top *survey.Folder) bool {
	return slices.ContainsFunc(calc.Tiers, func(name string) bool {
		f := top.Subfolder(name)
		return f != nil && f.Read() == nil && isCalculationFolder(f)
	})
}

// holdsTiers reports whether a folder has a p1 or p2 with loose calculations in it.
func holdsTiers(f *survey.Folder) (bool, error) {
	if err := f.Read(); err != nil || hasCalculationNamedAsTier(f) {
		return false, err
	}
	return FillsTiers(f)
}

// checkAllInTiers refuses a calculation that lies beside the tiers of an export, since
// it would not be served. isMarked says that top has a record or checksum lists. Then, or
// if its tiers are of OMol25, export has certainly written it, and the other folders that
// export writes are skipped too: a group of arrays can look like a calculation.
func (src *looseSource) checkAllInTiers(top *survey.Folder, isMarked bool) error {
	skipped := append(slices.Clone(calc.Tiers), "batches")
	if isMarked || holdsOMol25(top) {
		skipped = record.TopFolders
	}
	for _, f := range top.Subfolders() {
		if slices.Contains(skipped, f.Name) {
			f.MarkRecognised() // so that the search below skips it
		}
	}
	at, other, err := firstCalculation(top, false)
	if other != nil {
		return src.Log.LeaveOut("what is outside the tiers", omission.Unmet(fmt.Errorf(
			"%s lies beside the tiers of %s. Move it, or rename p1 and p2 if they are datasets", at, top)))
	} else if isOutage(err) {
		return err
	}
	return nil
}

// holdsOMol25 reports whether the first calculation of any tier of top is from OMol25.
func holdsOMol25(top *survey.Folder) bool {
	return slices.ContainsFunc(top.Subfolders(), func(f *survey.Folder) bool {
		if !slices.Contains(calc.Tiers, f.Name) {
			return false
		}
		_, first, _ := firstCalculation(f, false) // listing the tier later reports the error
		return first != nil && calc.HasOMol25Keys(first.Scalars)
	})
}

// isOutage reports whether the storage has failed. Damage and denied permissions do
// not count: they are reported later, when the folder is read.
func isOutage(err error) bool { return source.IsTemporary(err) && !errors.Is(err, fs.ErrPermission) }
