package remotetest

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// The token that a [Hub] requires and the signature that it issues. Tests check that
// neither leaks.
const (
	Token     = "hf_secretToken"
	Signature = "secretSignature"
)

// Parts of the paths of a [Hub]'s requests, for [Count]. The real Hub meters the first two.
const (
	API      = "/api/datasets/"
	Resolves = "/resolve/"
	CDN      = "/signed/"
)

// minLarge is the size from which a file is in LFS. It is far below the real Hub's, so
// that small samples have both kinds of file.
const minLarge = 2000

// A Hub serves the private dataset lab/data, and its large files from a second
// origin under signed URLs. Its branches are "main" and "refs/pr/1".
type Hub struct {
	*Server
	// Endpoint is the URL of the Hub itself.
	Endpoint string
	// PageSize is how many entries a page of a listing has.
	PageSize atomic.Int64

	cdn     string
	expired atomic.Int64 // the number of calls of Expire, which is part of each signature
	trees   sync.Map     // from a commit to its entries
}

type hubEntry struct {
	Type string            `json:"type"`
	Path string            `json:"path"`
	Size int               `json:"size"`
	OID  string            `json:"oid"`
	LFS  map[string]string `json:"lfs,omitempty"`
}

// fileEntry describes a file, with the hashes that Git and Git LFS would give it.
func fileEntry(name string, data []byte) hubEntry {
	e, blob := hubEntry{Type: "file", Path: name, Size: len(data)}, data
	if len(data) >= minLarge {
		e.LFS = map[string]string{"oid": fmt.Sprintf("%x", sha256.Sum256(data))}
		blob = []byte("a pointer to " + e.LFS["oid"])
	}
	e.OID = fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(blob), blob)))
	return e
}

// NewHub returns a stand-in for the Hub.
func NewHub(t testing.TB, files Files) *Hub {
	h := &Hub{Server: newServer(files)}
	h.PageSize.Store(1000)
	mux := http.NewServeMux()
	for pattern, handle := range map[string]hubHandler{
		"GET /api/datasets/lab/data/revision/{revision}":       h.revision,
		"GET /api/datasets/lab/data/tree/{revision}":           h.tree,
		"GET /api/datasets/lab/data/tree/{revision}/{path...}": h.tree,
		"POST /api/datasets/lab/data/paths-info/{revision}":    h.pathsInfo,
		"GET /datasets/lab/data/resolve/{revision}/{path...}":  h.resolve,
		"GET /api/resolve-cache/{revision}/{path...}":          h.file,
	} {
		mux.Handle(pattern, h.atCommit(handle))
	}
	cdn := http.NewServeMux()
	cdn.Handle("GET /signed/{revision}/{path...}", h.atCommit(func(w http.ResponseWriter, r *http.Request, commit int) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("the CDN was sent the token")
		}
		if query := r.URL.RawQuery; query != h.sign("") && query != h.sign(r.Header.Get("Range")) {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		h.file(w, r, commit)
	}))
	h.cdn = h.listen(t, cdn)
	h.Endpoint = h.listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern == "" || r.Header.Get("Authorization") != "Bearer "+Token {
			Refuse(w, http.StatusUnauthorized, "RepoNotFound")
			return
		}
		mux.ServeHTTP(w, r)
	}))
	h.URL, h.Env = "hf://datasets/lab/data", []string{"HF_ENDPOINT=" + h.Endpoint, "HF_TOKEN=" + Token}
	return h
}

// Refuse answers as the Hub does when it will not serve something.
func Refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Error-Code", code)
	w.WriteHeader(status)
}

// Expire makes all signed URLs so far invalid.
func (h *Hub) Expire() { h.expired.Add(1) }

// sign returns a signed query. It has an escape that Go would not produce, so that the
// signature fails if a client re-encodes the query.
func (h *Hub) sign(span string) string {
	return fmt.Sprintf("Signature=%s%%7e%d&Range=%s", Signature, h.expired.Load(), url.QueryEscape(span))
}

