package remote_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
)

func conformance(t *testing.T, create func(*testing.T, files) *remotetest.Server) {
	sourcetest.Conformance(t, func(t *testing.T, content files) sourcetest.Storage {
		server := create(t, content)
		return sourcetest.Storage{Backend: connect(t, server, options{}).Files.Backend(), Write: server.Write}
	})
}

func TestTheHubConforms(t *testing.T) {
	for _, pageSize := range []int64{1000, 2} {
		conformance(t, func(t *testing.T, content files) *remotetest.Server {
			hub := remotetest.NewHub(t, content)
			hub.PageSize.Store(pageSize)
			return hub.Server
		})
	}
}

func manyNames(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func TestShardsShareTheirListings(t *testing.T) {
	content, shards := make(files), manyNames("p2/set/shard", 100)
	for _, shard := range shards {
		for _, array := range manyNames(shard+"/array", 40) {
			content[array+"/zarr.json"], content[array+"/c/0"] = nil, nil
		}
	}
	server := remotetest.NewHub(t, content).Server
	opts := options{disk: t.TempDir()}
	// 16,100 entries make 17 pages. The rest finds the folder, and lists its first shards.
	for _, most := range []int{17 + 10, 1} {
		c := connect(t, server, opts)
		must(t, parallel.For(len(shards), parallel.IO, func(i int) error {
			_, err := c.root.Join(shards[i] + "/array7/c/0").Stat()
			if _, absent := c.root.Join(shards[i] + "/array7/c/1").Stat(); !errors.Is(absent, fs.ErrNotExist) {
				return fmt.Errorf("an absent chunk gives %w", absent)
			}
			return err
		}))
		if n := len(server.TakeRequests()); n > most {
			t.Errorf("100 shards took %d requests, want at most %d", n, most)
		}
	}
	if _, err := connect(t, server, options{}).root.Join(shards[50] + "/array7/c/0").Stat(); err != nil || len(server.TakeRequests()) > 8 {
		t.Errorf("one shard took too many requests, or gave %v", err)
	}
}

func TestASignedURLIsKeptUntilItExpires(t *testing.T) {
	hub := remotetest.NewHub(t, files{"f": noise(64*page, 1)})
	file := connect(t, hub.Server, options{}).open(t, "f")
	for round := range int64(2) {
		must(t, parallel.For(4, 4, func(i int) error {
			_, err := file.ReadAt(make([]byte, 1), (round*32+int64(i)*8)*page)
			return err
		}))
		if n := remotetest.Count(hub.TakeRequests(), remotetest.Resolves); n != 1 {
			t.Errorf("got %d resolves", n)
		}
		hub.Expire()
	}
}

func TestAPathOnTheHubMayBeAFileOrAFolder(t *testing.T) {
	server := remotetest.NewHub(t, files{"a %41/b#?": []byte("abc"), "a %41x": nil}).Server
	for url, name := range map[string]string{"/a %41/b#?": ".", "@main/a %41/": "b#?", "@refs/pr/1/a %41": "b#?", "@refs%2Fpr%2F1": "a %41/b#?"} {
		c := connect(t, server, options{url: server.URL + url})
		if c.wantFile(t, name, []byte("abc")); c.log.String() != "" {
			t.Error(c.log)
		}
	}
	if _, err := connect(t, server, options{url: server.URL + "/a"}).root.Stat(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestARefusalOfTheHubSaysWhatToDo(t *testing.T) {
	server := remotetest.NewHub(t, files{"f": []byte("abc")}).Server
	refusal := func(url, token string) error {
		t.Setenv("HF_TOKEN", token)
		c, err := tryConnect(t, url, options{})
		must(t, err)
		_, err = c.read("f")
		return err
	}
	server.Setenv(t)
	wantUnavailable(t, refusal(server.URL, ""), "lab/data", "private", "set HF_TOKEN")
	wantUnavailable(t, refusal(server.URL, "hf_secretButWrong"), "the token in HF_TOKEN")
	wantUnavailable(t, refusal(server.URL+"x", remotetest.Token), "no dataset lab/datax", "Check its name")
	wantUnavailable(t, refusal(server.URL+"@v9", remotetest.Token), `no revision "v9"`)
	for code, words := range map[string]string{"GatedRepo": "ask for access at http://127.0.0.1", "EntryNotFound": "404"} {
		server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.Contains(r.URL.Path, remotetest.Resolves) {
				remotetest.Refuse(w, http.StatusNotFound, code)
			} else {
				next.ServeHTTP(w, r)
			}
		})
		wantUnavailable(t, refusal(server.URL, remotetest.Token), words)
	}
}

func TestTheTokenIsFoundWhereTheHubsClientLooks(t *testing.T) {
	server := remotetest.NewHub(t, files{"f": []byte("abc")}).Server
	for variable, file := range map[string]string{"HF_TOKEN_PATH": "", "HF_HOME": "token", "XDG_CACHE_HOME": "huggingface/token", "HOME": ".cache/huggingface/token"} {
		t.Run(variable, func(t *testing.T) {
			server.Setenv(t)
			for _, name := range []string{"HF_TOKEN", "HF_HOME", "XDG_CACHE_HOME"} {
				t.Setenv(name, "")
			}
			value := t.TempDir() + "/x"
			t.Setenv(variable, value)
			path := filepath.Join(value, file)
			must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(remotetest.Token+"\r\n"), 0o600)))
			c, err := tryConnect(t, server.URL, options{})
			must(t, err)
			c.wantFile(t, "f", []byte("abc"))
		})
	}
}

func TestAListingCannotLeadAnywhere(t *testing.T) {
	server, elsewhere := remotetest.NewHub(t, nil).Server, remotetest.NewWeb(t, nil)
	hostile := []string{"top/../out", "/etc/passwd", "other/f", "top//f", "top/./f", "top/..", "top/nul\x00", "top/" + strings.Repeat("a/", 3000) + "f"}
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.Contains(r.URL.Path, "/tree/") {
			next.ServeHTTP(w, r)
			return
		}
		entries := []map[string]any{{"type": "file", "path": "top/good"}}
		if !r.URL.Query().Has("cursor") {
			w.Header().Set("Link", "<"+elsewhere.URL+`?cursor=1>; rel="next"`)
			entries = nil
			for _, name := range hostile {
				entries = append(entries, map[string]any{"type": "file", "path": name})
			}
		}
		_, _ = w.Write(jsonOf(t, entries))
	})
	c := connect(t, server, options{url: server.URL + "/top"})
	if entries, err := c.root.List(); err != nil || len(entries) != 1 || entries[0].Name != "good" || len(elsewhere.TakeRequests()) > 0 {
		t.Errorf("got %+v, %v", entries, err)
	}
	wantWords(t, c.log.String(), "passed over", "../out", "/etc/passwd", "other/f")
}

func TestAListingThatGoesRoundInCirclesEnds(t *testing.T) {
	server := remotetest.NewHub(t, nil).Server
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		w.Header().Set("Link", `<?cursor=0>; rel="next"`)
		next.ServeHTTP(w, r)
	})
	_, err := connect(t, server, options{}).root.List()
	wantUnavailable(t, err, "leads to itself")
}
