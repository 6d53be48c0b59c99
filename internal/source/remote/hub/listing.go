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
	// OID is Git's hash. For an LFS file it is the hash of the pointer, which still
	// identifies the content.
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
	// isEmpty means that the response had no entries at all, not even ones that are skipped.
	isEmpty bool
}

// errEmptyFolder reports an empty listing of a folder. Git has no empty folders, so the
// response is wrong, and trusting it would make chunks look absent.
var errEmptyFolder = errors.New("the Hub has listed nothing in a folder that it has")

// Page implements [remote.Lister]. Its cursor is the query of the page's URL.
func (repo *Repository) Page(ctx context.Context, dir string, deep bool, cursor string) ([]remote.File, string, error) {
	if err := repo.pin(ctx); err != nil {
		return nil, "", err
	}
	isRoot := dir == "." && cursor == ""
	if isRoot && repo.rootIsCachedFile() {
		return nil, "", nil
	}
	p, err := repo.page(ctx, repo.pageRequest(dir, deep, cursor), isRoot)
	if err == nil && p.isEmpty && dir != "." && cursor == "" {
		return nil, "", fetch.Transient(errEmptyFolder)
	}
	files := make([]remote.File, len(p.Entries))
	for i, e := range p.Entries {
		files[i] = repo.fileOf(e)
	}
	return files, p.Next, err
}

func (repo *Repository) pageRequest(dir string, deep bool, cursor string) fetch.Request {
	u := repo.url(url.Values{"recursive": {strconv.FormatBool(deep)}}, segments(repo.address.apiRoute(), "tree", repo.commit, path.Join(repo.address.Path, dir))...)
	u.RawQuery = cmp.Or(cursor, u.RawQuery)
	return fetch.Request{URL: u}
}

func keyOf(r fetch.Request) diskcache.Key {
	return diskcache.KeyOf("page with hashes", r.URL.String(), r.Form.Encode())
}

// HasCached implements [remote.MeteredLister].
func (repo *Repository) HasCached(dir, cursor string) bool {
	_, isCached := repo.conn.Disk.Get(keyOf(repo.pageRequest(dir, true, cursor)), nil, maxAnswer)
	return isCached
}

// Lookup implements [remote.Lister].
func (repo *Repository) Lookup(ctx context.Context, name string) (remote.File, error) {
	whole := path.Join(repo.address.Path, name)
	if err := repo.pin(ctx); err != nil || whole == "." {
		return repo.Folder(name), err
	}
	p, err := repo.page(ctx, repo.lookupRequest(whole), false)
	if err != nil {
		return remote.File{}, err
	}
	if len(p.Entries) != 1 || p.Entries[0].Path != whole || p.Entries[0].Size < 0 {
		return remote.File{}, fs.ErrNotExist
	}
	if name == "." && p.Entries[0].Type == "directory" { // the root is looked up only if its listing was empty
		return remote.File{}, errEmptyFolder
	}
	return repo.fileOf(p.Entries[0]), nil
}

func (repo *Repository) lookupRequest(whole string) fetch.Request {
	return fetch.Request{URL: repo.url(nil, segments(repo.address.apiRoute(), "paths-info", repo.commit, ".")...), Form: url.Values{"paths": {whole}}}
}

// rootIsCachedFile reports whether the disk cache shows that the root is a file.
func (repo *Repository) rootIsCachedFile() bool {
	p, isCached := repo.cachedPage(repo.lookupRequest(repo.address.Path))
	return isCached && len(p.Entries) == 1 && p.Entries[0].Type == "file"
}

// Folder implements [remote.Lister].
func (repo *Repository) Folder(name string) remote.File {
	return remote.File{Name: name, IsDir: true, ModTime: repo.modTime}
}

func (repo *Repository) fileOf(e entry) remote.File {
	f := remote.File{Name: e.Path, IsDir: e.Type == "directory", Size: e.Size, ModTime: repo.modTime}
	if root := repo.address.Path; e.Path == root {
		f.Name = "."
	} else if below, isBelow := strings.CutPrefix(e.Path, root+"/"); isBelow {
		f.Name = below
	} else if root != "." {
		f.Name = "/" + e.Path // outside the root; the index rejects such a name
	}
	if !commitPattern.MatchString(e.OID) {
		f.Content = diskcache.KeyOf(repo.settings.endpoint.String(), repo.address.apiRoute(), repo.commit, e.Path)
		return f
	}
	f.Content = diskcache.KeyOf(repo.settings.endpoint.String(), e.OID)
	digest := e.OID
	if e.LFS != nil {
		digest = e.LFS.OID // the Hub masks this for users who may not read the file
	}
	if e.Size <= remote.PageSize && commitPattern.MatchString(digest) {
		f.Digest = remote.Digest(digest)
	}
	return f
}

func (repo *Repository) cachedPage(r fetch.Request) (p page, isCached bool) {
	text, isCached := repo.conn.Disk.Get(keyOf(r), nil, maxAnswer)
	isCached = isCached && json.Unmarshal(text, &p) == nil
	return p, isCached
}

// page returns a page of a listing or lookup, from the disk cache if possible.
// EntryNotFound gives an empty page only for the root, which may be a file. All other
// folders are known from a listing.
func (repo *Repository) page(ctx context.Context, r fetch.Request, isRoot bool) (page, error) {
	if p, isCached := repo.cachedPage(r); isCached {
		return p, nil
	}
	var p page
	resp, err := repo.ask(ctx, r, &p.Entries)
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
	if !p.isEmpty { // a wrong response is most likely an empty one, so do not cache that
		text, _ := json.Marshal(p) // cannot fail for strings and numbers
		repo.conn.Disk.Put(keyOf(r), text)
	}
	return p, nil
}

var nextLink = regexp.MustCompile(`<([^>]*)>[^<]*;\s*rel="?next\b`)

// nextQuery returns the query of the link to the next page, or "". It ignores the link's
// host and path, so the token cannot be sent elsewhere, and a mirror that passes on the
// Hub's links works.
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
