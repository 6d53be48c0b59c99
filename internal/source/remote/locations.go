package remote

import (
	"net/http"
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
	turn sync.Mutex // is held while resolving, so that concurrent reads do it once
	url  *url.URL
}

// Use calls get with the URL of a file. It first calls resolve if it has none,
// and does both again if the URL is refused, which is how an expired one fails.
// If get is redirected, the next call goes straight to where that led.
func (ls *Locations) Use(file File, resolve func() (*url.URL, error), get func(*url.URL) (*http.Response, error)) (*http.Response, error) {
	const maxRefusals = 3
	l := ls.of(file)
	var refused *url.URL
	for refusals := 1; ; refusals++ {
		u, err := l.other(refused, resolve)
		if err != nil {
			return nil, err
		}
		resp, err := get(u)
		if err == nil && resp.StatusCode/100 == 2 {
			l.move(u, resp.Request.URL)
		}
		if err != nil || resp.StatusCode/100 != 4 || resp.StatusCode == http.StatusRequestedRangeNotSatisfiable || refusals == maxRefusals {
			return resp, err
		}
		fetch.Discard(resp)
		refused = u
	}
}

func (ls *Locations) of(file File) *location {
	if file.Size <= PageSize { // it takes one request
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

// other returns the URL, after resolving it again if it is the refused one.
func (l *location) other(refused *url.URL, resolve func() (*url.URL, error)) (_ *url.URL, err error) {
	l.turn.Lock()
	defer l.turn.Unlock()
	if l.url == nil || l.url == refused {
		l.url, err = resolve()
	}
	return l.url, err
}

func (l *location) move(from, to *url.URL) {
	l.turn.Lock()
	defer l.turn.Unlock()
	if l.url == from {
		l.url = to
	}
}
