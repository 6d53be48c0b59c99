package remote_test

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
)

// cutOff sends half of the answer, and hangs up.
func cutOff(w http.ResponseWriter, r *http.Request, next http.Handler) {
	whole := httptest.NewRecorder()
	next.ServeHTTP(whole, r)
	maps.Copy(w.Header(), whole.Header())
	w.WriteHeader(whole.Code)
	_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
	w.(http.Flusher).Flush()
	panic(http.ErrAbortHandler)
}

func hangUp(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

func stall(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }

func TestPassingFaultsAreRetried(t *testing.T) {
	content := files{"large": noise(20*page, 1), "a/small": []byte("abc")}
	for name, fault := range map[string]remotetest.Hook{"503": answer(503), "522": answer(522), "429 without a time": answer(429), "cut off": cutOff, "hung up": hangUp} {
		t.Run(name, func(t *testing.T) {
			eachServer(t, content, func(t *testing.T, server *remotetest.Server) {
				var seen sync.Map
				server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					if _, again := seen.LoadOrStore(r.URL.String(), true); again {
						next.ServeHTTP(w, r)
					} else {
						fault(w, r, next)
					}
				})
				c := connect(t, server, options{})
				for name, want := range content {
					c.wantFile(t, name, want)
				}
				if c.Connection.Traffic().Retries == 0 {
					t.Error("no retry was counted")
				}
			})
		})
	}
}

func TestABrokenAnswerIsResumed(t *testing.T) {
	want := noise(8*page, 1)
	server := remotetest.NewS3(t, files{"f": want})
	server.Intercept(onRanges(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		server.Intercept(nil)
		cutOff(w, r, next)
	}))
	connect(t, server, options{}).wantFile(t, "f", want)
	if got := ranges(server.TakeRequests()); len(got) != 2 || got[1] != "bytes=524288-1048575" {
		t.Errorf("got %q", got)
	}
}

func TestALastingFaultIsNeitherAbsenceNorRemembered(t *testing.T) {
	content := files{"known": noise(2*page, 1), "new": []byte("abc")}
	for words, fault := range map[string]remotetest.Hook{"500": answer(500), "403": answer(403), "400": answer(400), "404": answer(404), "": answer(200), "sent nothing": stall} {
		t.Run(words, func(t *testing.T) {
			eachServer(t, content, func(t *testing.T, server *remotetest.Server) {
				warm, cold := connect(t, server, options{}), connect(t, server, options{})
				warm.open(t, "known")
				if words == "404" { // before the first answer, a 404 means that there is no such source
					cold.open(t, "known")
				}
				server.Intercept(fault)
				var failures [3]error
				must(t, parallel.Do(
					func() error { _, failures[0] = warm.read("known"); return nil },
					func() error { _, failures[1] = cold.read("new"); return nil },
					func() error { _, failures[2] = cold.read("absent"); return nil }))
				for i, err := range failures {
					if i == 2 && words == "404" && !strings.HasPrefix(cold.Path, "http") {
						continue // the listing has already described the file
					}
					wantUnavailable(t, err, words)
				}
				server.Intercept(nil)
				warm.wantFile(t, "known", content["known"])
				cold.wantFile(t, "new", content["new"])
			})
		})
	}
}

func TestOnlyItsOwnRefusalFailsARead(t *testing.T) {
	remotetest.OnFakeClock(t, func(t *testing.T) {
		want := noise(2*page, 1)
		server := remotetest.NewS3(t, files{"f": want})
		file := connect(t, server, options{}).open(t, "f")
		server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			time.Sleep(time.Millisecond)
			answer(400)(w, r, next)
		})
		got := make([]byte, page)
		server.TakeRequests()
		_, err := file.ReadAt(got, page)
		if sent := len(server.TakeRequests()); err == nil || sent != 2 { // one signed, and one not
			t.Errorf("a read that is refused itself gives %v after %d requests", err, sent)
		}
		file.Announce(page, page)
		synctest.Wait()
		server.Intercept(nil)
		if _, err := file.ReadAt(got, page); err != nil || !bytes.Equal(got, want[page:]) {
			t.Errorf("got %v, or the wrong bytes", err)
		}
	})
}

