package acts

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// A branch is one folder at the top of /acts: a model, or the models whose keys
// start with the same name. If the storage fails for any part of it, none of it is
// served until the storage recovers.
type branch struct {
	log    *omission.Log
	top    *survey.Folder            // the source
	folder *survey.Folder            // top itself, if the source is one model's folder
	find   func() (*findings, error) // reads the branch, once
	load   func() (*state, error)    // applies the view's options to that, once
}

// findings are the shards and holes that a branch has.
type findings struct {
	shards []*shard // the sound ones
	holes  []hole
}

// A state is the part of a branch that is served.
type state struct {
	models []*model
	holes  []hole
}

// A hole is a folder that has or may have examples, but cannot be served.
type hole struct {
	place
	cause error
	// refusal is the error of every file that needs the folder. It is nil if the log
	// allowed leaving the folder out.
	refusal error
}

func findBranches(log *omission.Log, top *survey.Folder) ([]*branch, error) {
	c, err := search(top, top, nil)
	if err != nil {
		return nil, err
	}
	newBranch := func(folder *survey.Folder) *branch {
		b := &branch{log: log, top: top, folder: folder}
		b.find = parallel.Once(b.read)
		return b
	}
	if one, err := isOneModel(top, c.shards); one || err != nil {
		return []*branch{newBranch(top)}, err
	}
	folders := slices.Concat(c.shards, c.stubs, c.tooDeep)
	for _, f := range c.unread {
		folders = append(folders, f.Folder)
	}
	byName := make(map[string]*branch)
	for _, f := range folders {
		if name := f.Below(top)[0]; byName[name] == nil {
			byName[name] = newBranch(f.Ancestor(top, 1))
		}
	}
	var branches []*branch
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		branches = append(branches, byName[name])
	}
	return branches, nil
}

// grafts returns the branch's models. If the user may not read all of the branch, it
// returns a folder that tries again at each use, so that the rest of the cache is
// still served.
func (b *branch) grafts(withBatches bool) ([]tree.Graft, error) {
	info, err := b.top.Info()
	if err != nil {
		return nil, err
	}
	graftsOf := func(s *state) []tree.Graft {
		if withBatches {
			return append(s.grafts(info.ModTime), s.batchGrafts(info.ModTime)...)
		}
		return s.grafts(info.ModTime)
	}
	s, err := b.load()
	if err == nil {
		return graftsOf(s), nil
	}
	if !errors.Is(err, fs.ErrPermission) {
		return nil, err
	}
	retried := func(top string) tree.Graft {
		at := top + "/" + b.folder.Name
		return tree.Graft{Path: at, Node: tree.Lazy(info.ModTime, func() (views.Dir, error) {
			s, err := b.load()
			if err != nil {
				return nil, err
			}
			return folderAt(at, graftsOf(s))
		})}
	}
	if withBatches {
		return []tree.Graft{retried("acts"), retried("batches")}, nil
	}
	return []tree.Graft{retried("acts")}, nil
}

// folderAt returns the folder that some grafts make at a path.
func folderAt(at string, grafts []tree.Graft) (_ views.Dir, err error) {
	grafts = slices.DeleteFunc(grafts, func(g tree.Graft) bool { return !filename.IsWithin(g.Path, at) })
	root := tree.NewFolder(time.Time{})
	for i := 0; i < len(grafts) && err == nil; i++ {
		err = root.Graft(grafts[i])
	}
	if err != nil || len(grafts) == 0 {
		return root, err
	}
	node, err := tree.Resolve(root, at)
	dir, _ := node.(views.Dir)
	return dir, err
}

func failingFolder(at string, modTime time.Time, refusal error) tree.Graft {
	return tree.Graft{Path: at, Node: tree.Lazy(modTime, func() (views.Dir, error) { return nil, refusal })}
}

