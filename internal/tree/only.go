package tree

import (
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/views"
)

// Globs pick files of a tree. A glob picks a file if it matches consecutive
// names in the file's path: its name, the end of its path, or a folder above it.
// One that starts with a slash must match from the root on. A malformed glob
// picks nothing.
type Globs []string

// pick reports whether a glob matches the end of a slash-separated path.
func (g Globs) pick(at string) bool {
	return slices.ContainsFunc(g, func(glob string) bool {
		tail := "/" + at
		glob = strings.TrimSuffix(glob, "/")
		if !strings.HasPrefix(glob, "/") {
			names := strings.Split(at, "/")
			tail = strings.Join(names[max(len(names)-strings.Count(glob, "/")-1, 0):], "/")
		}
		matches, _ := path.Match(glob, tail)
		return matches
	})
}

// A Batch is a directory two levels below the folder of a source's batches, such as
// batches/toy/seed_0/000000. Globs also pick its files by their paths without those two
// levels, so toy/2.npy picks a layer and its batches alike.
type Batch interface {
	views.Dir
	// IndexName names the file with the row numbers, which is kept with any other.
	IndexName() string
}

// pickIn reports whether the globs pick an entry of dir, whose path is at.
func (g Globs) pickIn(at string, dir views.Dir, name string) bool {
	_, isBatch := dir.(Batch)
	return g.pick(path.Join(at, name)) || isBatch && g.pick(path.Join(at, "../..", name))
}

// Exactly returns the glob that picks one path of the tree, with all below it.
func Exactly(at string) string { return "/" + globEscaper.Replace(at) }

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// A Finding is the result of a search for a file that globs pick.
type Finding int

// A search is undecided if it was too long, or if something could not be read.
const (
	NonePicked Finding = iota
	Undecided
	SomePicked
)

// A search's budget is counted in names read. A folder gets less than a view, because it is
// searched each time that its parent is listed, and a view only once.
const (
	viewBudget   = 1_000_000
	folderBudget = 10_000
	// enteringCost is the cost of entering a folder. It is high, since that may read the source.
	enteringCost = 100
)

// Search finds out whether the globs pick any file of a view.
func (g Globs) Search(view *View) (found Finding) {
	for _, graft := range view.Grafts {
		for above := graft.Path; above != "."; above = path.Dir(above) {
			if g.pick(above) {
				return SomePicked
			}
		}
		if dir, ok := graft.Node.(views.Dir); ok && found != SomePicked {
			found = max(found, g.searchBelow(graft.Path, dir, new(viewBudget)))
		}
	}
	return found
}

func (g Globs) searchBelow(at string, dir views.Dir, budget *int) (found Finding) {
	entries, err := Entries(dir)
	if err != nil {
		return Undecided
	}
	var folders []int
	for i, entry := range entries {
		if g.pickIn(at, dir, entry.Name) {
			return SomePicked
		}
		if entry.IsDir {
			folders = append(folders, i)
		}
		// Stop while there is enough left to enter the folders seen so far.
		*budget--
		if *budget < 2*len(folders)*enteringCost {
			found = Undecided
			break
		}
	}
	for k := 0; k < len(folders) && found != SomePicked; k++ {
		*budget -= enteringCost
		if *budget < 0 {
			return Undecided
		}
		found = max(found, g.searchInside(at, dir, folders[k], budget))
	}
	return found
}

// searchInside searches the folder at position i of dir.
func (g Globs) searchInside(at string, dir views.Dir, i int, budget *int) Finding {
	entry, _ := dir.Entry(i)
	child, err := dir.Child(i)
	if err != nil {
		return Undecided
	}
	return g.searchBelow(path.Join(at, entry.Name), child.(views.Dir), budget)
}

// Filter returns the tree with only the files that the globs pick. It also hides each folder
// that a short search shows to have no such file. A folder that a glob picks is not wrapped,
// so it keeps its optional interfaces.
func (g Globs) Filter(root views.Dir) views.Dir { return &filteredDir{Dir: root, globs: g} }

// A filteredDir has a vacant position for each entry that its globs do not pick.
type filteredDir struct {
	views.Dir
	globs Globs
	path  string
}

func (d *filteredDir) SetVersion() source.Digest { return SetVersion(d.Dir) }
func (d *filteredDir) Unfiltered() views.Dir     { return Unfiltered(d.Dir) }

func (d *filteredDir) Entry(i int) (views.Entry, bool) {
	entry, ok := d.Dir.Entry(i)
	if batch, isBatch := d.Dir.(Batch); isBatch && ok && entry.Name == batch.IndexName() {
		return entry, d.globs.searchBelow(d.path, batch, new(viewBudget)) != NonePicked
	}
	return entry, ok && (d.globs.pickIn(d.path, d.Dir, entry.Name) ||
		entry.IsDir && d.globs.searchInside(d.path, d.Dir, i, new(folderBudget)) != NonePicked)
}

func (d *filteredDir) Child(i int) (views.Node, error) {
	entry, ok := d.Entry(i)
	if !ok {
		return nil, views.ErrNotFound
	}
	child, err := d.Dir.Child(i)
	at := path.Join(d.path, entry.Name)
	if dir, isDir := child.(views.Dir); isDir && err == nil && !d.globs.pick(at) {
		return &filteredDir{dir, d.globs, at}, nil
	}
	return child, err
}
