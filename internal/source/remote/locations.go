package remote

import (
	"io"
	"net/url"
	"sync"

	"github.com/shardfs/shardfs/internal/source/diskcache"
	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

// maxLocations bounds the URLs that are kept, each of which takes about 2 KiB.
const maxLocations = 1 << 12

// Locations keep the signed URLs that files are served from, until those expire.
// They are credentials, and stay in memory. The zero value is ready.
type Locations struct {
	mu        sync.Mutex
	byContent map[diskcache.Key]*location
}

type location struct {
	turn     sync.Mutex // held while resolving, so that concurrent reads resolve once
	url      *url.URL
	failures int // consecutive failures of url
}

// maxFailures is how often a URL may fail in a row, and how many URLs a read tries.
const maxFailures = 3

// Use calls get with the URL of a file. If no URL is known, it first calls resolve.
//
// Servers refuse an expired URL in many ways: with 403, with 618, or with a web page. So
// whenever get rejects a response, Use resolves the URL again and retries. A transient
// failure is returned instead, and the URL is kept until it has failed maxFailures times
// in a row.
func (ls *Locations) Use(file File, resolve func() (*url.URL, error), get func(*url.URL) (io.ReadCloser, error)) (io.ReadCloser, error) {
	l := ls.of(file)
	for tries := 1; ; tries++ {
		u, err := l.current(resolve)
		if err != nil {
			return nil, err
		}
		body, err := get(u)
		l.note(u, err)
		if err == nil || fetch.IsExhausted(err) || tries == maxFailures {
			return body, err
		}
	}
}

func (ls *Locations) of(file File) *location {
	if file.Size <= PageSize { // the file takes one request, so its URL is not worth keeping
		return new(location)
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byContent[file.Content] == nil {
		if ls.byContent == nil || len(ls.byContent) >= maxLocations {
			ls.byContent = make(map[diskcache.Key]*location)
		}
		ls.byContent[file.Content] = new(location)
	}
	return ls.byContent[file.Content]
}

func (l *location) current(resolve func() (*url.URL, error)) (*url.URL, error) {
	l.turn.Lock()
	defer l.turn.Unlock()
	if l.url == nil {
		u, err := resolve()
		if err != nil {
			return nil, err
		}
		l.url, l.failures = u, 0
	}
	return l.url, nil
}

// note records how a request for u has ended.
func (l *location) note(u *url.URL, outcome error) {
	l.turn.Lock()
	defer l.turn.Unlock()
	switch {
	case l.url != u: // another read has replaced it
	case outcome == nil:
		l.failures = 0
	case fetch.IsExhausted(outcome) && l.failures < maxFailures-1:
		l.failures++
	default:
		l.url = nil
	}
}
