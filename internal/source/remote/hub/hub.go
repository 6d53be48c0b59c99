// Package hub is the [remote.Store] of a dataset on the Hugging Face Hub.
//
// A store pins the revision to a commit with its first request. The Hub meters
// two kinds of request: those to its API, which lists files, and those that
// resolve a file to the URL that serves it. Listings of a commit never change,
// so they are kept in the disk cache, and a resolved URL is used until it expires.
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

// A Store is a file or folder at one commit.
type Store struct {
	*remote.Index
	conn      *remote.Connection
	settings  Settings
	address   Address
	locations remote.Locations

	pinning sync.Mutex
	// commit and modTime are set once, by the first request that succeeds.
	commit  string
	modTime time.Time
}

// New returns the store at an address, and sends no request yet.
func New(conn *remote.Connection, settings Settings, address Address) *Store {
	s := &Store{conn: conn, settings: settings, address: address}
	s.Index = remote.NewIndex(conn.Client, s)
	return s
}

// Locate implements [remote.Store].
func (s *Store) Locate(name string) string {
	a := s.address
	a.Path = path.Join(a.Path, name)
	return a.String()
}

// Looks implements [remote.Store].
func (s *Store) Looks() int64 { return 0 }

// url returns the URL of some names, each of which is one segment of its path.
func (s *Store) url(query url.Values, segments ...string) *url.URL {
	u := *s.settings.Endpoint
	u.RawPath, u.RawQuery = u.EscapedPath(), query.Encode()
	for _, segment := range segments {
		u.Path, u.RawPath = u.Path+"/"+segment, u.RawPath+"/"+url.PathEscape(segment)
	}
	return &u
}

// segments returns those of the URL on which verb acts on a path in the repository.
func (s *Store) segments(prefix, verb, revision, file string) []string {
	segments := append(strings.Split(prefix+"/"+s.address.Repo, "/"), verb, revision)
	if file == "." {
		return segments
	}
	return append(segments, strings.Split(file, "/")...)
}

var commitPattern = regexp.MustCompile(`^[0-9a-f]{40,64}$`)

func (s *Store) pin(ctx context.Context) error {
	s.pinning.Lock()
	defer s.pinning.Unlock()
	if s.commit != "" {
		return nil
	}
	var info struct {
		SHA          string
		LastModified time.Time
	}
	// Without expand, the answer would name every file.
	u := s.url(url.Values{"expand": {"sha", "lastModified"}}, s.segments("api/datasets", "revision", s.address.revision(), ".")...)
	if _, err := s.ask(ctx, fetch.Request{URL: u}, &info); err != nil {
		return err
	}
	if !commitPattern.MatchString(info.SHA) {
		return fmt.Errorf("%s has not named a commit; is HF_ENDPOINT right?", u.Host)
	}
	s.commit, s.modTime = info.SHA, cmp.Or(info.LastModified, time.Unix(0, 0))
	return nil
}

// maxAnswer is fifty times a page of a listing.
const maxAnswer = 16 << 20

// ask sends a request to the API, and decodes the answer.
func (s *Store) ask(ctx context.Context, r fetch.Request, answer any) (*http.Response, error) {
	r.Credential, r.Quota = s.settings.credential(), s.settings.quota("API requests")
	resp, err := s.conn.Follow(ctx, r)
	if err != nil {
		return nil, err
	}
	defer fetch.Discard(resp)
	if resp.StatusCode != http.StatusOK {
		return resp, s.explain(resp)
	}
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(text, answer) != nil {
		return nil, fmt.Errorf("the answer of %s is not the Hub's JSON, or is over the limit of 16 MiB; is HF_ENDPOINT right?", r.URL.Host)
	}
	return resp, nil
}

// explain says what the user can do about a refusal. Its error never means absence.
func (s *Store) explain(resp *http.Response) error {
	repo, token := s.address.Repo, "set HF_TOKEN to a token that may read it"
	if s.settings.Token != "" {
		token = fmt.Sprintf("the token in %s may not read it or has expired, so set HF_TOKEN to another", s.settings.TokenFrom)
	}
	switch code := resp.Header.Get("X-Error-Code"); {
	case code == "GatedRepo":
		return fmt.Errorf("the dataset %s is gated: ask for access at %s/datasets/%[1]s. If you have been given it, %[3]s", repo, s.settings.Endpoint, token)
	case code == "RevisionNotFound" && s.commit != "":
		return fmt.Errorf("the dataset %s no longer has the commit %s; `shardfs refresh` takes the current one", repo, s.commit)
	case code == "RevisionNotFound":
		return fmt.Errorf("the dataset %s has no revision %q; name a branch, a tag or a commit after the @", repo, s.address.revision())
	case code == "RepoNotFound", resp.StatusCode == http.StatusUnauthorized, resp.StatusCode == http.StatusForbidden:
		return fmt.Errorf("%w: there is no dataset %s, or it is private. Check its name. If it is private, %s", fetch.Refusal(resp), repo, token)
	}
	return fetch.Refusal(resp)
}

// Get implements [remote.Store].
func (s *Store) Get(ctx context.Context, file remote.File, span fetch.Span) (io.ReadCloser, error) {
	request := func(u *url.URL) fetch.Request {
		r := fetch.Request{URL: u, Credential: s.settings.credential(), Quota: fetch.Quota{Name: "downloads"}}
		if fetch.SameOrigin(u, s.settings.Endpoint) {
			r.Quota = s.settings.quota("file requests")
		}
		return r
	}
	resp, err := s.locations.Use(file, func() (*url.URL, error) {
		// A URL that is resolved with a range is signed for that range alone.
		u := s.url(nil, s.segments("datasets", "resolve", s.commit, path.Join(s.address.Path, file.Name))...)
		for range maxRenames {
			resp, err := s.conn.Do(ctx, request(u))
			switch {
			case err != nil:
				return nil, err
			case resp.StatusCode == http.StatusOK: // a mirror may serve the file itself
				fetch.Discard(resp)
				return u, nil
			case !fetch.IsRedirect(resp):
				fetch.Discard(resp)
				return nil, s.explain(resp)
			}
			if u, err = fetch.Redirect(resp); err != nil || !s.isResolver(u) {
				return u, err
			}
		}
		return u, nil
	}, func(u *url.URL) (*http.Response, error) {
		r := request(u)
		r.Span = span
		return s.conn.Follow(ctx, r)
	})
	if err != nil {
		return nil, err
	}
	if err := span.Check(resp, file.Size); err != nil {
		fetch.Discard(resp)
		return nil, err
	}
	return resp.Body, nil
}

// maxRenames bounds the redirects from the old name of a repository to its new one.
const maxRenames = 4

func (s *Store) isResolver(u *url.URL) bool {
	return fetch.SameOrigin(u, s.settings.Endpoint) && strings.Contains(u.Path, "/resolve/"+s.commit+"/")
}
