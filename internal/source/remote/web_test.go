package remote_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
)

func TestAWebServerConforms(t *testing.T) {
	sourcetest.Conformance(t, func(t *testing.T, content files) sourcetest.Storage {
		server := remotetest.NewWeb(t, content)
		must(t, server.Write("zarr.json", []byte(`{"node_type": "array"}`)))
		return sourcetest.Storage{Backend: connect(t, server, options{}).Files.Backend(), Write: server.Write, Unlisted: true}
	})
}

func TestAGroupIsListedFromItsConsolidatedMetadata(t *testing.T) {
	for name, text := range map[string]string{
		"zarr.json":  `{"node_type": "group", "attributes": {"x": NaN, "y": "\"NaN"}, "consolidated_metadata": {"metadata": {"g": {"node_type": "group"}, "g/x": {"node_type": "array"}}}}`,
		".zmetadata": `{"metadata": {".zgroup": {}, "g/.zgroup": {}, "g/x/.zarray": {"fill_value": -Infinity}}}`,
	} {
		server := remotetest.NewWeb(t, files{name: []byte(text), "g/x/0": []byte("abc")})
		c := connect(t, server, options{})
		c.wantFile(t, "g/x/0", []byte("abc"))
		server.TakeRequests()
		entries, more, err := c.root.Join("g").ListSome(10)
		if err != nil || more || len(entries) != 2 || !entries[0].IsDir && !entries[1].IsDir {
			t.Errorf("%s: got %+v, %v", name, entries, err)
		}
		for _, absent := range []string{"g/y/zarr.json", "g/.zattrs", "g/x/.zgroup"} {
			if _, err := c.root.Join(absent).Stat(); !errors.Is(err, fs.ErrNotExist) || len(server.TakeRequests()) > 0 {
				t.Errorf("%s: got %v, or a request", absent, err)
			}
		}
	}
}

func TestAnEmptyFileMayStandForAFolder(t *testing.T) {
	server := remotetest.NewWeb(t, files{"x/": {}, "x/.zarray": []byte("{}"), "x/0": []byte("abc")})
	connect(t, server, options{url: server.URL + "/x/"}).wantFile(t, "0", []byte("abc"))
}

func TestWhatAWebServerCannotServe(t *testing.T) {
	for words, content := range map[string]files{
		"without consolidated metadata": {"zarr.json": []byte(`{"node_type": "group"}`)},
		"consolidate_metadata":          {".zgroup": []byte(`{}`)},
		"zarr.json is damaged":          {"zarr.json": []byte(`{"node_`)},
		`names "../x/.zarray"`:          {".zmetadata": []byte(`{"metadata": {"../x/.zarray": {}}}`)},
	} {
		_, err := connect(t, remotetest.NewWeb(t, content), options{}).root.Stat()
		wantUnavailable(t, err, words)
	}
	server := remotetest.NewWeb(t, files{"f.h5": noise(2*page, 1), "x/.zarray": noise(2*page, 1)})
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Header.Del("Range")
		next.ServeHTTP(w, r)
	})
	for _, name := range []string{"/f.h5", "/x"} {
		_, err := connect(t, server, options{url: server.URL + name}).root.Stat()
		wantUnavailable(t, err, server.URL+name, "ignores requests for byte ranges")
	}
	server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = w.Write([]byte("<html>Sign in")) })
	_, err := connect(t, server, options{}).root.Stat()
	wantUnavailable(t, err, "a web page")
}

func TestARangeThatCoversAFileMayGet200(t *testing.T) {
	for _, hasVersion := range []bool{true, false} {
		content := files{".zarray": []byte("{}"), "0": noise(page, 1)}
		server := remotetest.NewWeb(t, nil)
		server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			data := content[path.Base(r.URL.Path)]
			if data == nil {
				next.ServeHTTP(w, r)
				return
			}
			var last int
			if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=0-%d", &last); err == nil && last >= len(data)-1 {
				r.Header.Del("Range")
			}
			if hasVersion {
				w.Header().Set("ETag", `"1"`)
			}
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
		})
		c := connect(t, server, options{})
		for name, want := range content {
			c.wantFile(t, name, want)
		}
	}
}

