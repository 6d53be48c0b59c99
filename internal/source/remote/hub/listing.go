package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/source/diskcache"
	"github.com/shardfs/shardfs/internal/source/remote"
	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

// An entry is a file or folder as the API describes it.
type entry struct {
	Type string `json:"type"`
	Path string `json:"path"`
	Size int64  `json:"size"`
	// OID is Git's hash. That of a large file is of its pointer, and so of its content too.
	OID string `json:"oid"`
}

// A page is an answer of the API, in the form that the disk cache has.
type page struct {
	Entries []entry
	// Next is the query of the next page, if there is one.
	Next string
}

// Page implements [remote.Lister]. Its cursor is the query of the page's URL.
func (s *Store) Page(ctx context.Context, dir string, deep bool, cursor string) ([]remote.File, string, error) {
	if err := s.pin(ctx); err != nil {
		return nil, "", err
	}
	p, err := s.page(ctx, s.pageRequest(dir, deep, cursor), dir == "." && cursor == "")
	files := make([]remote.File, len(p.Entries))
	for i, e := range p.Entries {
		files[i] = s.fileOf(e)
	}
	return files, p.Next, err
}

func (s *Store) pageRequest(dir string, deep bool, cursor string) fetch.Request {
	u := s.url(url.Values{"recursive": {strconv.FormatBool(deep)}}, s.segments("api/datasets", "tree", s.commit, path.Join(s.address.Path, dir))...)
	u.RawQuery = cmp.Or(cursor, u.RawQuery)
	return fetch.Request{URL: u}
}

func keyOf(r fetch.Request) diskcache.Key {
	return diskcache.KeyOf("page", r.URL.String(), r.Form.Encode())
}

// HasKept implements [remote.MeteredLister].
func (s *Store) HasKept(dir, cursor string) bool {
	_, kept := s.conn.Disk.Get(keyOf(s.pageRequest(dir, true, cursor)), nil, maxAnswer)
	return kept
}

// Lookup implements [remote.Lister].
func (s *Store) Lookup(ctx context.Context, name string) (remote.File, error) {
	whole := path.Join(s.address.Path, name)
	if err := s.pin(ctx); err != nil || whole == "." {
		return s.Folder(name), err
	}
	u := s.url(nil, s.segments("api/datasets", "paths-info", s.commit, ".")...)
	p, err := s.page(ctx, fetch.Request{URL: u, Form: url.Values{"paths": {whole}}}, false)
	if err != nil {
		return remote.File{}, err
	}
	if len(p.Entries) != 1 || p.Entries[0].Path != whole || p.Entries[0].Size < 0 {
		return remote.File{}, fs.ErrNotExist
	}
	return s.fileOf(p.Entries[0]), nil
}

// Folder implements [remote.Lister].
func (s *Store) Folder(name string) remote.File {
	return remote.File{Name: name, IsDir: true, ModTime: s.modTime}
}

func (s *Store) fileOf(e entry) remote.File {
	f := remote.File{Name: e.Path, IsDir: e.Type == "directory", Size: e.Size, ModTime: s.modTime}
	if root := s.address.Path; e.Path == root {
		f.Name = "."
	} else if below, isBelow := strings.CutPrefix(e.Path, root+"/"); isBelow {
		f.Name = below
	} else if root != "." {
		f.Name = "/" + e.Path // which the index passes over
	}
	if f.Content = diskcache.KeyOf(s.settings.Endpoint.String(), e.OID); !commitPattern.MatchString(e.OID) {
		f.Content = diskcache.KeyOf(s.settings.Endpoint.String(), s.commit, e.Path)
	}
	return f
}

// page returns the answer to a request about the commit. Only the root may turn
// out to be no folder, since all other folders are known from a listing.
func (s *Store) page(ctx context.Context, r fetch.Request, isRoot bool) (p page, err error) {
	key := keyOf(r)
	if text, ok := s.conn.Disk.Get(key, nil, maxAnswer); ok && json.Unmarshal(text, &p) == nil {
		return p, nil
	}
	resp, err := s.ask(ctx, r, &p.Entries)
	switch {
	case err == nil:
		p.Next, err = nextQuery(resp.Header)
	case isRoot && resp != nil && resp.Header.Get("X-Error-Code") == "EntryNotFound":
		err = nil
	}
	if err != nil {
		return page{}, err
	}
	for _, e := range p.Entries {
		if e.Type != "file" && e.Type != "directory" {
			return page{}, fmt.Errorf("the Hub lists %q as a %q, which is neither a file nor a folder", e.Path, e.Type)
		}
	}
	text, _ := json.Marshal(p) // it holds only strings and numbers
	s.conn.Disk.Put(key, text)
	return p, nil
}

var nextLink = regexp.MustCompile(`<([^>]*)>[^<]*;\s*rel="?next\b`)

// nextQuery takes only the query from the link to the next page. So the token
// cannot be led elsewhere, and a mirror that passes on the Hub's links works.
func nextQuery(header http.Header) (string, error) {
	match := nextLink.FindStringSubmatch(strings.Join(header.Values("Link"), ","))
	if match == nil {
		return "", nil
	}
	if u, err := url.Parse(match[1]); err == nil && u.RawQuery != "" {
		return u.RawQuery, nil
	}
	return "", errors.New("the Hub's link to the next page of a listing is malformed")
}
