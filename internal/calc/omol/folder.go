// Package omol reads and writes Zarr stores in the layout of OMol25. These come from
// the program that converts OMol25, which the comments here call "the writer", or
// from `shardfs pack`, which can store any calculations.
//
// A dataset is a folder of shards. A shard is a Zarr group. Its attributes list its
// calculations' ids. Each of its arrays concatenates the calculations' elements, and
// an array of offsets says where each calculation starts.
//
// All variants share the code for folders, markers, the manifest, checksums and the
// saved index. Only the arrays differ: OMol25 and pack format 1 have arrays for
// particular quantities, while pack format 2 (general.go) has three arrays that hold
// any calculation.
package omol

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
)

const (
	shardSuffix = ".zarr"
	// firstArray is the array that the writer creates first.
	firstArray = "scalar_f8"
)

// A store is one source of shards.
type store struct {
	*calc.Store
	layouts layoutSet
}

// Open returns the folder that a source adds to each tier. The source may be a
// store, a tier, a dataset or a shard. top must already have been read.
func Open(into *calc.Store, top *survey.Folder) (map[string]calc.Folder, error) {
	places, err := place(top)
	if err != nil {
		return nil, err
	}
	s, tiers := &store{Store: into}, make(map[string]calc.Folder)
	for _, entry := range top.Entries() {
		match := archiveName.FindStringSubmatch(entry.Name)
		if match != nil && slices.Contains(calc.Tiers, match[1]) && mayHoldShards(entry, top.Entries()) {
			if err := s.Log.LeaveOut("this tier", errArchive(top.Join(entry.Name))); err != nil {
				return nil, err
			}
		}
	}
	for tier, f := range places {
		if f.mayBePacked {
			if err := s.readManifest(&f); err != nil {
				return nil, err
			}
		}
		model := s.toModel(f).Below(f.below...)
		if f.packFormat > 0 {
			model.Format = fmt.Sprint("packed store, format ", f.packFormat)
		}
		tiers[tier] = model
	}
	return tiers, nil
}

// A folder is a tier or a dataset of a store.
type folder struct {
	dir     source.Path
	below   []string       // the names that lead to it from its tier
	isShard bool           // dir is itself a shard, because the user named one
	listed  []source.Entry // the entries that recognition has already read, or nil
	lineage []source.Info  // of dir and the folders above it, to notice cycles of links

	expected    *manifestNode // what the manifest of a packed store lists here
	hasManifest bool          // its tier has one, which need not list this folder
	packFormat  int           // of that manifest, if it was read for this folder
	mayBePacked bool          // it is worth looking for a manifest
	inWholeTier bool          // its tier's folder is present, so a missing manifest is a loss
}

// toModel returns f as a [calc.Folder].
func (s *store) toModel(f folder) calc.Folder {
	listEntries := survey.Relist(f.dir, f.listed)
	return calc.Folder{Dir: f.dir, ModTime: f.lineage[len(f.lineage)-1].ModTime, List: func() (c calc.Contents, err error) {
		shards := []source.Path{f.dir}
		if !f.isShard {
			shards, c.Folders, err = s.list(f, listEntries)
		}
		c.Shards, c.Index = len(shards), func(earlier []calc.Finding) ([]calc.Finding, error) { return s.index(f, shards, earlier) }
		return c, err
	}}
}

// list returns the shards of f, and its subfolders.
func (s *store) list(f folder, listEntries func() ([]source.Entry, error)) (shards []source.Path, nested map[string]calc.Folder, err error) {
	entries, err := listEntries()
	if errors.Is(err, fs.ErrNotExist) && f.expected != nil {
		return nil, nil, s.Log.LeaveOut("this dataset", lostPart(f.dir))
	}
	if err != nil {
		return nil, nil, err
	}
	if cause := f.checkIsDataset(entries); cause != nil {
		return nil, nil, s.Log.LeaveOut("this folder", cause)
	}
	entries = f.withExpected(entries)
	var folders []source.Entry
	for _, entry := range entries {
		switch {
		case source.IsLitter(entry.Name):
		case mayHoldShards(entry, entries): // indexing reports an entry that is not a folder
			shards = append(shards, f.dir.Join(entry.Name))
		case entry.IsDir || entry.Err != nil:
			folders = append(folders, entry)
		}
	}
	err = parallel.For(len(folders), parallel.IO, func(i int) (err error) {
		if entry := &folders[i]; entry.Err == nil {
			entry.Info, err = f.dir.StatEntry(*entry)
		}
		return err
	})
	nested = make(map[string]calc.Folder)
	for i := 0; i < len(folders) && err == nil; i++ {
		err = s.addSubfolder(f, folders[i], nested)
	}
	return shards, nested, err
}