// hideAbsence answers as a bucket that may not be listed.
func hideAbsence(w http.ResponseWriter, r *http.Request, next http.Handler) {
	whole := httptest.NewRecorder()
	next.ServeHTTP(whole, r)
	if whole.Code == http.StatusNotFound {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	next.ServeHTTP(w, r)
}

func TestABucketAnswers403ForAbsentAttributes(t *testing.T) {
	array := []byte("{}")
	for dir, content := range map[string]files{
		".": {".zarray": array},
		"x": {"x/.zarray": array, ".zmetadata": []byte(`{"metadata": {"x/.zarray": {}, "x/.zattrs": {}}}`)},
	} {
		server := remotetest.NewWeb(t, content)
		server.Intercept(hideAbsence)
		c := connect(t, server, options{})
		c.wantFile(t, dir+"/.zarray", array)
		if _, err := c.read(dir + "/.zattrs"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: got %v", dir, err)
		}
		_, err := c.read(dir + "/0")
		wantUnavailable(t, err, "403")
	}
	// This server answers 404 for absent files, so its 403 is a refusal.
	server := remotetest.NewWeb(t, files{".zarray": array})
	server.Intercept(on(".zattrs", answer(http.StatusForbidden)))
	_, err := connect(t, server, options{}).read(".zattrs")
	wantUnavailable(t, err, "403")
}

func TestWhatTheConsolidatedMetadataNamesIsNeverAbsent(t *testing.T) {
	server := remotetest.NewWeb(t, files{".zmetadata": []byte(`{"metadata": {"x/.zarray": {}, "x/.zattrs": {"scale_factor": 2}}}`)})
	c := connect(t, server, options{})
	for _, name := range []string{"x/.zarray", "x/.zattrs"} {
		_, err := c.read(name)
		wantUnavailable(t, err, "404", "should be there")
		must(t, server.Write(name, []byte("{}")))
		c.wantFile(t, name, []byte("{}"))
	}
}

func TestOne404IsNoAbsentChunk(t *testing.T) {
	server := remotetest.NewWeb(t, files{".zarray": []byte("{}"), "0": []byte("abc")})
	server.Intercept(on("/0", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		server.Intercept(nil)
		http.NotFound(w, r)
	}))
	connect(t, server, options{}).wantFile(t, "0", []byte("abc"))
}

func TestALinkMayExpireInAnyWay(t *testing.T) {
	for name, expired := range map[string]remotetest.Hook{
		"618": answer(618), "503": answer(503), "hung up": hangUp,
		"a page": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = w.Write([]byte("<html>Expired")) },
	} {
		t.Run(name, func(t *testing.T) {
			want := noise(8*page, 1)
			front, back := remotetest.NewWeb(t, nil), remotetest.NewWeb(t, files{"old": want, "new": want})
			leadTo := func(name string) {
				front.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
					http.Redirect(w, r, back.URL+name, http.StatusFound)
				})
			}
			leadTo("/old")
			c := connect(t, front, options{})
			_, err := c.open(t, ".").ReadAt(make([]byte, 1), 7*page)
			must(t, err)
			leadTo("/new")
			back.Intercept(on("/old", expired))
			c.wantFile(t, ".", want)
		})
	}
}

func TestAChunkThatIsNewerThanItsArrayIsStale(t *testing.T) {
	server := remotetest.NewWeb(t, files{".zarray": []byte("{}"), "0": []byte("old"), "1": []byte("old")})
	snapshot, err := source.TakeSnapshot(connect(t, server, options{}).root, 100)
	must(t, err)
	must(t, server.Write("1", []byte("new")))
	server.Date("1", time.Now().Add(time.Hour))
	for key, want := range map[string]error{"0": nil, "1": source.ErrStale, "c/2": fs.ErrNotExist} {
		if _, err := snapshot.Open(key); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", key, err, want)
		}
	}
}

