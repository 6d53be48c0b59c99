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

// A transientError may be gone at the next attempt.
type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// Transient marks an error of an attempt as one that is worth another.
func Transient(err error) error { return transientError{err} }

// IsExhausted reports whether an error of [Client.Retry] means that it gave up
// without an answer, rather than that the answer was no.
func IsExhausted(err error) bool {
	_, isPaused := errors.AsType[pausedError](err)
	_, isTransient := errors.AsType[transientError](err)
	return isPaused || isTransient || errors.Is(err, context.Canceled)
}

// Retry calls attempt until it succeeds or fails for good. Between attempts it
// waits for growing, random times, or for as long as the server has said. It
// gives up once no server has sent anything for the timeout.
//
// A single connection that is dead or drips is common, and all who need its bytes
// wait for it. So the first one that is slow is replaced early, and the time that
// it took does not count towards the timeout.
func (c *Client) Retry(ctx context.Context, attempt func(context.Context) error) error {
	began := time.Now()
	w := &watchdog{timeout: c.Timeout, hasty: true, fed: began}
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

// backoff doubles from about 40 ms to about 3 s at the default timeout, so that
// all tries together take half of it.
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
		// To queue behind requests that are being answered is no stall.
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
		return w.verdict()
	}
	return err
}