// checkIsDataset returns an error if the entries show that the folder cannot be
// served as a dataset.
func (f folder) checkIsDataset(entries []source.Entry) error {
	isTier := len(f.below) == 0
	onlyFiles := !slices.ContainsFunc(entries, func(e source.Entry) bool {
		return (e.IsDir || e.Err != nil || mayHoldShards(e, entries)) && !source.IsLitter(e.Name)
	})
	switch {
	case f.expected == nil && (source.OnlyLitter(entries) || isTier && onlyFiles): // a copy makes folders before it fills them
		return fmt.Errorf("%s %w: it is empty. Let its copy finish, mount its filesystem, or remove it", f.dir, omission.ErrIncomplete)
	case hasEntry(entries, metadataName) && hasEntry(entries, firstArray):
		return fmt.Errorf("%s: a shard whose name does not end in %s is an %w; rename it", f.dir, shardSuffix, errors.ErrUnsupported)
	case onlyFiles && slices.ContainsFunc(entries, func(e source.Entry) bool { return path.Ext(e.Name) == ".npz" }), hasEntry(entries, "scalars.json"):
		return fmt.Errorf("%s: loose calculations inside a store are an %w; move them out, and name their folder as a source", f.dir, errors.ErrUnsupported)
	case len(f.lineage) > calc.MaxDepth+1:
		return fmt.Errorf("%s: is nested too deeply: the limit is %d folders", f.dir, calc.MaxDepth)
	}
	return nil
}

func hasEntry(sorted []source.Entry, name string) bool {
	_, found := slices.BinarySearchFunc(sorted, name, func(e source.Entry, name string) int { return strings.Compare(e.Name, name) })
	return found
}

var archiveName = regexp.MustCompile(`^(.+?)\.(zip|tar|tar\.\w+|tgz|7z)$`)

// mayHoldShards reports whether an entry is a shard, or an archive that has no
// unpacked copy beside it.
func mayHoldShards(entry source.Entry, neighbours []source.Entry) bool {
	if strings.HasSuffix(entry.Name, shardSuffix) {
		return true
	}
	match := archiveName.FindStringSubmatch(entry.Name)
	return match != nil && !entry.IsDir && !hasEntry(neighbours, match[1])
}

func errArchive(at source.Path) error {
	return fmt.Errorf("%s: an archive inside a store is an %w; unpack it, or move it out", at, errors.ErrUnsupported)
}

func (s *store) addSubfolder(parent folder, entry source.Entry, nested map[string]calc.Folder) error {
	dir := parent.dir.Join(entry.Name)
	switch {
	case entry.Err != nil:
		// An entry that cannot be read now, such as a dangling link, may be a dataset.
		// List it as one, so that it fails until it becomes readable and the other
		// datasets still work.
		if s.Log.LeaveOut("what may be a dataset", entry.Err) == nil {
			return nil
		}
		entry.ModTime = parent.lineage[len(parent.lineage)-1].ModTime
	case slices.ContainsFunc(parent.lineage, entry.SameFolder): // a link to an ancestor, which is served already
		return nil
	}
	f := folder{
		dir: dir, below: append(slices.Clip(parent.below), entry.Name), lineage: append(slices.Clip(parent.lineage), entry.Info),
		expected: parent.expected.at(entry.Name), hasManifest: parent.hasManifest, inWholeTier: parent.inWholeTier,
	}
	if entry.IsLink && entry.Err == nil && !f.hasManifest { // it may lead into a packed store
		if err := s.readManifest(&f); err != nil {
			return err
		}
	}
	nested[filename.Of(entry.Name)] = s.toModel(f)
	return nil
}
