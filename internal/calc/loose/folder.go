package loose

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unique"

	"github.com/cespare/xxhash/v2"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/rowwise"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
)

// A folder is one dataset of a source.
type folder struct {
	dir   source.Path
	tier  string
	names []string // the path from its tier
	// isCalculation is set if the user named a single calculation, which dir then is.
	isCalculation bool
	// listed has the entries if recognition has read them already.
	listed []source.Entry
	// lineage has the stats of the folders above dir and then of dir, to detect cycles
	// of links. above has the paths of the folders above dir.
	lineage []source.Info
	above   []source.Path
	place   exportPlace
}

// toModel returns f as a [calc.Folder].
func (src *looseSource) toModel(f folder) calc.Folder {
	listEntries := survey.Relist(f.dir, f.listed)
	f.listed = nil // so that the shards do not keep the entries in memory
	return calc.Folder{Dir: f.dir, ModTime: f.lineage[len(f.lineage)-1].ModTime, List: func() (calc.Contents, error) {
		if f.isCalculation {
			return src.contents(f, []member{newMember(f.dir.Base(), !f.lineage[0].IsDir)}, nil)
		}
		entries, err := listEntries()
		if err != nil {
			return calc.Contents{}, err
		}
		return src.list(f, entries)
	}}
}

// A member is a calculation in a folder.
type member struct {
	// Its name is stem+suffix. The suffix is .npz in any letter case, or empty for a
	// folder.
	stem, suffix string
	// linked is its place in an export, if it is a link into one.
	linked exportPlace
}

func newMember(name string, isNPZ bool) member {
	if isNPZ {
		// Intern the suffix, so that it does not keep the whole name in memory.
		return member{stem: strings.TrimSuffix(name, path.Ext(name)), suffix: unique.Make(path.Ext(name)).Value()}
	}
	return member{stem: name}
}

func (src *looseSource) list(f folder, entries []source.Entry) (_ calc.Contents, err error) {
	if f.place.ledger == nil && !src.isExport {
		if isExport, err := src.leaveOutExport(f.dir, entries); err != nil {
			return calc.Contents{}, err
		} else if isExport {
			return src.contents(f, nil, nil)
		}
	}
	if err := cmp.Or(src.checkListing(f.dir, f.place, entries), src.checkFolder(f, entries)); err != nil {
		return calc.Contents{}, err
	}
	members, others := make([]member, 0, len(entries)), []source.Entry(nil)
	for _, e := range entries {
		switch isNPZ := !e.IsDir && hasNPZSuffix(e.Name); {
		case isNPZ && !isAppleDouble(e.Name) && (!e.IsLink || e.Err != nil):
			members = append(members, newMember(e.Name, true))
		case isNPZ, e.IsDir, e.Err != nil && !source.IsLitter(e.Name):
			others = append(others, e)
		}
	}
	isCalculation, linked := make([]bool, len(others)), make([]exportPlace, len(others))
	bar := progress.New("listing", "folders", int64(len(others)))
	defer bar.Finish()
	err = parallel.For(len(others), parallel.IO, func(i int) (err error) {
		defer bar.Add(1)
		isCalculation[i], err = src.isCalculationEntry(f.dir, others[i])
		if isCalculation[i] && others[i].IsLink && f.place.ledger == nil && err == nil {
			linked[i], err = src.ledgerAround(f.dir.Join(others[i].Name))
		}
		return err
	})
	if err != nil {
		return calc.Contents{}, err
	}
	var folders []source.Entry
	for i, e := range others {
		if isCalculation[i] {
			m := newMember(e.Name, !e.IsDir)
			m.linked = linked[i]
			members = append(members, m)
		} else if !source.IsLitter(e.Name) { // a calculation's name may start with a dot, but a dataset's may not
			folders = append(folders, e)
		}
	}
	return src.contents(f, members, folders)
}

