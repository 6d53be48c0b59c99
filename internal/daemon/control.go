package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/fs"
	"github.com/shardfs/shardfs/internal/base/ospath"
	"github.com/shardfs/shardfs/internal/daemon/journal"
	"github.com/shardfs/shardfs/internal/daemon/mount"
)

const (
	// These are the requests that commands send to a server through its mount.
	statusRequest uint8 = iota
	refreshRequest
)

// Status is the output of `status --json`.
type Status struct {
	Mountpoint     string            `json:"mountpoint"`
	PID            int               `json:"pid"`
	Version        string            `json:"version"`
	Started        time.Time         `json:"started"`
	Log            string            `json:"log"`
	Metrics        string            `json:"metrics,omitempty"`
	Sources        []Source          `json:"sources"`
	DirectIO       bool              `json:"direct_io"`
	Cache          CacheStatus       `json:"cache"`
	BytesServed    int64             `json:"bytes_served"`
	Reads          int64             `json:"reads"`
	FailedRequests int64             `json:"failed_requests"`
	OpenFiles      int               `json:"open_files"`
	Directories    int               `json:"directories"`
	Refreshes      int64             `json:"refreshes"`
	RecentErrors   []journal.Problem `json:"recent_errors"`
}

// CacheStatus describes the cache of decoded data.
type CacheStatus struct {
	CapacityBytes int64   `json:"capacity_bytes"`
	UsedBytes     int64   `json:"used_bytes"`
	Hits          int64   `json:"hits"`
	Misses        int64   `json:"misses"`
	HitRate       float64 `json:"hit_rate"`
}

// A Stall is the operation on a source that has been waiting longest.
type Stall struct {
	Operation string  `json:"operation"`
	Path      string  `json:"path"`
	Seconds   float64 `json:"seconds"`
}

// minStall is how long an operation must have waited to count as stalled.
const minStall = time.Second

func (d *daemon) sourcesNow() []Source {
	sources := slices.Clone(*d.sources.Load())
	for i, s := range sources {
		if s.Connection != nil {
			sources[i].Remote = new(s.Connection.Traffic())
		}
		if op, ok := s.Files.Oldest(); ok && time.Since(op.Began) >= minStall {
			sources[i].Stalled = &Stall{op.Name, op.Path.String(), time.Since(op.Began).Seconds()}
		}
	}
	return sources
}

func (d *daemon) status() *Status {
	served, cache := d.server.Stats(), d.Cache.Stats()
	return &Status{
		Mountpoint: d.Mountpoint, PID: os.Getpid(), Version: d.Version, Started: d.started,
		Log: d.log.path, Metrics: d.Metrics, Sources: d.sourcesNow(), DirectIO: served.DirectIO,
		Cache: CacheStatus{
			CapacityBytes: cache.Capacity, UsedBytes: cache.Used, Hits: cache.Hits, Misses: cache.Misses,
			HitRate: float64(cache.Hits) / float64(max(cache.Hits+cache.Misses, 1)),
		},
		BytesServed: served.Bytes, Reads: served.Reads, FailedRequests: served.Failures,
		OpenFiles: served.OpenFiles, Directories: served.Directories,
		Refreshes: d.refreshes.Load(), RecentErrors: d.log.journal.Recent(),
	}
}

// A reply is the daemon's answer to any request.
type reply struct {
	Status   *Status           `json:"status,omitempty"`
	Problems []journal.Problem `json:"problems,omitempty"`
	Error    string            `json:"error,omitempty"`
}

func (d *daemon) answer(request uint8) []byte {
	var (
		r   reply
		err error
	)
	switch request {
	case statusRequest:
		r.Status = d.status()
	case refreshRequest:
		r.Problems, err = d.refreshUnlessHung()
	default:
		err = fmt.Errorf("this mount is served by shardfs %s, which does not know the request", d.Version)
	}
	if err != nil {
		r.Error = err.Error()
	}
	encoded, _ := json.Marshal(r) // all its types can be encoded
	return encoded
}

// ask sends a request to the server of a mount. It tries the path without consulting the
// mount table, because a mount made by a container runtime does not have the type
// fuse.shardfs there.
func ask(point string, request uint8) (r reply, err error) {
	encoded, err := fs.Ask(point, request)
	switch {
	case errors.Is(err, unix.ENOTCONN):
		return r, fmt.Errorf("%s: its daemon has died; `shardfs mount` or `shardfs unmount` there clears it", point)
	case errors.Is(err, unix.ENOTTY), errors.Is(err, unix.ENOTDIR):
		return r, fmt.Errorf("%s: %w", point, mount.ErrNotMounted)
	case errors.Is(err, os.ErrPermission):
		return r, fmt.Errorf("%s: permission denied: it belongs to another user", point)
	case err != nil:
		return r, err
	}
	if err := json.Unmarshal(encoded, &r); err != nil {
		return r, fmt.Errorf("%s: reading the daemon's answer: %w", point, err)
	}
	if r.Error != "" {
		return r, errors.New(r.Error)
	}
	return r, nil
}

// StatusOf returns the status of the server of a mount.
func StatusOf(point string) (*Status, error) {
	r, err := ask(point, statusRequest)
	if err != nil {
		return nil, err
	}
	r.Status.Mountpoint, err = ospath.Abs(point) // a server that was given /dev/fd/N does not know its mountpoint
	return r.Status, err
}

// Refresh makes the server of a mount show the changes to its sources. It returns the
// problems that were logged meanwhile.
func Refresh(point string) ([]journal.Problem, error) {
	r, err := ask(point, refreshRequest)
	return r.Problems, err
}
