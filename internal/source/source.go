package source

import (
	"container/list"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shardfs/shardfs/internal/base/cache"
)

// maxOperations bounds the operations that one backend has in progress. Each
// may occupy a thread for as long as the storage hangs.
const maxOperations = 128

// A Source is a backend together with its limits and its statistics. It shares no lock
// or limit with any other source, and it outlasts a refresh.
type Source struct {
	// ctx lasts as long as the source. Operations use it in place of a request's
	// context, because several readers may be waiting for the same operation.
	ctx     context.Context
	backend Backend
	cache   *cache.Cache
	turns   *semaphore.Weighted // enforces maxOperations

	// outer and rootName are set only for a source inside a file, such as a zip file.
	// outer is the source of that file, and rootName is the name of this source's root.
	outer    *Source
	rootName string

	*activity
}

// activity records what a source has done and is doing. It is shared across refreshes.
type activity struct {
	folderLinks sync.Map // the locations of links to folders

	mu      sync.Mutex // guards all below
	counts  Counts
	pending list.List // of *Operation, oldest first
}

// New returns a source that reads from backend, with its own [cache.Cache.Share] of c.
// Once ctx is done, every operation fails: with [ErrClosed] if that is the cause of ctx,
// and otherwise with [ErrUnavailable].
func New(ctx context.Context, backend Backend, c *cache.Cache) *Source {
	_, isRemote := backend.(Remote)
	return &Source{ctx: ctx, backend: backend, cache: c.Share(isRemote), turns: semaphore.NewWeighted(maxOperations), activity: new(activity)}
}

// Renewed returns the source for a new tree, which shares the limits and statistics of
// s. On a server it sees the current version, while the paths of s keep the old one.
func (s *Source) Renewed() *Source {
	renewed := *s
	if remote, isRemote := s.backend.(Remote); isRemote {
		renewed.backend = remote.Renew()
	}
	return &renewed
}

// IsRemote reports whether p is on a server.
func (p Path) IsRemote() bool { return p.Cache().Work.IsRemote() }

// Root returns the file or folder that the user has named.
func (s *Source) Root() Path { return Path{s, "."} }

// Nest returns the root of a source inside the file at p, such as a zip file. backend
// must read through p, so p's source counts its operations and reports its stalls.
func (p Path) Nest(backend Backend, name string) Path {
	s := p.source
	return Path{&Source{ctx: s.ctx, backend: backend, cache: s.cache, turns: semaphore.NewWeighted(maxOperations), outer: s, rootName: name, activity: new(activity)}, "."}
}

// Places returns the location of the source, and of each link to a folder that has been
// listed in it so far. The targets of those links are part of the source too.
func (s *Source) Places() []string {
	places := []string{s.Root().String()}
	for link := range s.folderLinks.Range {
		places = append(places, link.(string))
	}
	return places
}

// Backend returns the storage.
func (s *Source) Backend() Backend { return s.backend }

// CloseIdle closes the descriptors or connections that are not in use.
func (s *Source) CloseIdle() { s.backend.CloseIdle() }

// Counts are the operations that have been sent to the storage. Each range of a
// read counts as one.
type Counts struct{ Opens, Reads, Stats, Lists int64 }

// Plus returns the sum of two counts.
func (c Counts) Plus(other Counts) Counts {
	return Counts{c.Opens + other.Opens, c.Reads + other.Reads, c.Stats + other.Stats, c.Lists + other.Lists}
}

// Counts returns the operations so far.
func (s *Source) Counts() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts
}

// An Operation is a request to the storage that has not been answered yet.
type Operation struct {
	Name  string // "open", "read", "stat" or "list"
	Path  Path
	Began time.Time
}

// Oldest returns the operation that has been waiting longest, if there is any.
func (s *Source) Oldest() (Operation, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first := s.pending.Front(); first != nil {
		return *first.Value.(*Operation), true
	}
	return Operation{}, false
}

// do runs one operation of the backend, and classifies its error.
func (p Path) do(name string, count Counts, operation func(context.Context) error) error {
	return p.transfer(name, count, 0, operation)
}

// transfer is like do, for an operation that reads the given number of bytes.
func (p Path) transfer(name string, count Counts, bytes int, operation func(context.Context) error) error {
	s := p.source
	if err := s.turns.Acquire(s.ctx, 1); err != nil {
		return classify(name, p, err)
	}
	defer s.turns.Release(1)
	s.mu.Lock()
	s.counts = s.counts.Plus(count)
	began := time.Now()
	place := s.pending.PushBack(&Operation{name, p, began})
	s.mu.Unlock()
	defer func() {
		if s.outer == nil {
			s.cache.Work.NoteAnswer(time.Since(began), bytes)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.pending.Remove(place)
	}()
	return classify(name, p, operation(s.ctx))
}
