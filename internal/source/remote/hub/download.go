package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/remote"
	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

// Get implements [remote.Provider].
func (s *Repository) Get(ctx context.Context, file remote.File, span fetch.Span) (io.ReadCloser, error) {
	var ready io.ReadCloser // the answer to resolving, if that has the span
	return s.locations.Use(file, func() (*url.URL, error) {
		u, resp, err := s.resolve(ctx, file)
		if resp == nil {
			return u, err
		}
		// Without a length, only a file that is checked against its hash is safe.
		isChecked := resp.ContentLength < 0 && file.Digest != ""
		if span.Offset == 0 && (isChecked || fetch.IsWhole(resp, file.Size)) {
			ready = resp.Body
		} else {
			fetch.Discard(resp)
		}
		return u, nil
	}, func(u *url.URL) (io.ReadCloser, error) {
		if ready != nil {
			return ready, nil
		}
		return s.download(ctx, u, file, span)
	})
}

// maxResolvers bounds the redirects from a mirror to the Hub, and from the old
// name of a repository to its new one.
const maxResolvers = 6

// resolve returns the URL that serves a file. If the Hub sends the file in place
// of a redirect, as for a small one that is gated, it returns that answer too.
func (s *Repository) resolve(ctx context.Context, file remote.File) (*url.URL, *http.Response, error) {
	u := s.url(nil, segments(s.address.siteRoute(), "resolve", s.commit, path.Join(s.address.Path, file.Name))...)
	for range maxResolvers {
		// A URL that is resolved with a range is signed for that range alone.
		resp, err := s.send(ctx, s.conn.Do, s.fileRequest(u, fetch.Span{}))
		switch {
		case err != nil:
			return nil, nil, err
		case resp.StatusCode == http.StatusOK:
			return u, resp, nil
		case !fetch.IsRedirect(resp):
			fetch.Discard(resp)
			return nil, nil, s.explain(resp)
		}
		if u, err = fetch.Redirect(resp); err != nil || !s.isResolver(u) {
			return u, nil, err
		}
	}
	return nil, nil, fmt.Errorf("%s has redirected more than %d times", u.Host, maxResolvers)
}

// isResolver goes by the path alone, since a mirror may lead to another Hub.
func (s *Repository) isResolver(u *url.URL) bool {
	return strings.Contains(u.Path, "/resolve/"+s.commit+"/")
}

func (s *Repository) download(ctx context.Context, u *url.URL, file remote.File, span fetch.Span) (io.ReadCloser, error) {
	resp, err := s.send(ctx, s.conn.Follow, s.fileRequest(u, span))
	if err != nil {
		return nil, err
	}
	err = span.Check(resp, file.Size)
	if errors.Is(err, source.ErrStale) { // a commit never changes, so it is the answer that is wrong
		err = fmt.Errorf("%s has sent a file of another size than the Hub lists", resp.Request.URL.Host)
	}
	if err != nil {
		fetch.Discard(resp)
		return nil, err
	}
	return resp.Body, nil
}

func (s *Repository) fileRequest(u *url.URL, span fetch.Span) fetch.Request {
	r := fetch.Request{URL: u, Span: span, Quota: fetch.Quota{Name: "downloads"}}
	if fetch.SameOrigin(u, s.settings.endpoint) || s.isResolver(u) {
		r.Quota = s.settings.quota("file requests")
	}
	return r
}
