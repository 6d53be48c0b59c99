// Package remote is the [source.Backend] of files on a server, where requests are slow
// and may be metered.
//
// A [Provider] speaks the protocol of one kind of server; packages hub, s3 and web each
// have one. This package adds what they share. It reads files in pages, which it caches
// in memory and on disk under a key for their content, so that equal files are fetched
// once. It merges neighbouring pages into one request, and sends independent requests
// together. For providers that can list their files, an [Index] answers stats and
// listings with few requests.
package remote

import (
	"context"
	"io"
	"io/fs"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/diskcache"
	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

// A Provider is one version of a source on a server: once it has described a file, that
// description never changes. A name that was absent may appear later. Names and errors
// follow the rules of [source.Backend]. It is safe for concurrent use.
type Provider interface {
	Stat(ctx context.Context, name string) (File, error)
	List(ctx context.Context, name string, limit int) ([]File, error)
	// Get returns a span of the given version of a file, or fails with
	// [source.ErrStale]. It is called within an attempt of [fetch.Client.Retry].
	Get(ctx context.Context, file File, span fetch.Span) (io.ReadCloser, error)
	// Locate returns a URL without credentials.
	Locate(name string) string
	// Observations counts the responses so far in which the server has reported the
	// current versions of files. If the count has not grown, the provider has learnt of
	// no newer version. It stays 0 for a provider that is pinned to a commit.
	Observations() int64
	// WithSuffix returns the provider of the file whose name is the root's and a suffix.
	// It is called only if the root is a file, and sends no request.
	WithSuffix(suffix string) Provider
}

// A File describes a file or a folder of a [Provider].
type File struct {
	Name    string
	IsDir   bool
	Size    int64
	ModTime time.Time
	// Tag is the server's name for this version of the file, such as an ETag.
	Tag string
	// Content is the file's key in the caches. It is equal for two files, of any
	// providers, only if their bytes are. It is zero if a listing gave only the name.
	Content diskcache.Key
	// Observation is a lower bound on [Provider.Observations] just after the response
	// that described this file. [Backend.Stat] uses it to skip needless checks. It is 0
	// if the file cannot change.
	Observation int64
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

// A Backend is the [source.Backend] over one [Provider].
type Backend struct {
	conn        *Connection
	provider    Provider
	newProvider func() Provider

	// confirmed maps each name that was given to Stat to the count of observations up to
	// which the file is known to be unchanged.
	confirmed sync.Map
}

// NewBackend returns a backend over the provider that newProvider returns. It calls
// newProvider again at each Renew, and sends no request yet.
func NewBackend(conn *Connection, newProvider func() Provider) *Backend {
	return &Backend{conn: conn, provider: newProvider(), newProvider: newProvider}
}

// Renew implements [source.Remote].
func (b *Backend) Renew() source.Backend { return NewBackend(b.conn, b.newProvider) }

// WithSuffix implements [source.Suffixer].
func (b *Backend) WithSuffix(suffix string) source.Backend {
	return neighbour{NewBackend(b.conn, func() Provider { return b.provider.WithSuffix(suffix) })}
}

// A neighbour is the backend of a file beside the one that the user has named.
type neighbour struct{ *Backend }

// Open takes the server's refusal for absence, though not its failure. Many servers refuse
// every name that they lack, and a signed URL is valid for one name only.
func (n neighbour) Open(ctx context.Context, name string) (source.Object, error) {
	opened, err := n.Backend.Open(ctx, name)
	if err != nil && !fetch.IsExhausted(err) {
		return nil, fs.ErrNotExist
	}
	return opened, err
}

// Locate implements [source.Backend].
func (b *Backend) Locate(name string) string { return b.provider.Locate(name) }

// CloseIdle implements [source.Backend].
func (b *Backend) CloseIdle() { b.conn.CloseIdle() }

func (b *Backend) infoOf(f File) source.Info {
	info := source.Info{IsDir: f.IsDir, Size: f.Size, ModTime: f.ModTime}
	if !f.IsDir {
		info.Version = source.TagVersion(string(f.Content[:]))
	}
	if !f.IsDir && f.Observation > 0 {
		info.Version = info.Version.ChangedAt(f.ModTime)
	}
	return info
}

// Stat implements [source.Backend]. It fails with [source.ErrStale] if it finds that the
// file has changed.
//
// Callers stat a file such as a shard's marker a second time, to check that the files
// they have opened since belong with it. Reads return only versions that the provider
// has observed. So the check needs a request only if there has been a new observation
// since the file was last confirmed.
func (b *Backend) Stat(ctx context.Context, name string) (source.Info, error) {
	f, err := b.provider.Stat(ctx, name)
	if err != nil || f.Observation == 0 || f.Size == 0 {
		return b.infoOf(f), err
	}
	observations := b.provider.Observations()
	if until, again := b.confirmed.LoadOrStore(name, f.Observation); !again || until.(int64) >= observations {
		return b.infoOf(f), nil
	}
	err = b.conn.Retry(ctx, func(ctx context.Context) error {
		body, err := b.provider.Get(ctx, f, fetch.Span{Length: 1})
		if err != nil {
			return err
		}
		defer body.Close()
		_, err = io.Copy(io.Discard, io.LimitReader(body, 1))
		return err
	})
	if err == nil {
		b.confirmed.Store(name, observations)
	}
	return b.infoOf(f), err
}

// Open implements [source.Backend].
func (b *Backend) Open(ctx context.Context, name string) (source.Object, error) {
	f, err := b.provider.Stat(ctx, name)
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
	files, err := b.provider.List(ctx, name, limit)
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
