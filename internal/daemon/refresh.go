package daemon

import (
	"fmt"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/daemon/journal"
)

// refresh builds a new tree from the sources as they are now, and returns once the kernel
// shows it. It also returns the problems that were logged meanwhile.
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
	visibleAt := d.server.Swap(root)
	for _, s := range *d.sources.Load() {
		s.Files.CloseIdle() // open descriptors would keep deleted shards on disk
	}
	d.refreshes.Add(1)
	d.log.Info("refreshed")
	problems := d.log.since(began)
	// Waiting under the lock also keeps swaps apart: the kernel retries a path
	// only once after ESTALE.
	time.Sleep(time.Until(visibleAt))
	return problems, nil
}

// maxRefreshWait is how long the command `refresh` waits for a hung source.
const maxRefreshWait = 5 * time.Second

// refreshUnlessHung calls refresh for the `refresh` command. If a source hangs, it returns
// an error, and the refresh finishes in the background once the source answers.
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

// hangsSince reports whether an operation on the source has been waiting for
// maxRefreshWait. For a remote source one operation may take many requests, so it counts
// as hung only if no byte has arrived since the earlier status.
func (s Source) hangsSince(before Source) bool {
	return s.Stalled != nil && s.Stalled.Seconds >= maxRefreshWait.Seconds() && (s.Remote == nil || s.Remote.Bytes == before.Remote.Bytes)
}