// A hubHandler is given the position of a commit among the server's versions.
type hubHandler func(w http.ResponseWriter, r *http.Request, commit int)

func (h *Hub) atCommit(handle hubHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		last := len(h.versions) - 1
		h.mu.Unlock()
		revision := r.PathValue("revision")
		if commit, err := strconv.Atoi(revision); err == nil && commit <= last {
			handle(w, r, commit)
		} else if revision == "main" || revision == "refs/pr/1" {
			handle(w, r, last)
		} else {
			Refuse(w, http.StatusNotFound, "RevisionNotFound")
		}
	}
}

func (h *Hub) filesAt(commit int) Files {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.versions[commit]
}

func (h *Hub) revision(w http.ResponseWriter, _ *http.Request, commit int) {
	sendJSON(w, map[string]any{"sha": fmt.Sprintf("%040d", commit), "lastModified": firstWritten.Add(time.Duration(commit) * time.Hour)})
}

// entries lists a commit with all folders before all files, since a client must not rely
// on the order.
func (h *Hub) entries(commit int) []hubEntry {
	if known, ok := h.trees.Load(commit); ok {
		return known.([]hubEntry)
	}
	files, folders := h.filesAt(commit), make(map[string]bool)
	for name := range files {
		for dir := path.Dir(name); dir != "." && dir != "/"; dir = path.Dir(dir) {
			folders[dir] = true
		}
	}
	var entries []hubEntry
	for _, name := range slices.Sorted(maps.Keys(folders)) {
		entries = append(entries, hubEntry{Type: "directory", Path: name, OID: hashOf([]byte(name))})
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entries = append(entries, fileEntry(name, files[name]))
	}
	h.trees.Store(commit, entries)
	return entries
}

func (h *Hub) tree(w http.ResponseWriter, r *http.Request, commit int) {
	query, prefix, found := r.URL.Query(), strings.TrimPrefix(r.PathValue("path")+"/", "/"), []hubEntry{}
	for _, e := range h.entries(commit) {
		if below, ok := strings.CutPrefix(e.Path, prefix); ok && (query.Get("recursive") == "true" || !strings.Contains(below, "/")) {
			found = append(found, e)
		}
	}
	if len(found) == 0 && prefix != "" {
		Refuse(w, http.StatusNotFound, "EntryNotFound")
		return
	}
	first, _ := strconv.Atoi(query.Get("cursor"))
	end := min(first+int(h.PageSize.Load()), len(found))
	query.Set("cursor", strconv.Itoa(end))
	if end < len(found) {
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?%s>; rel="next"`, r.Host, r.URL.EscapedPath(), query.Encode()))
	}
	sendJSON(w, found[first:end])
}

func (h *Hub) pathsInfo(w http.ResponseWriter, r *http.Request, commit int) {
	sendJSON(w, slices.DeleteFunc(slices.Clone(h.entries(commit)), func(e hubEntry) bool { return e.Path != r.PostFormValue("paths") }))
}

func (h *Hub) resolve(w http.ResponseWriter, r *http.Request, commit int) {
	file := (&url.URL{Path: r.PathValue("revision") + "/" + r.PathValue("path")}).EscapedPath()
	if len(h.filesAt(commit)[r.PathValue("path")]) < minLarge {
		w.Header().Set("Location", "/api/resolve-cache/"+file)
		w.WriteHeader(http.StatusTemporaryRedirect)
		return
	}
	w.Header().Set("Location", h.cdn+CDN+file+"?"+h.sign(r.Header.Get("Range")))
	w.WriteHeader(http.StatusFound)
}

func (h *Hub) file(w http.ResponseWriter, r *http.Request, commit int) {
	if data, found := h.filesAt(commit)[r.PathValue("path")]; found {
		sendFile(w, r, data, firstWritten)
	} else {
		Refuse(w, http.StatusNotFound, "EntryNotFound")
	}
}

func sendJSON(w http.ResponseWriter, value any) {
	_ = json.NewEncoder(w).Encode(value) // the client may have hung up
}
