// Package remote is the [source.Backend] of files on a server, where requests
// are slow and may be metered.
//
// A [Provider] speaks the protocol of one kind of server; packages hub, s3 and web
// each have one. This package adds what they share. It reads files in pages,
// which it keeps in memory and on disk under the name of their content, so that
// equal files are fetched once. It merges neighbouring pages into one request,
// and sends independent requests together. For stores that can list their
// files, an [Index] answers stats and listings with few requests.
package remote

import (
	"context"
	"io"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/diskcache"
	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

// A Provider is one version of a source on a server: once it has described a file,
// it describes it that way for good. A name that was absent may turn up. Its names and its errors are those of a
// [source.Backend]. It is safe for concurrent use.
type Provider interface {
	Stat(ctx context.Context, name string) (File, error)
	List(ctx context.Context, name string, limit int) ([]File, error)
	// Get returns a span of the given version of a file, or fails with
	// [source.ErrStale]. It is called within an attempt of [fetch.Client.Retry].
	Get(ctx context.Context, file File, span fetch.Span) (io.ReadCloser, error)
	// Locate returns a URL without credentials.
	Locate(name string) string
	// Looks counts the answers in which the server has told its current versions.
	// It stays 0 if the store is pinned to versions that the server keeps.
	Looks() int64
}

// A File describes a file or a folder of a [Provider].
type File struct {
	Name    string
	IsDir   bool
	Size    int64
	ModTime time.Time
	// Tag is the server's name for this version of the file, such as an ETag.
	Tag string
	// Content is equal for two files, in any store, only if their bytes are. It
	// is zero where a listing has told nothing but the name.
	Content diskcache.Key
	// Look is the number of the look that told this, at the least.
	Look int64
	// Digest is set for a file of one page, if the server's listing has its hash.
	Digest Digest
	// Err is set for an entry of a listing that may hold data, but cannot be read.
	Err error
}

// A Connection is what all versions of one source share.
type Connection struct {
	*fetch.Client
	Disk *diskcache.Cache

	memory *cache.Cache
	// diskTurns bounds the buffers and the descriptors of reads from Disk.
	diskTurns chan struct{}

	fromDisk atomic.Int64

	mu       sync.Mutex // guards contents
	contents map[diskcache.Key]*content
}

// Connect returns a connection that keeps what it fetches in two caches.
func Connect(client *fetch.Client, memory *cache.Cache, disk *diskcache.Cache) *Connection {
	return &Connection{Client: client, Disk: disk, memory: memory, diskTurns: make(chan struct{}, 16), contents: make(map[diskcache.Key]*content)}
}

// Traffic is what a source has cost so far, and what the disk cache has saved.
type Traffic struct {
	fetch.Traffic
	FromDisk int64 `json:"bytes_from_disk_cache"`
}

// Plus returns the sum of two sources' figures.
func (t Traffic) Plus(other Traffic) Traffic {
	t.Requests, t.Bytes, t.Retries = t.Requests+other.Requests, t.Bytes+other.Bytes, t.Retries+other.Retries
	t.Waits, t.WaitedSeconds, t.FromDisk = t.Waits+other.Waits, t.WaitedSeconds+other.WaitedSeconds, t.FromDisk+other.FromDisk
	return t
}

// Traffic returns the figures so far.
func (c *Connection) Traffic() Traffic { return Traffic{c.Client.Traffic(), c.fromDisk.Load()} }

// A Backend reads one [Provider].
type Backend struct {
	conn    *Connection
	store   Provider
	current func() Provider

	// confirmed has, for each name that was given to Stat, the look up to which
	// the file is known to be unchanged.
	confirmed sync.Map
}

// NewBackend returns the backend of the store that current makes, and sends no request yet.
func NewBackend(conn *Connection, current func() Provider) *Backend {
	return &Backend{conn: conn, store: current(), current: current}
}

// Renew implements [source.Remote].
func (b *Backend) Renew() source.Backend { return NewBackend(b.conn, b.current) }

// Locate implements [source.Backend].
func (b *Backend) Locate(name string) string { return b.store.Locate(name) }

// CloseIdle implements [source.Backend].
func (b *Backend) CloseIdle() { b.conn.CloseIdle() }

func (b *Backend) infoOf(f File) source.Info {
	info := source.Info{IsDir: f.IsDir, Size: f.Size, ModTime: f.ModTime}
	if !f.IsDir {
		info.Version = source.TagVersion(string(f.Content[:]))
	}
	if !f.IsDir && f.Look > 0 {
		info.Version = info.Version.ChangedAt(f.ModTime)
	}
	return info
}

// Stat implements [source.Backend]. It fails with [source.ErrStale] for a file
// that it finds to have changed.
//
// Callers stat a file a second time to learn that all they have opened since
// belongs with it. That needs a request only if the store has meanwhile looked
// at the server again, since reads give no version but those that it has seen.
func (b *Backend) Stat(ctx context.Context, name string) (source.Info, error) {
	f, err := b.store.Stat(ctx, name)
	if err != nil || f.Look == 0 || f.Size == 0 {
		return b.infoOf(f), err
	}
	looks := b.store.Looks()
	if until, again := b.confirmed.LoadOrStore(name, f.Look); !again || until.(int64) >= looks {
		return b.infoOf(f), nil
	}
	err = b.conn.Retry(ctx, func(ctx context.Context) error {
		body, err := b.store.Get(ctx, f, fetch.Span{Length: 1})
		if err != nil {
			return err
		}
		defer body.Close()
		_, err = io.Copy(io.Discard, io.LimitReader(body, 1))
		return err
	})
	if err == nil {
		b.confirmed.Store(name, looks)
	}
	return b.infoOf(f), err
}

// Open implements [source.Backend].
func (b *Backend) Open(ctx context.Context, name string) (source.Object, error) {
	f, err := b.store.Stat(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case f.IsDir:
		return nil, source.ErrNotRegular
	}
	return &object{b, f, b.conn.contentOf(f)}, nil
}

// List implements [source.Backend].
func (b *Backend) List(ctx context.Context, name string, limit int) ([]source.Entry, error) {
	files, err := b.store.List(ctx, name, limit)
	entries := make([]source.Entry, len(files))
	for i, f := range files {
		entries[i].Name = path.Base(f.Name)
		entries[i].Err = f.Err
		entries[i].HasInfo = f.Err == nil && (f.IsDir || f.Content != diskcache.Key{})
		if entries[i].HasInfo {
			entries[i].Info = b.infoOf(f)
		}
	}
	return entries, err
}
