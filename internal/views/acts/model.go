package acts

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/batches"
	"github.com/shardfs/shardfs/views"
)

// A model is the sound shards of one model key, in (dataset, distribution) order.
type model struct {
	key    string
	shards []*shard
	folder *tree.Folder
	// batches is nil if the model has no concatenated files.
	batches *tree.View
	// refusal is the error of its concatenated files, if they would be wrong or short.
	refusal error
}

func groupByModel(shards []*shard) []*model {
	slices.SortFunc(shards, func(a, b *shard) int { return a.compare(b.place) })
	var models []*model
	for _, s := range shards {
		if len(models) == 0 || models[len(models)-1].key != s.model {
			models = append(models, &model{key: s.model})
		}
		m := models[len(models)-1]
		m.shards = append(m.shards, s)
	}
	return models
}

// build makes the model's folder and its batches.
func (m *model) build(log *omission.Log, holes []hole, cutting batches.Options) (err error) {
	var members, all source.Inputs
	for _, s := range m.shards {
		members, all = members.And(source.Shape(s.dataset, s.distribution)), all.And(s.inputs())
	}
	all = all.And(members)
	m.folder = tree.NewFolder(all.SourceTime())
	m.folder.Version = all.Portable()
	for _, s := range m.shards {
		if err := m.folder.Graft(tree.Graft{Path: path.Join(s.dataset, s.distribution), Node: s.folder()}); err != nil {
			return fmt.Errorf("%s: %w", s.dir, err)
		}
	}
	cause := m.checkJoinable(holes)
	if cause == nil {
		addArrays(m.folder, m.shards, members)
		m.folder.Add(metaName, tree.BytesFile(m.meta(), all))
		m.batches, err = batches.OfArrays(log, m.table(members), cutting)
		return err
	}
	m.refusal = log.LeaveOut("the model's concatenated files", cause)
	if m.refusal != nil {
		for _, name := range m.joinedNames() {
			m.folder.AddFile(name, func() (views.File, error) { return nil, m.refusal })
		}
	}
	return nil
}

// joinedNames returns the names that the concatenated files would have.
func (m *model) joinedNames() (names []string) {
	deepest := slices.MaxFunc(m.shards, func(a, b *shard) int { return cmp.Compare(a.layers(), b.layers()) })
	for layer := range deepest.layers() {
		names = append(names, layerName(layer))
	}
	return append(names, labelsName, idsName, metaName)
}

func layerName(layer int64) string { return strconv.FormatInt(layer, 10) + ".npy" }

func (m *model) summaries() (summaries []tree.Summary) {
	for _, s := range m.shards {
		summaries = append(summaries, s.summary())
	}
	return summaries
}

// addArrays adds the concatenated layers, labels and ids of shards to a folder.
// members identifies the set of shards. It is zero in a single shard's own folder.
func addArrays(folder *tree.Folder, shards []*shard, members source.Inputs) {
	add := func(name string, partOf func(*shard) part) {
		folder.AddFile(name, func() (views.File, error) {
			joined := concatenateEach(shards, partOf)
			joined.inputs = joined.inputs.And(members)
			return joined.file(shards[0].dir.Cache()), nil
		})
	}
	for layer := range shards[0].layers() {
		add(layerName(layer), func(s *shard) part { return s.layer(layer) })
	}
	add(labelsName, func(s *shard) part { return whole(s.labels) })
	add(idsName, func(s *shard) part { return whole(s.ids) })
}
