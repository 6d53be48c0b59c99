// Package hub is the [remote.Provider] of a repository on the Hugging Face Hub.
//
// A [Repository] pins the revision to a commit with its first request. The Hub meters
// two kinds of request: those to its API, which lists files, and those that resolve a
// file to the URL that serves it. Listings of a commit never change, so they are kept in
// the disk cache, and a resolved URL is used until it expires.
package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/shardfs/shardfs/internal/source/remote"
	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

// A Repository provides a file or folder of a repository, at one commit.
type Repository struct {
	*remote.Index
	conn      *remote.Connection
	settings  *Settings
	address   Address
	locations remote.Locations

	pinning sync.Mutex
	// commit and modTime are set once, by the first request that succeeds.
	commit  string
	modTime time.Time
}

// New returns the provider for an address, and sends no request yet.
func New(conn *remote.Connection, settings *Settings, address Address) *Repository {
	repo := &Repository{conn: conn, settings: settings, address: address}
	repo.Index = remote.NewIndex(conn.Client, repo)
	return repo
}

// WithSuffix implements [remote.Provider]. The result is pinned to the same commit.
func (repo *Repository) WithSuffix(suffix string) remote.Provider {
	beside := New(repo.conn, repo.settings, repo.address)
	beside.address.Path += suffix
	repo.pinning.Lock()
	defer repo.pinning.Unlock()
	beside.commit, beside.modTime = repo.commit, repo.modTime
	return beside
}

// Locate implements [remote.Provider].
func (repo *Repository) Locate(name string) string {
	a := repo.address
	a.Path = path.Join(a.Path, name)
	return a.String()
}

// Observations implements [remote.Provider]. It is 0, since a commit never changes.
func (repo *Repository) Observations() int64 { return 0 }

// url returns the endpoint's URL with the given path segments, each escaped, and a query.
func (repo *Repository) url(query url.Values, segments ...string) *url.URL {
	u := *repo.settings.endpoint
	u.RawPath, u.RawQuery = u.EscapedPath(), query.Encode()
	for _, segment := range segments {
		u.Path, u.RawPath = u.Path+"/"+segment, u.RawPath+"/"+url.PathEscape(segment)
	}
	return &u
}

// segments splits ROUTE/VERB/REVISION/FILE into path segments. The revision stays one
// segment even if it has slashes.
func segments(route, verb, revision, file string) []string {
	segments := append(strings.Split(route, "/"), verb, revision)
	if file == "." {
		return segments
	}
	return append(segments, strings.Split(file, "/")...)
}

var commitPattern = regexp.MustCompile(`^[0-9a-f]{40,64}$`)

// pin resolves the revision to a commit, unless that has been done.
func (repo *Repository) pin(ctx context.Context) error {
	repo.pinning.Lock()
	defer repo.pinning.Unlock()
	if repo.commit != "" {
		return nil
	}
	var info struct {
		SHA          string
		LastModified time.Time
	}
	// Without expand, the answer would name every file.
	u := repo.url(url.Values{"expand": {"sha", "lastModified"}}, segments(repo.address.apiRoute(), "revision", repo.address.revision(), ".")...)
	if _, err := repo.ask(ctx, fetch.Request{URL: u}, &info); err != nil {
		return err
	}
	if !commitPattern.MatchString(info.SHA) {
		return fmt.Errorf("%s has not named a commit; is HF_ENDPOINT right?", u.Host)
	}
	repo.commit, repo.modTime = info.SHA, cmp.Or(info.LastModified, time.Unix(0, 0))
	return nil
}

// maxAnswer bounds a response of the API. It is fifty times the size of a page of a listing.
const maxAnswer = 16 << 20

// ask sends a request to the API, and decodes the answer.
func (repo *Repository) ask(ctx context.Context, r fetch.Request, answer any) (*http.Response, error) {
	r.Quota = repo.settings.quota("API requests")
	resp, err := repo.send(ctx, repo.conn.Follow, r)
	if err != nil {
		return nil, err
	}
	defer fetch.Discard(resp)
	if resp.StatusCode != http.StatusOK {
		return resp, repo.explain(resp)
	}
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err != nil {
		return nil, err
	}
	if len(text) == 0 {
		return nil, fetch.Transient(fmt.Errorf("%s %w", r.URL.Host, fetch.ErrEmpty))
	}
	if json.Unmarshal(text, answer) != nil {
		return nil, fmt.Errorf("the answer of %s is not the Hub's JSON, or is over the limit of 16 MiB; is HF_ENDPOINT right?", r.URL.Host)
	}
	return resp, nil
}

// send sends a request with the user's token. method is the client's Do or Follow.
func (repo *Repository) send(ctx context.Context, method func(context.Context, fetch.Request) (*http.Response, error), r fetch.Request) (*http.Response, error) {
	return repo.settings.send(repo.conn.Log, func(credential fetch.Credential) (*http.Response, error) {
		r.Credential = credential
		return method(ctx, r)
	})
}

// explain says what the user can do about a refusal. Its error never means absence.
func (repo *Repository) explain(resp *http.Response) error {
	subject, token := repo.address.subject(), repo.settings.advice()
	switch code := resp.Header.Get("X-Error-Code"); {
	case code == "GatedRepo":
		return fmt.Errorf("the %s is gated: ask for access at %s/%s. If you have been given it, %s", subject, repo.settings.endpoint, repo.address.siteRoute(), token)
	case code == "RevisionNotFound" && repo.commit != "":
		return fmt.Errorf("the %s no longer has the commit %s; for the current one, open the source again, or run `shardfs refresh` on a mount", subject, repo.commit)
	case code == "RevisionNotFound":
		return fmt.Errorf("the %s has no revision %q; name a branch, a tag or a commit after the @", subject, repo.address.revision())
	case code == "RepoNotFound", resp.StatusCode == http.StatusUnauthorized, resp.StatusCode == http.StatusForbidden:
		check := "Check its name"
		if repo.address.Kind == models {
			check += "; that of a dataset starts with hf://datasets/"
		}
		return fmt.Errorf("%w: there is no %s, or it is private. %s. If it is private, %s", fetch.Refusal(resp), subject, check, token)
	}
	return fetch.Refusal(resp)
}
