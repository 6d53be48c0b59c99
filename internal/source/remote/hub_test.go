package remote_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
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
		c.wantFile(t, name, []byte("abc"))
		if c.log.String() != "" {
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

// listed answers all listings with some entries, which come after a first page
// whose link leads to next.
func listed(t *testing.T, next string, entries ...map[string]any) remotetest.Hook {
	return on("/tree/", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		if r.URL.Query().Has("cursor") {
			_, _ = w.Write(jsonOf(t, entries))
			return
		}
		w.Header().Set("Link", "<"+next+`?cursor=1>; rel="next"`)
		_, _ = w.Write([]byte(`[{"type": "file", "path": "top/good"}]`))
	})
}

func TestAListingCannotLeadAnywhere(t *testing.T) {
	server, elsewhere := remotetest.NewHub(t, nil).Server, remotetest.NewWeb(t, nil)
	for _, name := range []string{"top/../out", "/etc/passwd", "other/f", "top//f", "top/./f", "top/..", "top/nul\x00", "top/" + strings.Repeat("a/", 3000) + "f"} {
		server.Intercept(listed(t, elsewhere.URL, map[string]any{"type": "file", "path": name, "size": 1}))
		entries, err := connect(t, server, options{url: server.URL + "/top"}).root.List()
		isFailing := func(e source.Entry) bool { return e.Err != nil && !source.IsLitter(e.Name) }
		if err == nil && (len(entries) != 2 || !slices.ContainsFunc(entries, isFailing)) || len(elsewhere.TakeRequests()) > 0 {
			t.Errorf("%.20q: got %+v", name, entries)
		}
	}
}

func TestAnUnknownEntryIsNoOmission(t *testing.T) {
	server := remotetest.NewHub(t, nil).Server
	server.Intercept(listed(t, "", map[string]any{"type": "unknown", "path": "top/vendor"}))
	c := connect(t, server, options{url: server.URL + "/top"})
	if entries, err := c.root.List(); err != nil || len(entries) != 1 || c.log.String() != "" {
		t.Errorf("got %+v, %v, and the log %s", entries, err, c.log)
	}
}

func TestAnEmptyListingIsNeitherBelievedNorKept(t *testing.T) {
	for name, fault := range map[string]remotetest.Hook{
		"no entries": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = w.Write([]byte("[]")) },
		"no body":    answer(http.StatusOK),
		"404": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			remotetest.Refuse(w, 404, "EntryNotFound")
		},
	} {
		for _, folder := range []string{"/top", "/top/c"} {
			runOnFakeClock(t, name+folder, func(t *testing.T) {
				hub := remotetest.NewHub(t, files{"top/a/f": nil, "top/c/0": []byte("abc")})
				hub.PageSize.Store(1)
				hub.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					if strings.HasSuffix(r.URL.Path, folder) {
						fault(w, r, next)
					} else {
						next.ServeHTTP(w, r)
					}
				})
				opts := options{url: hub.URL + "/top", disk: t.TempDir()}
				_, err := connect(t, hub.Server, opts).read("c/0")
				wantUnavailable(t, err)
				hub.Intercept(nil)
				connect(t, hub.Server, opts).wantFile(t, "c/0", []byte("abc"))
			})
		}
	}
}

func TestALaterRunOnAFileTakesOneRequest(t *testing.T) {
	server := remotetest.NewHub(t, files{"f": []byte("abc")}).Server
	opts := options{url: server.URL + "/f", disk: t.TempDir()}
	connect(t, server, opts).wantFile(t, ".", []byte("abc"))
	server.TakeRequests()
	connect(t, server, opts).wantFile(t, ".", []byte("abc"))
	if n := len(server.TakeRequests()); n != 1 {
		t.Errorf("got %d", n)
	}
}

func TestASmallFileIsCheckedAgainstItsHash(t *testing.T) {
	remotetest.OnFakeClock(t, func(t *testing.T) {
		for _, want := range [][]byte{[]byte("in Git"), noise(page, 1)} {
			server := remotetest.NewHub(t, files{"f": want}).Server
			c := connect(t, server, options{disk: t.TempDir()})
			server.Intercept(onRanges(remotetest.Zeros))
			_, err := c.read("f")
			wantUnavailable(t, err, "hash")
			server.Intercept(nil)
			c.wantFile(t, "f", want)
		}
	})
}

func TestAFileThatComesWithoutARedirectIsAskedForOnce(t *testing.T) {
	for _, want := range [][]byte{[]byte("abc"), noise(page, 1), noise(3*page, 1)} {
		server := remotetest.NewHub(t, files{"f": want}).Server
		server.Intercept(on(remotetest.Resolves, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			if len(want) != page { // that one is sent in pieces, without a length
				w.Header().Set("Content-Length", fmt.Sprint(len(want)))
			}
			_, _ = w.Write(want)
		}))
		connect(t, server, options{}).wantFile(t, "f", want)
		if n := remotetest.Count(server.TakeRequests(), remotetest.Resolves); n != 1 {
			t.Errorf("%d bytes took %d requests", len(want), n)
		}
	}
}

func TestAMirrorMayRedirectToTheHub(t *testing.T) {
	hub, mirror := remotetest.NewHub(t, files{"f": noise(64*page, 1)}), remotetest.NewWeb(t, nil)
	hub.Intercept(asPublic)
	mirror.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, hub.Endpoint+r.URL.RequestURI(), http.StatusPermanentRedirect)
	})
	host := strings.TrimSuffix(mirror.URL, "/data")
	// A mirror that is not HF_ENDPOINT counts as a web server, which takes a request to open a file.
	for url, endpoint := range map[string]string{hub.URL + "/f": host, host + "/datasets/lab/data/resolve/main/f": "http://hub.invalid"} {
		hub.Env = append(hub.Env, "HF_ENDPOINT="+endpoint)
		file := connect(t, hub.Server, options{url: url}).open(t, ".")
		for i := range int64(6) {
			_, err := file.ReadAt(make([]byte, 1), (i+1)*10*page)
			must(t, err)
		}
		sent := hub.TakeRequests()
		if n := remotetest.Count(sent, remotetest.Resolves); n > 2 || slices.ContainsFunc(sent, isSigned) {
			t.Errorf("%s: got %d resolves, or the token", url, n)
		}
	}
}

func TestLinksAndModels(t *testing.T) {
	hub := remotetest.NewHub(t, files{"a b/f": []byte("abc")})
	for _, link := range []string{"/resolve/main/a%20b/f?download=true", "/blob/refs%2Fpr%2F1/a%20b/f"} {
		connect(t, hub.Server, options{url: hub.Endpoint + "/datasets/lab/data" + link}).wantFile(t, ".", []byte("abc"))
	}
	connect(t, hub.Server, options{url: hub.Endpoint + "/datasets/lab/data/tree/main/a%20b"}).wantFile(t, "f", []byte("abc"))
	_, err := connect(t, hub.Server, options{url: "hf://lab/data"}).root.Stat()
	wantUnavailable(t, err, "no model lab/data", "hf://datasets/")

	routes := strings.NewReplacer("/api/models/", "/api/datasets/", "/datasets/", "/nothing/", "/lab/data/resolve/", "/datasets/lab/data/resolve/")
	hub.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.URL.Path, r.URL.RawPath = routes.Replace(r.URL.Path), ""
		next.ServeHTTP(w, r)
	})
	for _, url := range []string{"hf://lab/data", "hf://models/lab/data@main", hub.Endpoint + "/lab/data/tree/main"} {
		connect(t, hub.Server, options{url: url}).wantFile(t, "a b/f", []byte("abc"))
	}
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
