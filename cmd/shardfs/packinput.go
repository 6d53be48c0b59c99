package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/job/pack"
	"github.com/shardfs/shardfs/internal/job/pack/exported"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// A packInput is the chosen calculations of stores and of exports.
type packInput struct {
	tier     string
	datasets []*pack.Dataset
	log      *omission.Log
	places   []string // of the sources
}

func openPackInput(ctx context.Context, spec *treeSpec) (*packInput, error) {
	in := &packInput{tier: spec.options.Tier, log: omission.NewLog(stderrLog())}
	in.log.Lenient = spec.options.Lenient
	if err := spec.connect(ctx, in.log.Logger); err != nil {
		return nil, err
	}
	named := *spec
	defer func() { in.places = named.places() }() // once their links have been seen
	stores, err := in.addExports(spec.sources)
	if err != nil {
		return nil, err
	}
	var (
		outline    *pack.Outline
		outlineDir string
	)
	if in.datasets != nil && !spec.options.Query.IsZero() {
		if outlineDir, err = os.MkdirTemp("", "shardfs-outline-"); err != nil {
			return nil, err
		}
		defer func() { _ = os.RemoveAll(outlineDir) }() // it is in a place for temporary files
		added := catalog.Local(ctx, catalog.ParseSource(outlineDir).Path, spec.cache)
		outlineDir = added.Path
		if outline, err = pack.WriteOutline(in.datasets, outlineDir, in.tier); err != nil {
			return nil, err
		}
		stores, in.datasets, spec.options.Store.IndexDir = append(stores, added), nil, ""
	}
	if stores == nil {
		return in, nil
	}

	spec.sources, spec.options.Tier, spec.options.OneTier = stores, in.tier, true
	opened, err := spec.open(in.log.Logger)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(opened.Sources, func(s catalog.Source) bool { return s.Kind != "calculations" }); i >= 0 {
		return nil, fmt.Errorf("%s holds %s, not calculations", opened.Sources[i].Path, opened.Sources[i].Kind)
	}
	in.tier, in.log = opened.Tiers[0], opened.Log
	reader := &pack.StoreReader{Log: in.log}
	return in, opened.Store.EachListing(opened.Selection, opened.Tiers, func(d *omol.Dataset, listing *omol.Listing) error {
		if outline != nil && d.Source() == outlineDir {
			in.datasets = append(in.datasets, outline.Narrow(d, listing))
		} else {
			in.datasets = append(in.datasets, reader.Dataset(d, listing))
		}
		return nil
	})
}

// addExports takes all calculations of the sources that are exports, and returns
// the other sources. Unless a tier was named, it settles on the exports' highest.
func (in *packInput) addExports(sources []catalog.Source) (others []catalog.Source, err error) {
	var (
		exports []*exported.Folder
		highest string
	)
	for _, s := range sources {
		unzipped, err := catalog.Unzip(s.Files.Root())
		if err != nil {
			return nil, err
		}
		folder, isExport, err := exported.Open(unzipped.Root, in.log)
		if err != nil {
			return nil, err
		}
		if !isExport {
			others = append(others, s)
			continue
		}
		if err := unzipped.ReportSkipped(in.log); err != nil {
			return nil, err
		}
		exports, highest = append(exports, folder), max(highest, slices.Max(folder.Tiers()))
	}
	in.tier = cmp.Or(in.tier, highest)
	for _, folder := range exports {
		datasets, err := folder.Datasets(in.tier)
		if err != nil {
			return nil, err
		}
		in.datasets = append(in.datasets, datasets...)
	}
	return others, nil
}
