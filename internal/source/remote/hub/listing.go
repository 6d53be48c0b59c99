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
	"slices"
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
	// LFS is set for a large file.
	LFS *struct {
		OID string `json:"oid"` // the SHA-256 of its content
	} `json:"lfs,omitempty"`
}

// A page is an answer of the API, in the form that the disk cache has.
type page struct {
	Entries []entry
	// Next is the query of the next page, if there is one.
	Next string
	// isEmpty means that the answer had no entry, not even one that is passed over.
	isEmpty bool
}

// errEmptyFolder keeps a bad answer from passing for absent chunks. Git has no
// empty folders.
var errEmptyFolder = errors.New("the Hub has listed nothing in a folder that it has")

// Page implements [remote.Lister]. Its cursor is the query of the page's URL.
func (s *Repository) Page(ctx context.Context, dir string, deep bool, cursor string) ([]remote.File, string, error) {
	if err := s.pin(ctx); err != nil {
		return nil, "", err
	}
	isRoot := dir == "." && cursor == ""
	if isRoot && s.isKeptFile() {
		return nil, "", nil
	}
	p, err := s.page(ctx, s.pageRequest(dir, deep, cursor), isRoot)
	if err == nil && p.isEmpty && dir != "." && cursor == "" {
		return nil, "", fetch.Transient(errEmptyFolder)
	}
	files := make([]remote.File, len(p.Entries))
	for i, e := range p.Entries {
		files[i] = s.fileOf(e)
	}
	return files, p.Next, err
}

func (s *Repository) pageRequest(dir string, deep bool, cursor string) fetch.Request {
	u := s.url(url.Values{"recursive": {strconv.FormatBool(deep)}}, segments(s.address.apiRoute(), "tree", s.commit, path.Join(s.address.Path, dir))...)
	u.RawQuery = cmp.Or(cursor, u.RawQuery)
	return fetch.Request{URL: u}
}

func keyOf(r fetch.Request) diskcache.Key {
	return diskcache.KeyOf("page with hashes", r.URL.String(), r.Form.Encode())
}

// HasKept implements [remote.MeteredLister].
func (s *Repository) HasKept(dir, cursor string) bool {
	_, kept := s.conn.Disk.Get(keyOf(s.pageRequest(dir, true, cursor)), nil, maxAnswer)
	return kept
}

// Lookup implements [remote.Lister].
func (s *Repository) Lookup(ctx context.Context, name string) (remote.File, error) {
	whole := path.Join(s.address.Path, name)
	if err := s.pin(ctx); err != nil || whole == "." {
		return s.Folder(name), err
	}
	p, err := s.page(ctx, s.lookupRequest(whole), false)
	if err != nil {
		return remote.File{}, err
	}
	if len(p.Entries) != 1 || p.Entries[0].Path != whole || p.Entries[0].Size < 0 {
		return remote.File{}, fs.ErrNotExist
	}
	if name == "." && p.Entries[0].Type == "directory" { // the root is looked up only if its listing was empty
		return remote.File{}, errEmptyFolder
	}
	return s.fileOf(p.Entries[0]), nil
}

func (s *Repository) lookupRequest(whole string) fetch.Request {
	return fetch.Request{URL: s.url(nil, segments(s.address.apiRoute(), "paths-info", s.commit, ".")...), Form: url.Values{"paths": {whole}}}
}

// isKeptFile reports whether an earlier run has found the root to be a file.
func (s *Repository) isKeptFile() bool {
	p, kept := s.keptPage(s.lookupRequest(s.address.Path))
	return kept && len(p.Entries) == 1 && p.Entries[0].Type == "file"
}

// Folder implements [remote.Lister].
func (s *Repository) Folder(name string) remote.File {
	return remote.File{Name: name, IsDir: true, ModTime: s.modTime}
}

func (s *Repository) fileOf(e entry) remote.File {
	f := remote.File{Name: e.Path, IsDir: e.Type == "directory", Size: e.Size, ModTime: s.modTime}
	if root := s.address.Path; e.Path == root {
		f.Name = "."
	} else if below, isBelow := strings.CutPrefix(e.Path, root+"/"); isBelow {
		f.Name = below
	} else if root != "." {
		f.Name = "/" + e.Path // which the index refuses
	}
	if !commitPattern.MatchString(e.OID) {
		f.Content = diskcache.KeyOf(s.settings.endpoint.String(), s.address.apiRoute(), s.commit, e.Path)
		return f
	}
	f.Content = diskcache.KeyOf(s.settings.endpoint.String(), e.OID)
	digest := e.OID
	if e.LFS != nil {
		digest = e.LFS.OID // which the Hub masks for those who may not read the file
	}
	if e.Size <= remote.PageSize && commitPattern.MatchString(digest) {
		f.Digest = remote.Digest(digest)
	}
	return f
}

func (s *Repository) keptPage(r fetch.Request) (p page, kept bool) {
	text, kept := s.conn.Disk.Get(keyOf(r), nil, maxAnswer)
	kept = kept && json.Unmarshal(text, &p) == nil
	return p, kept
}

// page returns the answer to a request about the commit. Only the root may turn
// out to be no folder, since all other folders are known from a listing.
func (s *Repository) page(ctx context.Context, r fetch.Request, isRoot bool) (page, error) {
	if p, kept := s.keptPage(r); kept {
		return p, nil
	}
	var p page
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
	p.isEmpty = len(p.Entries) == 0 && p.Next == ""
	// An entry of the type "unknown" has no content that the Hub would serve.
	p.Entries = slices.DeleteFunc(p.Entries, func(e entry) bool { return e.Type == "unknown" })
	for _, e := range p.Entries {
		if e.Type != "file" && e.Type != "directory" {
			return page{}, fmt.Errorf("the Hub lists %q as a %q, which is neither a file nor a folder", e.Path, e.Type)
		}
	}
	if !p.isEmpty { // a bad answer is most likely to be empty
		text, _ := json.Marshal(p) // it holds only strings and numbers
		s.conn.Disk.Put(keyOf(r), text)
	}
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