// grafts returns the models, and a failing folder for each hole. If nothing of a
// hole's model can be served, the model's whole folder fails.
func (s *state) grafts(modTime time.Time) (grafts []tree.Graft) {
	var served, failing []string
	for _, m := range s.models {
		grafts = append(grafts, tree.Graft{Path: "acts/" + m.key, Node: m.folder})
		for _, shard := range m.shards {
			served = append(served, shard.path())
		}
	}
	for _, h := range s.holes {
		at := h.model
		if at == "" || filename.OverlapsAny(served, at) {
			at = h.path()
		}
		if h.refusal != nil && !filename.OverlapsAny(served, at) && !filename.OverlapsAny(failing, at) {
			failing = append(failing, at)
			grafts = append(grafts, failingFolder("acts/"+at, modTime, h.refusal))
		}
	}
	return grafts
}

func (s *state) firstRefusal() (err error) {
	for _, h := range s.holes {
		err = cmp.Or(err, h.refusal)
	}
	for _, m := range s.models {
		err = cmp.Or(err, m.refusal)
	}
	return err
}

// names returns the names that lead to a folder from the top of /acts.
func (b *branch) names(f *survey.Folder) []string {
	return append([]string{b.folder.Name}, f.Below(b.folder)...)
}

func (b *branch) read() (*findings, error) {
	c, err := search(b.top, b.folder, nil)
	if err != nil {
		return nil, err
	}
	shards, err := b.openShards(c.shards)
	if err != nil {
		return nil, err
	}
	s := &findings{}
	addHole := func(f *survey.Folder, cause error) {
		s.holes = append(s.holes, hole{place: keys{}.placeOf(f.Path, b.names(f)), cause: cause})
	}
	for _, f := range c.unread {
		if source.IsTemporary(f.err) { // fail, so that the error is not cached as a hole
			return nil, f.err
		}
		addHole(f.Folder, f.err)
	}
	for _, f := range c.tooDeep {
		addHole(f, fmt.Errorf("%s: a search for shards more than %d folders down is an %w", f, survey.MaxDepth, errors.ErrUnsupported))
	}
	for _, shard := range shards {
		if shard.err != nil {
			s.holes = append(s.holes, hole{place: shard.place, cause: shard.err})
		}
	}
	s.shards = slices.DeleteFunc(shards, func(s *shard) bool { return s.err != nil })
	for _, f := range c.stubs {
		names := b.names(f)
		inModel := s.modelOf(path.Join(names...)) != ""
		if inModel || len(names) > belowModel || f.Has(actsName) {
			addHole(f, fmt.Errorf("%s %w: it holds no whole shard. Let its writer or its copy finish, or remove it", f, omission.ErrIncomplete))
		}
	}
	return s, nil
}

// modelOf returns the key of the innermost model that a path lies in, or "".
func (f *findings) modelOf(at string) (key string) {
	for _, s := range f.shards {
		if len(s.model) > len(key) && filename.IsWithin(at, s.model) {
			key = s.model
		}
	}
	return key
}

// arrange makes the models of the chosen shards.
func (b *branch) arrange(opts Options) (*state, error) {
	found, err := b.find()
	if err != nil {
		return nil, err
	}
	if err := found.checkChoice(b.log, opts.Datasets); err != nil {
		return nil, err
	}
	chosen := found.choose(opts.Datasets)
	s := &state{models: groupByModel(chosen.shards), holes: chosen.holes}
	for i := range s.holes {
		h := &s.holes[i]
		h.refusal = b.log.LeaveOut("this folder", h.cause)
	}
	for _, m := range s.models {
		if err := m.build(b.log, s.holes, opts.Batches); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// openShards opens the shards in folders. It sets err in each that cannot be served,
// and fails only if the storage does.
func (b *branch) openShards(folders []*survey.Folder) ([]*shard, error) {
	shards := make([]*shard, len(folders))
	return shards, parallel.For(len(shards), parallel.IO, func(i int) error {
		s := &shard{place: place{dir: folders[i].Path}}
		shards[i], s.err = s, parallel.Safely(s.open)
		if source.IsTemporary(s.err) {
			return s.err
		}
		k, _ := parseKeys(s.metaText)
		s.place = k.placeOf(s.dir, b.names(folders[i]))
		if s.model == "" {
			s.err = fmt.Errorf("%s: lies in no model's folder: %w", s.dir, errors.ErrUnsupported)
		}
		return nil
	})
}