// leaveOutExport reports whether a folder among the user's own calculations is an
// export, and so must be skipped. One that has tiers is an error unless the log
// allows it: served as datasets, its tiers would show each calculation twice.
func (src *looseSource) leaveOutExport(dir source.Path, entries []source.Entry) (bool, error) {
	if !slices.ContainsFunc(entries, func(e source.Entry) bool { return e.IsDir && slices.Contains(calc.Tiers, e.Name) }) {
		marked, err := src.ledgerOf(dir, entries)
		return marked.ledger != nil, err
	}
	if holds, err := holdsTiers(survey.Start(dir)); !holds || err != nil {
		return false, err
	}
	return true, src.Log.LeaveOut("this folder", omission.Unmet(fmt.Errorf(
		"%s has tiers, but lies among other calculations. Move it out and name it as a source, or rename p1 and p2 if they are datasets", dir)))
}

// checkFolder refuses a folder whose content would otherwise be silently ignored,
// such as Zarr or a calculation without its scalars.json.
func (src *looseSource) checkFolder(f folder, entries []source.Entry) error {
	var cause error
	switch {
	case len(f.lineage) > calc.MaxDepth+1:
		return fmt.Errorf("%s: is nested too deeply: the limit is %d folders", f.dir, calc.MaxDepth)
	case hasFile(entries, func(name string) bool { return name == "zarr.json" || name == ".zgroup" || name == ".zarray" }):
		return fmt.Errorf("%s: Zarr in a folder of loose calculations is an %w; move it out, and name it as a source", f.dir, errors.ErrUnsupported)
	case hasFile(entries, isCalculationFile), src.isExport && hasOnlyArrays(entries):
		cause = fmt.Errorf("%s %w: it has arrays of a calculation, but no %s", f.dir, omission.ErrIncomplete, calc.ScalarsName)
	case src.isExport && source.OnlyLitter(entries) && !slices.ContainsFunc(entries, func(e source.Entry) bool { return e.IsDir || !isLitter(e.Name) }):
		cause = fmt.Errorf("%s %w: it is empty. Run the export or its copy again", f.dir, omission.ErrIncomplete)
	default:
		return nil
	}
	return src.Log.LeaveOut("this folder", cause)
}

// hasOnlyArrays reports whether entries look like a subfolder of a calculation, such
// as atoms.
func hasOnlyArrays(entries []source.Entry) bool {
	return hasFile(entries, calc.IsArray) && !slices.ContainsFunc(entries, func(e source.Entry) bool { return e.IsDir || hasNPZSuffix(e.Name) })
}

// isCalculationEntry reports whether a folder or a .npz file is a calculation. Every
// .npz file is one, except for the AppleDouble files of macOS.
func (src *looseSource) isCalculationEntry(dir source.Path, e source.Entry) (bool, error) {
	if e.IsDir {
		scalars, err := dir.Join(e.Name).Join(calc.ScalarsName).Stat()
		if isOutage(err) || scalars.IsDir { // a folder named scalars.json is a calculation with that id
			return false, err
		}
		if err != nil || src.isExport {
			return err == nil, nil // any other error is reported when it is listed as a dataset
		}
		if _, err := dir.Join(e.Name).Join(calc.AtomicNumbers).Stat(); err == nil { // saves listing the folder
			return true, nil
		}
		inside := survey.Start(dir.Join(e.Name))
		err = inside.Read()
		return err == nil && isCalculationFolder(inside), err
	}
	if e.Err != nil || !isAppleDouble(e.Name) {
		return e.Err == nil, nil
	}
	file, err := dir.Join(e.Name).Open()
	if err != nil {
		return false, err
	}
	defer file.CloseIdle()
	const magic = "\x00\x05\x16\x07"
	start := make([]byte, min(file.Size(), int64(len(magic))))
	_, err = file.ReadAt(start, 0)
	return string(start) != magic, err
}

// subfolder returns the folder for an entry of parent. If the entry cannot be
// reached, the error is reported when that folder is listed.
func (src *looseSource) subfolder(parent folder, e source.Entry) (_ folder, err error) {
	f := folder{
		dir: parent.dir.Join(e.Name), tier: parent.tier, names: append(slices.Clip(parent.names), e.Name),
		above: append(slices.Clip(parent.above), parent.dir), place: parent.place.inside(e.Name),
	}
	info := source.Info{ModTime: parent.lineage[len(parent.lineage)-1].ModTime}
	if e.Err == nil {
		if info, err = parent.dir.StatEntry(e); err != nil {
			return f, err
		}
	}
	f.lineage = append(slices.Clip(parent.lineage), info)
	if e.IsLink && e.Err == nil && f.place.ledger == nil { // it may lead into an export
		f.place, err = src.ledgerAround(f.dir)
	}
	return f, err
}