func TestAFileWithoutAVersionIsNotTakenFromTheDisk(t *testing.T) {
	server := remotetest.NewWeb(t, nil)
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		whole := httptest.NewRecorder()
		next.ServeHTTP(whole, r)
		maps.Copy(w.Header(), whole.Header())
		w.Header().Del("ETag")
		w.Header().Del("Last-Modified")
		w.WriteHeader(whole.Code)
		_, _ = whole.Body.WriteTo(w)
	})
	opts := options{url: server.URL + "/f", disk: t.TempDir()}
	for seed := range byte(2) {
		must(t, server.Write("f", noise(3*page, seed)))
		connect(t, server, opts).wantFile(t, ".", noise(3*page, seed))
	}
}

func TestAPasswordStaysWithItsOrigin(t *testing.T) {
	remotetest.OnFakeClock(t, func(t *testing.T) {
		want := noise(40*page, 1)
		front, back := remotetest.NewWeb(t, nil), remotetest.NewWeb(t, files{"f": want})
		front.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			if user, password, _ := r.BasicAuth(); user != "secretUser" || password != "secret/@" || r.URL.RawQuery != "sig=secret%7e" {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			http.Redirect(w, r, back.URL+"/f?secretSignature", http.StatusFound)
		})
		url := strings.Replace(front.URL, "//", "//secretUser:secret%2F%40@", 1) + "/f?sig=secret%7e"
		c := connect(t, front, options{url: url})
		file := c.open(t, ".")
		for i := range int64(3) {
			_, err := file.ReadAt(make([]byte, 1), (i+1)*10*page)
			must(t, err)
		}
		if n := len(front.TakeRequests()); n != 2 {
			t.Errorf("the redirect was asked for %d times, want once to open and once to read", n)
		}
		for _, r := range back.TakeRequests() {
			if r.Header.Get("Authorization") != "" || r.Header.Get("Referer") != "" {
				t.Errorf("another origin was sent %v", r.Header)
			}
		}
		for _, fault := range []remotetest.Hook{hangUp, answer(403), func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Location", "http://[secret")
			w.WriteHeader(http.StatusFound)
		}} {
			back.Intercept(fault)
			_, err := c.read(".")
			wantUnavailable(t, err, front.URL+"/f")
		}
		wantWords(t, c.Path+c.Name+c.Identity()+c.log.String())
	})
}

func TestAnUnknownCertificateIsRefused(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	defer server.Close()
	c, err := tryConnect(t, server.URL+"/f?secret", options{})
	must(t, err)
	_, err = c.root.Stat()
	wantUnavailable(t, err, "SSL_CERT_FILE")
}

func TestABadURLIsNotQuoted(t *testing.T) {
	for url, words := range map[string]string{
		"https://user:secret/word@127.0.0.1/f":    "percent-encode",
		"https://user:12#secret@127.0.0.1/f":      "percent-encode",
		"https://secret:12/secret@127.0.0.1/f":    "percent-encode",
		"https://user:a@secret/b@127.0.0.1/f":     "percent-encode",
		"https:/user:secret@127.0.0.1/f":          "not shown",
		"https//user:secret@127.0.0.1/f":          "not shown",
		"https;//user:secret@127.0.0.1/f":         "not shown",
		"\u00a0https://user:secret@127.0.0.1/f":   "not shown",
		"/home/me/https:/user:secret@127.0.0.1/f": "not shown",
		"//user:secret@127.0.0.1/f":               "not shown",
		"user:secret=secret@127.0.0.1/f":          "not shown",
		"name=user:secret@127.0.0.1/f":            "not shown",
		"https:/127.0.0.1/f?signature=secret":     "not shown",
		"hf://dataset/a/b":                        "hf://datasets/NS/NAME",
		"s3://key:secret@bucket/f":                "AWS_*",
		"hf://secret@datasets/a/b":                "hf://datasets/NS/NAME",
		"hf://datasets/a/b/../c":                  "leads out",
		"ftp://user:secret@127.0.0.1/f":           "shardfs reads hf://",
	} {
		if _, err := tryConnect(t, url, options{}); err == nil {
			t.Errorf("%s was accepted", url)
		} else {
			wantWords(t, err.Error(), words)
		}
	}
}
