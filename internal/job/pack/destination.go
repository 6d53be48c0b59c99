package pack

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/format/checksum"
	"github.com/shardfs/shardfs/internal/format/zarrwrite"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/omol/manifest"
	"github.com/shardfs/shardfs/internal/source/local"
)

// A destination is one tier of the store being written. Any number of packs may
// work on it at once. They need no locks, which Lustre may lack, because all
// that they publish is folders, and renaming one fails if another is in place.
type destination struct {
	root, tier string
	manifest   *manifest.Manifest
}

// newDestination returns one whose manifest lists no shard yet.
func newDestination(opts Options) *destination {
	return &destination{opts.To, opts.Tier, &manifest.Manifest{Format: manifest.Format, Provenance: opts.Provenance}}
}

func (d *destination) path(below string) string { return filepath.Join(d.root, d.tier, below) }

// stagingPrefix starts the temporary name of a shard or, given "", of the tier.
// It is outside the tier, where no reader looks.
func (d *destination) stagingPrefix(below string) string {
	sum := sha256.Sum256([]byte(d.tier + "/" + below))
	return fmt.Sprintf(".packing-%x-", sum[:8])
}

// check refuses a destination that holds anything but this pack, and reports
// whether it has been begun.
func (d *destination) check() (begun bool, err error) {
	entries, err := readDir(d.root)
	if err != nil {
		return false, err
	}
	var (
		packed  bool
		foreign string
	)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case slices.Contains(omol.Tiers, name):
			found, err := d.checkTier(name)
			if err != nil {
				return false, err
			}
			packed, begun = packed || found, begun || found && name == d.tier
		case name == zarrwrite.MetadataName, entry.IsDir() && !strings.HasPrefix(name, ".") && name != "lost+found":
			foreign = name
		}
	}
	// It could be a tier, a dataset or a shard of another store.
	if foreign != "" && !packed {
		return false, fmt.Errorf("%s already holds %s; pack into a new or empty folder", d.root, foreign)
	}
	return begun, nil
}

// refuseOthers keeps the new store out of the sources and out of any other
// store, in which it would appear as datasets.
func (d *destination) refuseOthers() error {
	for _, src := range d.manifest.Sources {
		if local.Contains(src, d.path("")) {
			return fmt.Errorf("%s is inside the source %s, and sources are never written to", d.path(""), src)
		}
		if local.Contains(d.path(""), src) {
			return fmt.Errorf("%s holds the source %s, and sources are never written to", d.path(""), src)
		}
	}
	for dir := d.root; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if slices.Contains(omol.Tiers, filepath.Base(dir)) {
			if shards, _ := fs.Glob(os.DirFS(dir), "*/*.zarr"); shards != nil { // only a malformed pattern is an error
				return fmt.Errorf("%s is inside another store, %s; pack into a folder of its own", d.root, filepath.Dir(dir))
			}
		}
	}
	return nil
}

// checkTier reports whether a tier has a manifest, and refuses another store's.
func (d *destination) checkTier(tier string) (bool, error) {
	dir := filepath.Join(d.root, tier)
	entries, err := readDir(dir)
	if err != nil || len(entries) == 0 {
		return false, err
	}
	path := filepath.Join(dir, manifest.Name)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("%s holds a different store, which pack did not write; pack into a new or empty folder", dir)
	}
	if err != nil {
		return false, err
	}
	found, err := manifest.Parse(text)
	if err != nil {
		return false, fmt.Errorf("%s: %w", path, err)
	}
	sameCommand := slices.Equal(found.Sources, d.manifest.Sources) && slices.Equal(found.Selection, d.manifest.Selection)
	switch {
	case tier == d.tier && slices.Equal(found.Shards, d.manifest.Shards), tier != d.tier && sameCommand:
		return true, nil
	case sameCommand:
		return false, fmt.Errorf("%s holds a different store: the sources, a list of ids or --shard-size have changed since it was begun; pack into a new folder, or remove this one", dir)
	default:
		return false, fmt.Errorf("%s holds a different store, packed from %q with the selection %q; pack into a new folder, or remove this one", dir, found.Sources, found.Selection)
	}
}

func readDir(path string) ([]os.DirEntry, error) {
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// begin publishes the tier with its manifest, unless that has been done.
func (d *destination) begin() error {
	if begun, err := d.check(); begun || err != nil {
		return err
	}
	// With an empty tier, the store can be mounted from the start.
	if err := makeDirs(d.path("")); err != nil {
		return err
	}
	_, err := d.build("", func(f *folder) error { return f.writeFile(manifest.Name, d.manifest.Bytes()) })
	if err != nil { // another part may have come first
		if begun, err := d.check(); begun || err != nil {
			return err
		}
	}
	return err
}

func (d *destination) build(below string, fill func(*folder) error) (written int64, err error) {
	if err := makeDirs(filepath.Dir(d.path(below))); err != nil {
		return 0, err
	}
	return build(d.path(below), filepath.Join(d.root, d.stagingPrefix(below)), fill)
}

// clean removes what a killed pack left of the tier and of these shards. It
// leaves alone the shards of other parts, which may be running.
func (d *destination) clean(shards []*shard) error {
	own := map[string]bool{d.stagingPrefix(""): true}
	for _, s := range shards {
		own[d.stagingPrefix(s.Path)] = true
	}
	entries, err := readDir(d.root)
	for i := 0; i < len(entries) && err == nil; i++ {
		if name := entries[i].Name(); own[name[:strings.LastIndexByte(name, '-')+1]] {
			err = discard(filepath.Join(d.root, name))
		}
	}
	return err
}

// has reports whether a shard is in place. A copy that was interrupted can
// leave part of one there, so its files must have the sizes that it lists.
func (d *destination) has(s *shard) (bool, error) {
	dir := d.path(s.Path)
	if entries, err := readDir(dir); err != nil || len(entries) == 0 {
		return false, err
	}
	if err := checkSizes(dir); err != nil {
		return false, fmt.Errorf("%s is damaged; remove it and run the same command again: %w", dir, err)
	}
	return true, nil
}

func checkSizes(dir string) error {
	stored, err := os.ReadFile(filepath.Join(dir, manifest.ChecksumsName))
	if err != nil {
		return err
	}
	list, err := checksum.ParseList(stored)
	if err != nil {
		return err
	}
	for _, name := range list.Paths() {
		info, err := os.Stat(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		if want := list[name].Size(); info.Size() != want {
			return fmt.Errorf("%s has %d bytes, but was written with %d", name, info.Size(), want)
		}
	}
	return nil
}