func TestAReadGivesUpWithTheRequestThatItWaitsFor(t *testing.T) {
	for _, fault := range []remotetest.Hook{answer(503), stall} {
		remotetest.OnFakeClock(t, func(t *testing.T) {
			server := remotetest.NewS3(t, files{"f": noise(2*page, 1)})
			file := connect(t, server, options{}).open(t, "f")
			server.Intercept(fault)
			requestsOfARead := func() int {
				server.TakeRequests()
				_, err := file.ReadAt(make([]byte, page), page)
				wantUnavailable(t, err)
				return len(server.TakeRequests())
			}
			alone := requestsOfARead()
			file.Announce(page, page)
			if joined := requestsOfARead(); joined > alone {
				t.Errorf("got %d requests, but %d without readahead", joined, alone)
			}
		})
	}
}

func TestALostConnectionIsNoEndOfFile(t *testing.T) {
	eachServer(t, files{"f": noise(2*page, 1)}, func(t *testing.T, server *remotetest.Server) {
		file := connect(t, server, options{}).open(t, "f")
		server.Intercept(hangUp)
		if _, err := file.ReadAt(make([]byte, 1), page); !source.IsTemporary(err) || errors.Is(err, io.EOF) {
			t.Errorf("got %v", err)
		}
	})
}

func TestARangeMayComeWithTheStatus200(t *testing.T) {
	want := noise(20*page, 1)
	eachServer(t, files{"f": want}, func(t *testing.T, server *remotetest.Server) {
		server.Intercept(onRanges(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			whole := httptest.NewRecorder()
			next.ServeHTTP(whole, r)
			maps.Copy(w.Header(), whole.Header())
			if whole.Code != http.StatusPartialContent {
				w.WriteHeader(whole.Code)
			}
			_, _ = whole.Body.WriteTo(w)
		}))
		connect(t, server, options{}).wantFile(t, "f", want)
	})
}

func TestWrongAnswersAreRefused(t *testing.T) {
	for words, change := range map[string]func(http.ResponseWriter, *http.Request){
		"ignores requests for byte ranges": func(_ http.ResponseWriter, r *http.Request) { r.Header.Del("Range") },
		"but has sent bytes=1-131072":      func(_ http.ResponseWriter, r *http.Request) { r.Header.Set("Range", "bytes=1-131072") },
		"Content-Encoding":                 func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Encoding", "gzip") },
	} {
		t.Run(words, func(t *testing.T) {
			eachServer(t, files{"f": noise(3*page, 1)}, func(t *testing.T, server *remotetest.Server) {
				file := connect(t, server, options{}).open(t, "f")
				server.Intercept(onRanges(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					change(w, r)
					next.ServeHTTP(w, r)
				}))
				_, err := file.ReadAt(make([]byte, 10), page)
				wantUnavailable(t, err, words, "127.0.0.1")
			})
		})
	}
}

func TestAnEndlessWaitIsRefused(t *testing.T) {
	server := remotetest.NewWeb(t, nil)
	server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "86400")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	_, err := connect(t, server, options{}).root.Stat()
	wantUnavailable(t, err, "used up until", "limit on waiting")
}

func TestAServerThatNeverAnswersFailsSoon(t *testing.T) {
	server := remotetest.NewHub(t, nil).Server
	server.Intercept(hangUp)
	_, err := connect(t, server, options{}).root.Stat()
	wantUnavailable(t, err, "did not answer", "this node can reach it")
	if len(server.TakeRequests()) != 3 {
		t.Error("it was not tried three times")
	}
}

func TestThoseWhoWaitForOneListingFailTogether(t *testing.T) {
	remotetest.OnFakeClock(t, func(t *testing.T) {
		server := remotetest.NewHub(t, files{"f": nil}).Server
		c := connect(t, server, options{})
		server.Intercept(stall)
		_ = parallel.For(32, 32, func(int) error {
			if _, err := c.read("f"); !source.IsTemporary(err) {
				t.Errorf("got %v", err)
			}
			return nil
		})
		if n := len(server.TakeRequests()); n > 8 {
			t.Errorf("32 readers waited for %d requests in turn", n)
		}
	})
}
