package fetch

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const timeout = 30 * time.Second

// An answer is what a server does with one request. It waits for delay before the
// head, and for pause before each piece of the body.
type answer struct {
	status        int
	header        http.Header
	delay, pause  time.Duration
	pieces, piece int
}

// A script is a server that gives its answers in turn, and the last from then on.
// It needs no network, so that the tests' clock can be a fake one.
type script []answer

func (s *script) RoundTrip(req *http.Request) (*http.Response, error) {
	a := (*s)[0]
	if len(*s) > 1 {
		*s = (*s)[1:]
	}
	if err := sleep(req.Context(), a.delay); err != nil {
		return nil, err
	}
	r, w := io.Pipe()
	go func() {
		var err error
		for i := 0; i < a.pieces && err == nil; i++ {
			err = sleep(req.Context(), a.pause)
			if err == nil {
				_, err = w.Write(make([]byte, a.piece))
			}
		}
		w.CloseWithError(err)
	}()
	return &http.Response{StatusCode: max(a.status, http.StatusOK), Header: a.header, Body: r, Request: req}, nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *script) client(log io.Writer) *Client {
	c := New(Options{Timeout: timeout, Log: slog.New(slog.NewTextHandler(log, nil))})
	c.transport.RegisterProtocol("script", s)
	return c
}

func download(ctx context.Context, c *Client) error {
	return c.Retry(ctx, func(ctx context.Context) error {
		resp, err := c.Do(ctx, Request{URL: &url.URL{Scheme: "script", Host: "server"}, Quota: Quota{Name: "tests"}})
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		_, err = io.Copy(io.Discard, resp.Body)
		return err
	})
}

func TestHowLongWorkWaits(t *testing.T) {
	const early, second = timeout / 3, time.Second
	var (
		prompt   = answer{}
		dead     = answer{delay: time.Hour}
		dripping = answer{pause: second, pieces: 1 << 20, piece: 1}
		busy     = func(header ...string) answer {
			a := answer{status: http.StatusTooManyRequests, header: make(http.Header)}
			for i := 0; i < len(header); i += 2 {
				a.header.Add(header[i], header[i+1])
			}
			return a
		}
	)
	for name, c := range map[string]struct {
		server  script
		takes   time.Duration // and up to a second more
		failure string
	}{
		"one dead connection":         {script{dead, prompt}, early, ""},
		"one connection that drips":   {script{dripping, prompt}, early, ""},
		"a 503, and then a drip":      {script{{status: 503}, dripping, prompt}, early, ""},
		"answers just in time":        {script{{delay: timeout - 1}}, early + timeout - 1, ""},
		"a body that is just in time": {script{{pause: timeout - 1, pieces: 1, piece: 1}}, early + timeout - 1, ""},
		"a slow link":                 {script{{pause: second, pieces: 100, piece: 100}}, early + 100*second, ""},
		"a long download":             {script{{pause: second, pieces: 100, piece: 64 << 10}}, 100 * second, ""},
		"a dead server":               {script{dead}, early + timeout, "sent nothing for 30s"},
		"a server that drips":         {script{dripping}, early + timeout, "bytes in 30s"},
		"a quota that is used up":     {script{busy("RateLimit", `"api";r=0;t=200`), prompt}, 200 * second, ""},
		"one of two is":               {script{busy("RateLimit", `"a";r=10;t=9`, "RateLimit", `"b"; r=0; t=200`), prompt}, 200 * second, ""},
		"a 429 with quota left":       {script{busy("RateLimit", `"api";r=498;t=200`), prompt}, 0, ""},
		"Retry-After":                 {script{busy("RateLimit", `"api";r=498;t=200`, "Retry-After", "7"), prompt}, 7 * second, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				err := download(t.Context(), c.server.client(io.Discard))
				if took := time.Since(began); took < c.takes || took > c.takes+second || (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
					t.Errorf("got %v after %v, want %q after %v", err, took, c.failure, c.takes)
				}
			})
		})
	}
}

func TestWorkThatQueuesForADeadServerFailsWithTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began, failures := (&script{{delay: time.Hour}}).client(io.Discard), time.Now(), make(chan error)
		for range 10 * MaxRequests {
			go func() { failures <- download(t.Context(), c) }()
		}
		for range 10 * MaxRequests {
			if err := <-failures; !IsExhausted(err) || time.Since(began) > 2*timeout {
				t.Errorf("got %v after %v", err, time.Since(began))
			}
		}
	})
}

func TestAWaitForAQuotaIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		c := (&script{{status: http.StatusTooManyRequests, header: http.Header{"Retry-After": {"90"}}}, {}}).client(&log)
		err := download(t.Context(), c)
		if traffic := c.Traffic(); err != nil || traffic.Waits != 1 || traffic.WaitedSeconds != 90 || !strings.Contains(log.String(), "quota=tests seconds=90") {
			t.Errorf("got %v, %+v and the log %s", err, traffic, &log)
		}
	})
}
