package fetch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	maxTries = 10
	// maxFirstTries applies until some server has answered, so that a mistyped
	// host or a node without a network fails at once.
	maxFirstTries = 3
)

// A transientError is a failure that the next attempt may not have.
type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// Transient marks an error so that [Client.Retry] tries again.
func Transient(err error) error { return transientError{err} }

// IsExhausted reports whether err means that there is no definite answer: the failure
// was transient, a quota is used up, or the work was cancelled. It is false if the
// server has refused.
func IsExhausted(err error) bool {
	_, isPaused := errors.AsType[pausedError](err)
	_, isTransient := errors.AsType[transientError](err)
	return isPaused || isTransient || errors.Is(err, context.Canceled)
}

// Retry calls attempt until it succeeds or fails for good. Between attempts it waits for
// growing, random times, or for as long as the server has said. It gives up after
// maxTries, or once the work has made no progress for the timeout.
//
// It is common for a single connection to be dead or very slow, and every read that
// needs its bytes waits for it. So the first slow connection is replaced early, and the
// time that it took does not count towards the timeout.
func (c *Client) Retry(ctx context.Context, attempt func(context.Context) error) error {
	began := time.Now()
	w := &watchdog{timeout: c.Timeout, hasty: true, progressAt: began}
	for tries := 0; ; {
		err := c.try(ctx, w, attempt)
		var pause time.Duration
		paused, isPaused := errors.AsType[pausedError](err)
		cause, isTransient := errors.AsType[transientError](err)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errSlow):
			w.becomePatient()
			c.countRetry()
		case isPaused && paused.until.Sub(began) > maxWait:
			return paused
		case isPaused:
			pause = time.Until(paused.until)
			w.restart(paused.until)
		case !isTransient:
			return err
		default:
			tries++
			if w.hasTimedOut() || tries == maxTries {
				return cause
			}
			if c.answeredAt().IsZero() && tries >= maxFirstTries {
				return fmt.Errorf("%w; check the address, and that this node can reach it, perhaps through https_proxy", cause)
			}
			pause = c.backoff(tries)
			w.extend(pause)
			c.countRetry()
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// backoff returns the pause after a number of tries. At the default timeout it doubles
// from about 40 ms to about 3 s, so that all pauses together take half of the timeout.
func (c *Client) backoff(tries int) time.Duration {
	most := min(c.Timeout/1200<<tries, c.Timeout/8)
	return most/2 + rand.N(most/2+1)
}

func (c *Client) countRetry() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.traffic.Retries++
}

func (c *Client) answeredAt() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastAnswer
}

// try makes one attempt, and cancels it if it stalls.
func (c *Client) try(ctx context.Context, w *watchdog, attempt func(context.Context) error) error {
	select {
	case c.slots <- struct{}{}:
	default:
		select {
		case c.slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		// Time in the queue is not a stall, as long as other requests were being answered.
		w.restart(c.answeredAt())
	}
	defer func() { <-c.slots }()

	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, watchdogKey{}, w))
	defer cancel(nil)
	go func() {
		for w.left() > 0 {
			select {
			case <-time.After(w.left()):
			case <-ctx.Done():
				return
			}
		}
		cancel(errExpired)
	}()
	err := attempt(ctx)
	if err != nil && errors.Is(context.Cause(ctx), errExpired) {
		return w.timeoutError()
	}
	return err
}
