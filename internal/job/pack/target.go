package pack

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/atomicfile"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/omol/manifest"
	"github.com/shardfs/shardfs/internal/format/checksum"
	"github.com/shardfs/shardfs/internal/format/zarrwrite"
	"github.com/shardfs/shardfs/internal/job/destination"
	"github.com/shardfs/shardfs/internal/source/local"
)

// A target is one tier of the store being written. Any number of packs may
// work on it at once. They need no locks, which Lustre may lack, because all
// that they publish is folders, and renaming one fails if another is in place.
type target struct {
	root, tier string
	manifest   *manifest.Manifest
	// descriptors is a semaphore that limits the files open for writing.
	descriptors chan struct{}
}

// newTarget returns a target whose manifest lists no shard yet.
func newTarget(opts Options) *target {
	// The sources take up to half of the descriptors.
	turns := make(chan struct{}, min(max(local.DescriptorShare(1)/4, 1), parallel.IO))
	return &target{opts.To, opts.Tier, &manifest.Manifest{Format: 1, Provenance: opts.Provenance}, turns}
}

func (t *target) path(below string) string { return filepath.Join(t.root, t.tier, below) }

// stagingPrefix returns the start of the temporary name of a shard, or of the tier if
// below is empty. Such folders lie beside the tier, where no reader looks.
func (t *target) stagingPrefix(below string) string {
	sum := sha256.Sum256([]byte(t.tier + "/" + below))
	return fmt.Sprintf(".packing-%x-", sum[:8])
}

// check fails if the destination holds anything but this pack. It reports whether the tier
// has been published already.
func (t *target) check() (begun bool, err error) {
	entries, err := readDir(t.root)
	if err != nil {
		return false, err
	}
	var (
		packed  bool
		foreign string
	)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case slices.Contains(calc.Tiers, name):
			found, err := t.checkTier(name)
			if err != nil {
				return false, err
			}
			packed, begun = packed || found, begun || found && name == t.tier
		case name == zarrwrite.MetadataName, entry.IsDir() && !strings.HasPrefix(name, ".") && name != "lost+found":
			foreign = name
		}
	}
	// It could be a tier, a dataset or a shard of another store.
	if foreign != "" && !packed {
		return false, fmt.Errorf("%s already holds %s; pack into a new or empty folder", t.root, foreign)
	}
	return begun, nil
}

// refuseOthers keeps the new store out of the sources and out of any other
// store, in which it would appear as datasets.
func (t *target) refuseOthers(sources []string) error {
	guard, own := destination.NewGuard(sources...), destination.NewGuard(t.path(""))
	for _, src := range sources {
		if filepath.IsAbs(src) && own.OutsideSources(src) != nil {
			return fmt.Errorf("%s holds the source %s, and sources are never written to", t.path(""), src)
		}
	}
	if destination.IsPacked(t.root) { // its first run was checked, and it may have the name of a tier
		return guard.OutsideSources(t.path(""))
	}
	return cmp.Or(guard.OutsideSources(t.path("")), guard.Outside(t.root), destination.NotInExport(t.root))
}

// checkTier reports whether a tier has a manifest, and refuses another store's.
func (t *target) checkTier(tier string) (bool, error) {
	dir := filepath.Join(t.root, tier)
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
	sameCommand := slices.Equal(found.Sources, t.manifest.Sources) && slices.Equal(found.Selection, t.manifest.Selection)
	sameLists := found.IDLists == "" || found.IDLists == t.manifest.IDLists
	switch {
	case tier == t.tier && slices.Equal(found.Shards, t.manifest.Shards), tier != t.tier && sameCommand && sameLists:
		return true, nil
	case sameCommand:
		return false, fmt.Errorf("%s holds a different store: the sources, a list of ids or --shard-size have changed since it was begun; pack into a new folder, or remove this one", dir)
	default:
		return false, fmt.Errorf("%s holds a different store, packed from %q with the flags %q, and not %q with %q; pack into a new folder, or remove this one",
			dir, found.Sources, found.Selection, t.manifest.Sources, t.manifest.Selection)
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
func (t *target) begin() error {
	if begun, err := t.check(); begun || err != nil {
		return err
	}
	// With an empty tier, the store can be mounted from the start.
	if err := makeDirs(t.path("")); err != nil {
		return err
	}
	_, err := t.build("", func(f *folder) error { return f.writeFile(manifest.Name, t.manifest.Bytes()) })
	if err != nil { // another part may have come first
		if begun, err := t.check(); begun || err != nil {
			return err
		}
	}
	return err
}

// raiseFormat raises the format in the published manifest. It must be called before
// publishing a shard in a higher format than planned, so that a release which cannot read
// the shard refuses the store.
func (t *target) raiseFormat(format int) error {
	path := t.path(manifest.Name)
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	found, err := manifest.Parse(text)
	if err != nil || found.Format >= format {
		return err
	}
	found.Format = format
	return atomicfile.Write(path, atomicfile.Options{Mode: 0o644, Sync: true}, func(w io.Writer) error {
		_, err := w.Write(found.Bytes())
		return err
	})
}

func (t *target) build(below string, fill func(*folder) error) (written int64, err error) {
	if err := makeDirs(filepath.Dir(t.path(below))); err != nil {
		return 0, err
	}
	return build(t.path(below), t.stagingPath(below), t.descriptors, fill)
}

// stagingPath is stagingPrefix as a path.
func (t *target) stagingPath(below string) string {
	return filepath.Join(t.root, t.stagingPrefix(below))
}

// withdraw removes a shard from the store. The manifest still lists it, so readers see
// that it is missing.
func (t *target) withdraw(s *shard) error {
	if err := refuseForeignFiles(t.path(s.Path)); err != nil {
		return err
	}
	aside := t.stagingPath(s.Path) + rand.Text()
	if err := os.Rename(t.path(s.Path), aside); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return discard(aside)
}

// clean removes what a killed pack left of the tier and of these shards. It
// leaves alone the shards of other parts, which may be running.
func (t *target) clean(shards []*shard) error {
	own := map[string]bool{t.stagingPrefix(""): true}
	for _, s := range shards {
		own[t.stagingPrefix(s.Path)] = true
	}
	entries, err := readDir(t.root)
	for i := 0; i < len(entries) && err == nil; i++ {
		name := entries[i].Name()
		if own[name[:strings.LastIndexByte(name, '-')+1]] {
			err = discard(filepath.Join(t.root, name))
		}
	}
	return err
}

// has reports whether a shard is in place. An interrupted copy can leave part of one
// there, so it also checks that each file has the size that the list of checksums gives.
func (t *target) has(s *shard) (bool, error) {
	dir := t.path(s.Path)
	if entries, err := readDir(dir); err != nil || len(entries) == 0 {
		return false, err
	}
	if err := checkSizes(dir); err != nil {
		return false, fmt.Errorf("%s is damaged; remove it and run the same command again: %w", dir, err)
	}
	return true, nil
}

func readList(dir string) (checksum.List, error) {
	stored, err := os.ReadFile(filepath.Join(dir, manifest.ChecksumsName))
	if err != nil {
		return nil, err
	}
	return checksum.ParseList(stored)
}

func refuseForeignFiles(dir string) error {
	list, err := readList(dir)
	if err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && list[name] == nil && name != manifest.ChecksumsName {
			err = fmt.Errorf("%s is in the way: pack has not written it, and its shard has to be replaced. Move or remove it", filepath.Join(dir, name))
		}
		return err
	})
}

func checkSizes(dir string) error {
	list, err := readList(dir)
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
