package fetch

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A Quota is a set of requests that a server meters together. Once it has
// answered one with 429, the others are held back too.
type Quota struct {
	// Name and Advice go into the message about a wait.
	Name, Advice string
}

const (
	// maxWait bounds the waiting of one piece of work. The Hub's quotas last five minutes.
	maxWait = time.Hour
	// minWait prevents a busy loop when a server says to wait 0 seconds.
	minWait = time.Second
)

// A pausedError means that a quota is used up for now.
type pausedError struct {
	quota Quota
	until time.Time
}

func (e pausedError) Error() string {
	return fmt.Sprintf("the quota of %s is used up until %s, and the limit on waiting is %v", e.quota.Name, e.until.Format(time.DateTime), maxWait)
}

// throttled handles a 429 response. It pauses the quota if the server says for how long,
// and returns the error for the attempt.
func (c *Client) throttled(resp *http.Response, quota Quota) error {
	now := time.Now()
	wait, known := waitOf(resp.Header, now)
	if !known {
		return transientError{Refusal(resp)}
	}
	until := now.Add(max(wait, minWait))
	if wait <= maxWait && c.pause(quota, now, until) {
		attrs := []any{"quota", quota.Name, "seconds", int(until.Sub(now).Seconds())}
		if quota.Advice != "" {
			attrs = append(attrs, "advice", quota.Advice)
		}
		c.Log.Warn("waiting, because the server's quota of requests is used up", attrs...)
	}
	return pausedError{quota, until}
}

// pause holds back a quota's requests until the given time. It returns false if the
// quota was already paused.
func (c *Client) pause(quota Quota, now, until time.Time) (isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Before(c.pauses[quota]) {
		return false
	}
	c.pauses[quota] = until
	t := &c.traffic
	t.Waits++
	if added := min(until.Sub(now), until.Sub(t.WaitingUntil)); added > 0 {
		t.WaitedSeconds, t.WaitingUntil = t.WaitedSeconds+added.Seconds(), until
	}
	return true
}

// resetTime finds t in the Hub's header, such as `RateLimit: "resolvers";r=0;t=55`.
// The header is on every answer, and explains a 429 only if no request remains.
var resetTime = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// waitOf returns how long an answer of 429 says to wait, if it does.
func waitOf(header http.Header, now time.Time) (time.Duration, bool) {
	text := header.Get("Retry-After")
	if match := resetTime.FindStringSubmatch(strings.Join(header.Values("RateLimit"), ",")); match != nil {
		text = match[1]
	}
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	date, err := http.ParseTime(text)
	return max(date.Sub(now), 0), err == nil
}
