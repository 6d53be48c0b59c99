// Package onefile makes a dataset of calculations that are stored in one large file,
// such as a database. Listing them takes a walk through the whole file, so the
// result goes into the saved index. If the format is a [Finder], one calculation can
// be looked up without the walk.
package onefile

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"sort"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/rowwise"
	"github.com/shardfs/shardfs/internal/source"
)

// shardLength is the number of calculations in a shard, which is processed together
// and shares an index file.
const shardLength = 2048

// A Member is a calculation in the file.
type Member struct {
	// Key is what the format uses to locate the calculation, such as a row id.
	Key int64
	// Path names the calculation within the file. Its last element is the id.
	Path string
}

// A File is one version of the source file.
type File struct {
	Store *calc.Store
	At    source.Path
	Info  source.Info

	layouts rowwise.Layouts
}

// Folder returns a [calc.Folder] in the file, whose contents come from list.
func (f *File) Folder(list func() (calc.Contents, error)) calc.Folder {
	return calc.Folder{Dir: f.At, ModTime: f.Info.ModTime, List: list}
}

// A Format reads the calculations of one dataset in a [File].
type Format interface {
	// Walk calls add for each calculation, in order. isWhole is false if the log
	// allowed it to leave some out.
	Walk(add func(Member)) (isWhole bool, err error)
	// Describe adds a calculation's scalars and files to a record that already has its
	// id and its dataset. Its errors need not name the calculation.
	Describe(r *rowwise.Record, m Member) error
}

// A Finder is a [Format] whose ids are unique, and that can look one up without a
// walk.
type Finder interface {
	Find(id string) (m Member, found bool, err error)
}

// A Dataset is the calculations of a [Format].
type Dataset struct {
	*File
	format Format
	path   string
	// IsWholeFile is set if the file holds only this dataset. The file's size is then
	// counted as the dataset's.
	IsWholeFile bool
	runs        func() ([]run, error)
}

// A run is the members of a shard.
type run struct {
	Keys  []int64
	Paths calc.Names
}

// Dataset returns the dataset of a format, to be served at a path below the tier.
func (f *File) Dataset(path string, format Format) *Dataset {
	d := &Dataset{File: f, format: format, path: path}
	d.runs = parallel.Once(d.loadRuns)
	return d
}

// Contents returns the dataset as the contents of a [calc.Folder].
func (d *Dataset) Contents() (calc.Contents, error) {
	c := calc.Contents{Shards: 1, Index: d.index}
	if finder, ok := d.format.(Finder); ok {
		c.Find = func(name string) (*calc.Shard, error) {
			m, found, err := finder.Find(name)
			if !found {
				return nil, cmp.Or(err, calc.ErrAbsent)
			}
			return d.shard(run{[]int64{m.Key}, calc.JoinNames([]string{m.Path})}, "", calc.IndexFile{}, 0), nil
		}
	}
	return c, nil
}

func (d *Dataset) indexFile(part string) calc.IndexFile {
	return d.Store.IndexFile(fmt.Sprint(d.At, "\x00", d.path, "\x00", part))
}

// A walk is what the saved index keeps of the members.
type walk struct {
	Version source.Digest
	Runs    []run
}

// walkMagic must change whenever the type walk or the rules for what is a member do.
const walkMagic = "shardfs members 2\n"

func (d *Dataset) loadRuns() ([]run, error) {
	file, version := d.indexFile("members"), d.Info.Inputs().Exact()
	var saved walk
	if file.LoadValue(walkMagic, &saved) && saved.Version == version {
		return saved.Runs, nil
	}
	var (
		runs  []run
		keys  []int64
		paths []string
	)
	endRun := func() {
		runs, keys, paths = append(runs, run{slices.Clone(keys), calc.JoinNames(paths)}), keys[:0], paths[:0]
	}
	isWhole, err := d.format.Walk(func(m Member) {
		keys, paths = append(keys, m.Key), append(paths, m.Path)
		if len(keys) == shardLength {
			endRun()
		}
	})
	if len(keys) > 0 {
		endRun()
	}
	if isWhole && err == nil {
		file.SaveValue(walkMagic, walk{version, runs})
	}
	return runs, err
}

func count(runs []run) int {
	if len(runs) == 0 {
		return 0
	}
	return (len(runs)-1)*shardLength + len(runs[len(runs)-1].Keys)
}

// Len returns the number of calculations. The first call may have to walk the file.
func (d *Dataset) Len() (int, error) {
	runs, err := d.runs()
	return count(runs), err
}

// Position returns the number of calculations before m. The format's keys must be in
// ascending order.
func (d *Dataset) Position(m Member) (int, error) {
	runs, err := d.runs()
	return sort.Search(count(runs), func(i int) bool { return runs[i/shardLength].Keys[i%shardLength] >= m.Key }), err
}

func (d *Dataset) index([]calc.Finding) ([]calc.Finding, error) {
	runs, err := d.runs()
	if err != nil {
		return nil, err
	}
	if d.IsWholeFile && len(runs) == 0 {
		return nil, fmt.Errorf("%s: holds no calculations", d.At)
	}
	d.Store.OnShard()
	found := make([]calc.Finding, len(runs))
	for i, r := range runs {
		var share int64
		if d.IsWholeFile {
			share = d.Info.Size / int64(count(runs))
		}
		name := fmt.Sprint(i)
		found[i].Shard = d.shard(r, name, d.indexFile(name), share)
	}
	return found, nil
}

func (d *Dataset) shard(r run, name string, index calc.IndexFile, share int64) *calc.Shard {
	ids := make([]string, len(r.Keys))
	for i := range ids {
		ids[i] = path.Base(r.Paths.At(i))
	}
	names := calc.NamesOf(ids)
	if names.Text == r.Paths.Text {
		names = r.Paths // share the memory
	}
	reader := rowwise.New(&shard{d, r, share}, rowwise.Options{Names: names, Cache: d.At.Cache(), HasBasis: true, Layouts: &d.layouts, Index: index, Log: d.Store.Log})
	return &calc.Shard{Reader: reader, Name: name, Dir: d.At, Names: names, Owner: cache.NewOwner()}
}

// A shard is the [rowwise.Format] of a run.
type shard struct {
	*Dataset
	run
	share int64 // of the file's bytes, for each calculation
}

func (s *shard) Location(row int) string {
	return fmt.Sprintf("%s: calculation %s", s.At, s.Paths.At(row))
}

// Version needs no stat, since every read of the file checks its version.
func (s *shard) Version(int) (source.Inputs, int64, error) { return s.Info.Inputs(), s.share, nil }

func (s *shard) Record(row int) (*rowwise.Record, error) {
	m := Member{s.Keys[row], s.Paths.At(row)}
	r := &rowwise.Record{Inputs: s.Info.Inputs(), Stamp: func() (calc.Stamp, error) {
		return calc.Stamp{Text: fmt.Sprint(s.Info.Size, s.Info.ModTime.Unix(), m.Key)}, nil
	}}
	r.Set(calc.CalcID.Name, path.Base(m.Path))
	r.Set(calc.DatasetName.Name, s.path)
	if err := s.format.Describe(r, m); err != nil {
		return nil, fmt.Errorf("%s: %w", s.Location(row), err)
	}
	for i := range r.Files {
		r.Files[i].Inputs = r.Inputs
	}
	return r, nil
}
