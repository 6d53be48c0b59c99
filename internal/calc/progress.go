package calc

import (
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/progress"
)

// A RowCounter is a [Reader] whose first use reads its calculations one by one, which
// can take seconds.
type RowCounter interface {
	// RowsScanned returns how many calculations that scan has read so far.
	RowsScanned() int
}

// ForEachRun calls visit with the index of each run, on up to workers goroutines, and
// shows a progress bar with the label meanwhile. It stops at the first error.
func ForEachRun(label string, runs []Run, workers int, visit func(i int) error) error {
	var total int64
	for _, run := range runs {
		total += int64(run.Len())
	}
	isDone := make([]atomic.Bool, len(runs))
	bar := progress.Watch(label, "calculations", total, func() (done int64) {
		for i, run := range runs {
			if isDone[i].Load() {
				done += int64(run.Len())
			} else if counter, ok := run.Shard.Reader.(RowCounter); ok {
				// Many shards are read at once, so counting only whole ones would move in leaps.
				done += int64(run.Len() * counter.RowsScanned() / run.Shard.Len())
			}
		}
		return done
	})
	defer bar.Finish()
	return parallel.For(len(runs), workers, func(i int) error {
		defer isDone[i].Store(true)
		return visit(i)
	})
}

// ShowIndexing shows one progress bar for the shards of some datasets, which the caller is
// about to index, until finish is called. It does nothing if the store shows such a bar
// already. The folders of the datasets must have been listed.
func (s *Store) ShowIndexing(datasets ...*Dataset) (finish func()) {
	if !progress.IsEnabled() {
		return func() {}
	}
	var shards int64
	for _, d := range datasets {
		shards += int64(d.ShardCount())
	}
	bar := progress.New("indexing", "shards", shards)
	if !s.indexing.CompareAndSwap(nil, bar) {
		bar.Finish()
		return func() {}
	}
	return func() { s.indexing.Swap(nil).Finish() }
}

// ShowIndexingOfTiers is [Store.ShowIndexing] for all datasets of some tiers.
func (s *Store) ShowIndexingOfTiers(tiers []string) (finish func()) {
	var listed []*Dataset
	if progress.IsEnabled() {
		for dataset, err := range s.Datasets(tiers...) {
			if err == nil { // the caller meets the error when it indexes
				listed = append(listed, dataset)
			}
		}
	}
	return s.ShowIndexing(listed...)
}

// OnShard must be called by a format for each shard that it has indexed.
func (s *Store) OnShard() { s.indexing.Load().Add(1) }
