package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/source"
)

// MaxRedirects bounds the redirects of one request.
const MaxRedirects = 10

// A Credential is the value of an Authorization header, and the one origin that
// may see it. The zero Credential is sent nowhere.
type Credential struct {
	Origin *url.URL
	Value  string
}

// A Request is a GET, or a POST if it has a Form.
type Request struct {
	URL  *url.URL
	Form url.Values
	// Span is the range to ask for, if its length is not 0.
	Span       Span
	Credential Credential
	Quota      Quota
}

// Do sends a request as [Client.Send] does, and follows no redirect.
func (c *Client) Do(ctx context.Context, r Request) (*http.Response, error) {
	req := (&http.Request{Method: http.MethodGet, URL: r.URL, Header: http.Header{"User-Agent": {"shardfs"}}}).WithContext(ctx)
	if form := r.Form.Encode(); form != "" {
		req.Method, req.Body, req.ContentLength = http.MethodPost, io.NopCloser(strings.NewReader(form)), int64(len(form))
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if r.Span.Length > 0 {
		req.Header.Set("Range", r.Span.Header())
	}
	if r.Credential.Value != "" && SameOrigin(r.URL, r.Credential.Origin) {
		req.Header.Set("Authorization", r.Credential.Value)
	}
	return c.Send(req, r.Quota)
}

// Follow is [Client.Do] through redirects. The response's Request has the last URL.
func (c *Client) Follow(ctx context.Context, r Request) (*http.Response, error) {
	for range MaxRedirects {
		resp, err := c.Do(ctx, r)
		if err != nil || !IsRedirect(resp) {
			return resp, err
		}
		if r.URL, err = Redirect(resp); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%s has redirected more than %d times", r.URL.Host, MaxRedirects)
}

// IsRedirect reports whether an answer leads elsewhere.
func IsRedirect(resp *http.Response) bool {
	return resp.StatusCode/100 == 3 && resp.Header.Get("Location") != ""
}

// Redirect discards an answer that [IsRedirect], and returns where it leads.
func Redirect(resp *http.Response) (*url.URL, error) {
	Discard(resp)
	from := resp.Request.URL
	to, err := resp.Location()
	if err != nil || to.Scheme != "https" && to.Scheme != from.Scheme {
		return nil, fmt.Errorf("%s has redirected to a URL that is malformed, or less secure than its own", from.Host)
	}
	return to, nil
}

// A Span is a range of a file's bytes.
type Span struct{ Offset, Length int64 }

// Header returns the value of the Range header that asks for s.
func (s Span) Header() string { return fmt.Sprintf("bytes=%d-%d", s.Offset, s.Offset+s.Length-1) }

// ErrNoRanges means that a server has sent a whole file in place of a part.
var ErrNoRanges = errors.New("ignores requests for byte ranges, so no part of a file can be read from it; download the file instead")

// ErrEmpty means that a response which should hold bytes of a file is empty.
var ErrEmpty = errors.New("has sent an empty answer")

var contentRange = regexp.MustCompile(`^bytes (\d{1,18})-(\d{1,18})/(\d{1,18})$`)

// Sent returns the span that a response holds, and the size of the whole file. It fails
// if the response has no Content-Range or is compressed. The status should be 206, but
// `rclone serve s3` sends 200.
func Sent(resp *http.Response) (s Span, size int64, err error) {
	host, match := resp.Request.URL.Host, contentRange.FindStringSubmatch(resp.Header.Get("Content-Range"))
	switch {
	case resp.StatusCode/100 == 2 && resp.ContentLength == 0:
		return s, 0, transientError{fmt.Errorf("%s %w", host, ErrEmpty)}
	case resp.StatusCode == http.StatusOK && match == nil:
		return s, 0, fmt.Errorf("%s %w", host, ErrNoRanges)
	case resp.StatusCode != http.StatusPartialContent && resp.StatusCode != http.StatusOK:
		return s, 0, Refusal(resp)
	case isEncoded(resp):
		return s, 0, fmt.Errorf("%s sends the file with a Content-Encoding, so its ranges are not those of the file", host)
	case match == nil:
		return s, 0, fmt.Errorf("%s has sent a range without saying which", host)
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(match[i], 10, 64) // cannot fail with at most 18 digits
		return n
	}
	s = Span{number(1), number(2) + 1 - number(1)}
	if resp.ContentLength > 0 && resp.ContentLength != s.Length {
		return Span{}, 0, transientError{fmt.Errorf("%s has sent %d bytes for a range of %d", host, resp.ContentLength, s.Length)}
	}
	return s, number(3), nil
}

// isEncoded reports whether a response has a Content-Encoding. It ignores aws-chunked,
// which S3 may keep from the upload of a plain file.
func isEncoded(resp *http.Response) bool {
	encoding := resp.Header.Get("Content-Encoding")
	return encoding != "" && encoding != "identity" && encoding != "aws-chunked"
}

// IsWhole reports whether a response holds all of a file of the given size. A
// server may answer so to a range that covers the file.
func IsWhole(resp *http.Response, size int64) bool {
	return resp.StatusCode == http.StatusOK && resp.ContentLength == size && resp.Header.Get("Content-Range") == "" && !isEncoded(resp)
}

// Check fails unless a response holds exactly the span s of a file of the given size.
func (s Span) Check(resp *http.Response, size int64) error {
	switch {
	case resp.StatusCode == http.StatusRequestedRangeNotSatisfiable:
		return source.ErrStale
	case resp.StatusCode == http.StatusNotFound:
		return Missing(resp)
	case s.Length == size && IsWhole(resp, size):
		return nil
	}
	sent, found, err := Sent(resp)
	switch {
	case err != nil:
		return err
	case found != size:
		return source.ErrStale
	case sent != s:
		return fmt.Errorf("%s was asked for %s, but has sent %s", resp.Request.URL.Host, s.Header(), sent.Header())
	}
	return nil
}

// Missing returns the error for a 404 to a file that is known to be there. It
// means neither absence nor a change, since the file may be back in a moment.
func Missing(resp *http.Response) error {
	return fmt.Errorf("%w for a file that should be there; if it was removed, open the source again, or run `shardfs refresh` on a mount", Refusal(resp))
}
