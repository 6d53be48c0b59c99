// Package web is the [remote.Store] of a file or a Zarr hierarchy on an ordinary
// web server.
//
// Such a server has no listings. The members of a group come from its
// consolidated metadata, and a chunk is absent if the server answers 404. The
// version of a file is the ETag that it had when it was first opened.
package web

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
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
	"github.com/shardfs/shardfs/internal/source/diskcache"
	"github.com/shardfs/shardfs/internal/source/remote"
	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

// An Address is a URL. Its user, password and query count as credentials.
type Address struct {
	url        url.URL // without the user
	credential fetch.Credential
}

// brokenPassword matches what may be a password with a bare /, ? or # in it. Its
// start would pass for a port, and its rest for the path.
var brokenPassword = regexp.MustCompile(`^\w+://[^/?#@\[]*:\d*[/?#][^@]*@`)

// Parse reads a URL of http or https. Its error quotes nothing of it.
func Parse(text string) (Address, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || brokenPassword.MatchString(text) {
		return Address{}, errors.New("it is no valid URL; percent-encode any special characters in a password, and an @ that follows a port")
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

// A Store is the files at an address, each as it was first opened.
type Store struct {
	conn      *remote.Connection
	address   Address
	started   time.Time
	locations remote.Locations
	looks     atomic.Int64
	probes    sync.Map // from a name to the function that returns its *remote.File, or nil

	surveying parallel.Turn // guards layout
	layout    layout
}

// New returns the store at an address, and sends no request yet.
func New(conn *remote.Connection, address Address) *Store {
	return &Store{conn: conn, address: address, started: time.Now()}
}

// Locate implements [remote.Store].
func (s *Store) Locate(name string) string { return Address{url: *s.address.at(name)}.String() }

// Looks implements [remote.Store].
func (s *Store) Looks() int64 { return s.looks.Load() }

func (s *Store) request(u *url.URL, span fetch.Span) fetch.Request {
	return fetch.Request{URL: u, Span: span, Credential: s.address.credential, Quota: fetch.Quota{Name: "requests to " + s.address.url.Host}}
}

// file asks the server about a file, unless it has told already.
func (s *Store) file(ctx context.Context, name string) (remote.File, error) {
	probe, _ := s.probes.LoadOrStore(name, parallel.Once(func() (found *remote.File, err error) {
		err = s.conn.Retry(ctx, func(ctx context.Context) (err error) {
			found, err = s.probe(ctx, name)
			return err
		})
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil //nolint:nilnil // absence is remembered too
		}
		return found, err
	}))
	found, err := probe.(func() (*remote.File, error))()
	if found == nil || err != nil {
		return remote.File{}, cmp.Or(err, fs.ErrNotExist)
	}
	return *found, nil
}

// errPage means that the server has sent a page for people in place of data.
var errPage = errors.New("the server has sent a web page, perhaps to log in; name the file itself")

// probe asks for the first page of a file, and keeps it, since a read will follow.
// HEAD would not show whether ranges work, and a signed URL does not allow it.
func (s *Store) probe(ctx context.Context, name string) (*remote.File, error) {
	look := s.looks.Load() + 1
	resp, err := s.conn.Follow(ctx, s.request(s.address.at(name), fetch.Span{Length: remote.PageSize}))
	if err != nil {
		return nil, err
	}
	defer fetch.Discard(resp)
	s.looks.Add(1)
	f := &remote.File{Name: name, Tag: tagOf(resp), ModTime: s.started, Look: look}
	var sent fetch.Span
	switch status := resp.StatusCode; {
	case status == http.StatusNotFound:
		return nil, fs.ErrNotExist
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return nil, fmt.Errorf("%w; the URL may need USER:PASSWORD@ or a new signature, or the server hides that the file is absent", fetch.Refusal(resp))
	case status/100 == 2 && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html"):
		return nil, errPage
	case status == http.StatusRequestedRangeNotSatisfiable, status == http.StatusOK && resp.ContentLength == 0: // it is empty
	default:
		if sent, f.Size, err = fetch.Sent(resp); err != nil {
			return nil, err
		}
	}
	if modified, err := http.ParseTime(resp.Header.Get("Last-Modified")); err == nil {
		f.ModTime = modified
	}
	// Without a tag nothing shows that the file is still the same, so no other run may use its pages.
	f.Content = diskcache.KeyOf(s.address.at(name).String(), f.Size, cmp.Or(f.Tag, s.started.String()))
	if sent != (fetch.Span{Length: min(f.Size, remote.PageSize)}) || f.Size == 0 {
		return f, nil
	}
	return f, s.conn.KeepFirstPage(*f, resp.Body)
}

// tagOf returns what tells a response's version from others, if anything does.
func tagOf(resp *http.Response) string {
	return cmp.Or(strings.TrimPrefix(resp.Header.Get("ETag"), "W/"), resp.Header.Get("Last-Modified"))
}

// Get implements [remote.Store].
func (s *Store) Get(ctx context.Context, file remote.File, span fetch.Span) (io.ReadCloser, error) {
	resp, err := s.locations.Use(file,
		func() (*url.URL, error) { return s.address.at(file.Name), nil },
		func(u *url.URL) (*http.Response, error) { return s.conn.Follow(ctx, s.request(u, span)) })
	if err != nil {
		return nil, err
	}
	err = span.Check(resp, file.Size)
	if resp.StatusCode == http.StatusNotFound || resp.StatusCode/100 == 2 && tagOf(resp) != file.Tag {
		err = source.ErrStale
	}
	if err != nil {
		fetch.Discard(resp)
		return nil, err
	}
	return resp.Body, nil
}
