package fetch

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"
)

func FuzzHeaders(f *testing.F) {
	f.Add("bytes 5-14/100", `"api";r=0;t=55`, "")
	f.Add("bytes 5-14/*", "", "Wed, 21 Oct 2015 07:28:00 GMT")
	f.Fuzz(func(t *testing.T, contentRange, rateLimit, retryAfter string) {
		resp := &http.Response{
			StatusCode: http.StatusPartialContent, ContentLength: -1, Request: &http.Request{URL: &url.URL{}},
			Header: http.Header{"Content-Range": {contentRange}, "Ratelimit": {rateLimit}, "Retry-After": {retryAfter}},
		}
		var first, last, size int
		_, _ = fmt.Sscanf(strings.NewReplacer("-", " ", "/", " ").Replace(contentRange), "bytes %d %d %d", &first, &last, &size)
		if (Span{5, 10}).Check(resp, 100) == nil && [3]int{first, last, size} != [3]int{5, 14, 100} {
			t.Errorf("%q passes for bytes 5-14/100", contentRange)
		}
		if wait, _ := waitOf(resp.Header, time.Now()); wait < 0 {
			t.Errorf("got a wait of %v", wait)
		}
	})
}