func (src *looseSource) contents(f folder, members []member, folders []source.Entry) (calc.Contents, error) {
	c := calc.Contents{Folders: make(map[string]calc.Folder)}
	for _, e := range folders {
		if e.Err != nil && src.Log.LeaveOut("what may be calculations", e.Err) == nil {
			continue
		}
		inner, err := src.subfolder(f, e)
		if err != nil {
			return c, err
		}
		if !slices.ContainsFunc(f.lineage, inner.lineage[len(f.lineage)].SameFolder) { // skip a link to an ancestor, which is served already
			c.Folders[filename.Of(e.Name)] = src.toModel(inner)
		}
	}
	slices.SortFunc(members, func(a, b member) int {
		return cmp.Or(strings.Compare(a.stem, b.stem), strings.Compare(a.suffix, b.suffix))
	})
	var found []calc.Finding
	for len(members) > 0 {
		n := shardLength(members)
		found, members = append(found, src.shard(f, members[:n])), members[n:]
	}
	c.Shards, c.Index = len(found), func([]calc.Finding) ([]calc.Finding, error) {
		for range found {
			src.OnShard()
		}
		return found, nil
	}
	return c, nil
}

// shardLength returns how many of the first members form a shard, which is processed
// together and shares an index file. The boundaries depend on a hash of the names,
// so a new file changes only one shard.
func shardLength(members []member) int {
	const usual, most = 1024, 8192
	for n := 1; n < len(members); n++ {
		if members[n].stem != members[n-1].stem && (n >= most || xxhash.Sum64String(members[n].stem)%usual == 0) {
			return n
		}
	}
	return len(members)
}

func (src *looseSource) shard(f folder, members []member) (found calc.Finding) {
	stems, suffixes := make([]string, len(members)), make([]string, len(members))
	linked := make(map[int]exportPlace)
	for i, m := range members {
		stems[i], suffixes[i] = m.stem, m.suffix
		if m.linked.ledger != nil {
			linked[i] = m.linked
		}
		if i > 0 && m.stem == stems[i-1] && found.Fault == nil {
			cause := fmt.Errorf("%s and %s are the same calculation; keep one of them", f.dir.Join(m.stem+suffixes[i-1]), f.dir.Join(m.stem+m.suffix))
			found.Fault = src.Log.LeaveOut("this check", omission.Unmet(cause))
		}
	}
	s := &shard{looseSource: src, folder: f, stems: calc.JoinNames(stems), suffixes: suffixes, linked: linked, owner: cache.NewOwner()}
	names := s.stems
	if slices.ContainsFunc(stems, func(stem string) bool { return nameOf(stem) != stem }) {
		for i := range stems {
			stems[i] = nameOf(stems[i])
		}
		names = calc.JoinNames(stems)
	}
	// A record depends on where its calculation is served, so that is part of the
	// index's key.
	index := src.IndexFile(strings.Join([]string{f.dir.String(), stems[0], path.Join(f.names...), fmt.Sprint(src.isExport)}, "\x00"))
	reader := rowwise.New(s, rowwise.Options{Names: names, Cache: f.dir.Cache(), HasBasis: f.tier != calc.Tiers[0], Layouts: &src.layouts, Index: index, BasisFile: s.basisFile, Log: src.Log})
	found.Shard = &calc.Shard{Reader: reader, Name: "file", Dir: f.dir, Names: names, Owner: cache.NewOwner()}
	return found
}

// nameOf returns the directory name for a stem. It keeps long names unchanged, since
// export may have added a suffix to an id that was already of the maximum length.
func nameOf(stem string) string {
	if len(stem) > 200 && !strings.ContainsFunc(stem, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return stem
	}
	return filename.Of(stem)
}
