package daemon

import (
	"fmt"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/daemon/journal"
)

// refresh takes in changed sources, and returns once the kernel shows them.
// It reports the problems that came up on the way.
func (d *daemon) refresh() ([]journal.Problem, error) {
	d.refreshing.Lock()
	defer d.refreshing.Unlock()
	began := time.Now()
	root, err := d.open()
	if err != nil {
		err = fmt.Errorf("the refresh failed, and the mount stays as it was: %w", err)
		d.log.Error(err.Error())
		return nil, err
	}
	settled := d.server.Swap(root)
	for _, s := range *d.sources.Load() {
		s.Files.CloseIdle() // or deleted shards would keep their disk space
	}
	d.refreshes.Add(1)
	d.log.Info("refreshed")
	problems := d.log.since(began)
	// Waiting under the lock also keeps swaps apart: the kernel retries a path
	// only once after ESTALE.
	time.Sleep(time.Until(settled))
	return problems, nil
}

// maxRefreshWait is how long the command `refresh` waits for a hung source.
const maxRefreshWait = 5 * time.Second

// refreshUnlessHung is refresh for a caller who waits. If a source hangs, it
// returns an error and leaves the refresh to finish once the source answers.
func (d *daemon) refreshUnlessHung() ([]journal.Problem, error) {
	var (
		problems []journal.Problem
		done     = make(chan error, 1)
	)
	go func() {
		done <- parallel.Safely(func() (err error) {
			problems, err = d.refresh()
			return err
		})
	}()
	for before := d.sourcesNow(); ; {
		select {
		case err := <-done:
			return problems, err
		case <-time.After(maxRefreshWait):
		}
		now := d.sourcesNow()
		for i, s := range now {
			if s.hangsSince(before[i]) {
				err := fmt.Errorf("the refresh has not finished, since %s has not answered for %.0f s. It goes on once the source does, and until then the mount may show what it did before", s.Path, s.Stalled.Seconds)
				d.log.Error(err.Error())
				return nil, err
			}
		}
		before = now
	}
}

// hangsSince reports whether an operation has been waiting for maxRefreshWait. On a
// server one operation may take many requests, so no byte may have come since before.
func (s Source) hangsSince(before Source) bool {
	return s.Stalled != nil && s.Stalled.Seconds >= maxRefreshWait.Seconds() && (s.Remote == nil || s.Remote.Bytes == before.Remote.Bytes)
}
