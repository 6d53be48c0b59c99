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
func (repo *Repository) Get(ctx context.Context, file remote.File, span fetch.Span) (io.ReadCloser, error) {
	var ready io.ReadCloser // set if the response to resolve already holds the span
	return repo.locations.Use(file, func() (*url.URL, error) {
		u, resp, err := repo.resolve(ctx, file)
		if resp == nil {
			return u, err
		}
		// A response of unknown length is safe only if the file is checked against its hash.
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
		return repo.download(ctx, u, file, span)
	})
}

// maxResolvers bounds the redirects from a mirror to the Hub, and from the old
// name of a repository to its new one.
const maxResolvers = 6

// resolve returns the URL that serves a file. If the Hub sends the file itself in place
// of a redirect, as it does for a small gated file, resolve also returns that response.
func (repo *Repository) resolve(ctx context.Context, file remote.File) (*url.URL, *http.Response, error) {
	u := repo.url(nil, segments(repo.address.siteRoute(), "resolve", repo.commit, path.Join(repo.address.Path, file.Name))...)
	for range maxResolvers {
		// A URL that is resolved with a range is signed for that range alone.
		resp, err := repo.send(ctx, repo.conn.Do, repo.fileRequest(u, fetch.Span{}))
		switch {
		case err != nil:
			return nil, nil, err
		case resp.StatusCode == http.StatusOK:
			return u, resp, nil
		case !fetch.IsRedirect(resp):
			fetch.Discard(resp)
			return nil, nil, repo.explain(resp)
		}
		u, err = fetch.Redirect(resp)
		if err != nil || !repo.isResolver(u) {
			return u, nil, err
		}
	}
	return nil, nil, fmt.Errorf("%s has redirected more than %d times", u.Host, maxResolvers)
}

// isResolver reports whether u is a /resolve/ URL of this commit. It ignores the host,
// since a mirror may redirect to another Hub.
func (repo *Repository) isResolver(u *url.URL) bool {
	return strings.Contains(u.Path, "/resolve/"+repo.commit+"/")
}

func (repo *Repository) download(ctx context.Context, u *url.URL, file remote.File, span fetch.Span) (io.ReadCloser, error) {
	resp, err := repo.send(ctx, repo.conn.Follow, repo.fileRequest(u, span))
	if err != nil {
		return nil, err
	}
	err = span.Check(resp, file.Size)
	if errors.Is(err, source.ErrStale) { // a commit never changes, so the response is wrong
		err = fmt.Errorf("%s has sent a file of another size than the Hub lists", resp.Request.URL.Host)
	}
	if err != nil {
		fetch.Discard(resp)
		return nil, err
	}
	return resp.Body, nil
}

func (repo *Repository) fileRequest(u *url.URL, span fetch.Span) fetch.Request {
	r := fetch.Request{URL: u, Span: span, Quota: fetch.Quota{Name: "downloads"}}
	if fetch.SameOrigin(u, repo.settings.endpoint) || repo.isResolver(u) {
		r.Quota = repo.settings.quota("file requests")
	}
	return r
}
