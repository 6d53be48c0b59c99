// Package web is the [remote.Provider] of a file or a Zarr hierarchy on an ordinary
// web server.
//
// Such a server has no listings. The members of a group come from its
// consolidated metadata, and a chunk is absent if the server answers 404 for it
// while it serves other files. The version of a file is the
// ETag that it had when it was first opened.
package web

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/remote"
	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

// An Address is a URL. Its user, password and query count as credentials.
type Address struct {
	url        url.URL // without the user
	credential fetch.Credential
}

// brokenPassword matches a URL whose password seems to have an unescaped /, ? or #.
// url.Parse would take the start of the password for a port, or for a host if it has an
// @, and the rest for the path.
var brokenPassword = regexp.MustCompile(`^\w+://(?:[^/?#@\[]*:\d*[/?#][^@]*|[^/?#]*:[^/?#]*@[^/?#]*/[^?#]*)@`)

// Parse reads a URL of http or https. Its error quotes nothing of it.
func Parse(text string) (Address, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || brokenPassword.MatchString(text) {
		return Address{}, errors.New("it is no valid URL; percent-encode any special characters in a password, and an @ that follows a port or a password")
	}
	a := Address{url: *u}
	if u.User != nil {
		password, _ := u.User.Password()
		a.credential = fetch.Credential{Origin: u, Value: "Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))}
	}
	a.url.User, a.url.Fragment, a.url.RawFragment = nil, "", ""
	return a, nil
}

// String returns the URL without its credentials.
func (a Address) String() string {
	return a.url.Scheme + "://" + a.url.Host + strings.TrimRight(a.url.EscapedPath(), "/")
}

// Base returns the last name of the path, decoded, or else the host.
func (a Address) Base() string { return path.Base(a.url.Hostname() + a.url.Path) }

// at returns the URL of a name below a. It keeps the query, which may be signed
// for the whole folder.
func (a Address) at(name string) *url.URL {
	u := a.url
	if name != "." {
		u.Path, u.RawPath = strings.TrimRight(u.Path, "/")+"/"+name, strings.TrimRight(u.EscapedPath(), "/")+"/"+(&url.URL{Path: name}).EscapedPath()
	}
	return &u
}

// A Site provides the files at an address, each in the version that was first opened.
type Site struct {
	conn         *remote.Connection
	address      Address
	parsers      Parsers
	started      time.Time
	locations    remote.Locations
	observations atomic.Int64
	probes       sync.Map // from a name to the function that returns its [remote.File]
	redirected   sync.Map // has the names whose URLs redirect

	layoutTurn parallel.Turn // guards layout and knownFile, which are fixed once loadLayout succeeds
	layout     layout
	knownFile  string // the metadata file that the layout was read from
}

// New returns the provider for an address, and sends no request yet.
func New(conn *remote.Connection, address Address, parsers Parsers) *Site {
	return &Site{conn: conn, address: address, parsers: parsers, started: time.Now()}
}

// WithSuffix implements [remote.Provider].
func (s *Site) WithSuffix(suffix string) remote.Provider {
	a := s.address
	a.url.Path, a.url.RawPath = a.url.Path+suffix, a.url.EscapedPath()+url.PathEscape(suffix)
	beside := New(s.conn, a, s.parsers)
	beside.layout = layout{} // saves the requests that look for a Zarr hierarchy
	return beside
}

// Locate implements [remote.Provider].
func (s *Site) Locate(name string) string { return Address{url: *s.address.at(name)}.String() }

// Observations implements [remote.Provider].
func (s *Site) Observations() int64 { return s.observations.Load() }

func (s *Site) request(u *url.URL, span fetch.Span) fetch.Request {
	return fetch.Request{URL: u, Span: span, Credential: s.address.credential, Quota: fetch.Quota{Name: "requests to " + s.address.url.Host}}
}

// Get implements [remote.Provider].
func (s *Site) Get(ctx context.Context, file remote.File, span fetch.Span) (io.ReadCloser, error) {
	return s.locations.Use(file, func() (*url.URL, error) { return s.resolve(ctx, file) }, func(u *url.URL) (io.ReadCloser, error) {
		resp, err := s.conn.Follow(ctx, s.request(u, span))
		if err != nil {
			return nil, err
		}
		err = span.Check(resp, file.Size)
		if err == nil {
			err = checkVersion(resp, file)
		}
		if err != nil {
			fetch.Discard(resp)
			return nil, err
		}
		return resp.Body, nil
	})
}

// resolve returns the URL that serves a file. It follows redirects without a Range
// header, since the signed URL might otherwise be valid for that range alone.
func (s *Site) resolve(ctx context.Context, file remote.File) (*url.URL, error) {
	u := s.address.at(file.Name)
	if _, isRedirected := s.redirected.Load(file.Name); !isRedirected || file.Size <= remote.PageSize {
		return u, nil
	}
	resp, err := s.conn.Follow(ctx, s.request(u, fetch.Span{}))
	if err != nil {
		return nil, err
	}
	fetch.Discard(resp)
	return resp.Request.URL, nil
}

func checkVersion(resp *http.Response, file remote.File) error {
	switch tagOf(resp) {
	case file.Tag:
		return nil
	case "":
		return errors.New("the server's answer does not say which version it is of, although an earlier one did")
	}
	return source.ErrStale
}
