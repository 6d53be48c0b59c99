// Package fetch sends the HTTP requests of one remote source. It limits, counts
// and repeats them, notices stalls, and keeps credentials where they belong.
//
// Work is done in attempts: [Client.Retry] calls a function until that succeeds
// or fails for good, and the function sends its requests with [Client.Follow]
// or [Client.Send]. No error of this package quotes more of a URL than its host.
package fetch

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

// MaxRequests is how many requests one source has in flight.
const MaxRequests = 64

// DefaultTimeout is the default of [Options.Timeout].
const DefaultTimeout = 30 * time.Second

// Options adjust a [Client].
type Options struct {
	// Timeout is how long a server may send nothing before the work fails.
	Timeout time.Duration
	// Log is told of waits for a quota.
	Log *slog.Logger
	// Dial, if set, makes the connections.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Traffic is what a source has cost so far.
type Traffic struct {
	Requests int64 `json:"requests"`
	Bytes    int64 `json:"bytes_fetched"`
	Retries  int64 `json:"retries"`
	// Waits counts the times that a server's quota was used up.
	Waits         int64   `json:"waits"`
	WaitedSeconds float64 `json:"waited_seconds"`
	// WaitingUntil is set during such a wait.
	WaitingUntil time.Time `json:"waiting_until,omitzero"`
}

// A Client is safe for concurrent use.
type Client struct {
	Options
	transport *http.Transport
	slots     chan struct{}

	mu         sync.Mutex // guards all below
	traffic    Traffic
	lastAnswer time.Time
	pauses     map[Quota]time.Time // when each may be used again
}

// New returns a client that follows the usual proxy and certificate variables.
func New(opts Options) *Client {
	opts.Timeout = cmp.Or(opts.Timeout, DefaultTimeout)
	// HTTP/2 would send all requests through one connection, which is slower than
	// several, and on which one stall stops everything.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &Client{Options: opts, slots: make(chan struct{}, MaxRequests), pauses: make(map[Quota]time.Time), transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: opts.Dial, Protocols: &protocols, DisableCompression: true,
		MaxIdleConnsPerHost: MaxRequests, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 1 << 20,
	}}
}

// UseTLS replaces the settings for TLS. It must be called before the first request.
func (c *Client) UseTLS(config *tls.Config) { c.transport.TLSClientConfig = config }

// CloseIdle closes the connections that are not in use.
func (c *Client) CloseIdle() { c.transport.CloseIdleConnections() }

// Traffic returns the figures so far.
func (c *Client) Traffic() Traffic {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.traffic
	if left := time.Until(t.WaitingUntil); left > 0 {
		t.WaitedSeconds -= left.Seconds()
	} else {
		t.WaitingUntil = time.Time{}
	}
	return t
}

// Send sends one request, whose context must come from [Client.Retry]. A response that
// says to try again is returned as an error. Any other is returned unchanged.
func (c *Client) Send(req *http.Request, quota Quota) (*http.Response, error) {
	if err := c.begin(quota); err != nil {
		return nil, err
	}
	req.Header.Set("Accept-Encoding", "identity") // otherwise a range would refer to compressed bytes
	// An [http.Client] would add the whole URL to errors, with its signature.
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, c.unanswered(req.URL.Host, err)
	}
	b := &body{resp.Body, c, watchdogOf(req.Context()), req.URL.Host}
	b.watchdog.feed()
	b.received(0)
	resp.Body = b
	switch status := resp.StatusCode; {
	case status == http.StatusTooManyRequests:
		err = c.throttled(resp, quota)
	case status == http.StatusRequestTimeout, status/100 == 5 && status != http.StatusNotImplemented: // CDNs have their own 5xx codes, such as 522
		err = transientError{Refusal(resp)}
	default:
		return resp, nil
	}
	Discard(resp)
	return nil, err
}

// begin counts a request, or fails if its quota is paused.
func (c *Client) begin(quota Quota) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if until := c.pauses[quota]; time.Now().Before(until) {
		return pausedError{quota, until}
	}
	c.traffic.Requests++
	return nil
}

// unanswered returns the error for a request that got no response. It is transient
// unless the certificate is at fault.
func (c *Client) unanswered(host string, err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%s: %w; SSL_CERT_FILE names the certificates to trust", host, err)
	}
	return transientError{fmt.Errorf("%s did not answer: %w", host, err)}
}

// Refusal returns the error for a response with an unexpected status. It does not quote
// the body, in which a server may repeat the credentials that it was sent.
func Refusal(resp *http.Response) error {
	return errors.New(strings.TrimSpace(fmt.Sprintf("%s answered %d %s", resp.Request.URL.Host, resp.StatusCode, http.StatusText(resp.StatusCode))))
}

// Discard closes a response. It first drains a short body, so that the connection can be reused.
func Discard(resp *http.Response) {
	const short = 16 << 10
	if resp.ContentLength <= short {
		_, _ = io.CopyN(io.Discard, resp.Body, short)
	}
	_ = resp.Body.Close()
}

// A body wraps a response's body. It counts the bytes received, and reports them to the
// attempt's watchdog.
type body struct {
	io.ReadCloser
	client   *Client
	watchdog *watchdog
	host     string
}

func (b *body) Read(dst []byte) (int, error) {
	n, err := b.ReadCloser.Read(dst)
	if n > 0 {
		b.received(n)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = transientError{fmt.Errorf("the answer of %s broke off: %w", b.host, err)}
	}
	return n, err
}

func (b *body) received(n int) {
	b.watchdog.count(n)
	b.client.mu.Lock()
	defer b.client.mu.Unlock()
	b.client.traffic.Bytes += int64(n)
	b.client.lastAnswer = time.Now()
}

// SameOrigin reports whether two URLs have one scheme, host and port.
func SameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}
