package fetch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// A watchdog starts out hasty: it requires hastyBytes within each
	// timeout/hastyShare, which by default is 13 KB/s. On a link that is really slower,
	// that wastes one attempt.
	hastyShare = 3
	hastyBytes = 128 << 10
	// After that it is patient, and requires patientBytes within each timeout. A server
	// that sends less would take hours over one page, and counts as silent.
	patientBytes = 1 << 10
)

var (
	// errExpired is the cause with which a watchdog cancels an attempt.
	errExpired = errors.New("the attempt has stalled")
	// errSlow means that a hasty watchdog has ended an attempt.
	errSlow = errors.New("the connection is slow")
)

// A watchdog measures how long the work of one [Client.Retry] has gone without progress.
// Progress is receiving the headers of a response, or enough bytes of its body.
type watchdog struct {
	timeout time.Duration

	mu         sync.Mutex // guards all below
	hasty      bool
	progressAt time.Time // the time of the last progress
	received   int       // bytes since then
}

type watchdogKey struct{}

func watchdogOf(attempt context.Context) *watchdog { return attempt.Value(watchdogKey{}).(*watchdog) }

func (w *watchdog) feed() { w.restart(time.Now()) }

// count records that n bytes of a body have arrived.
func (w *watchdog) count(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.received += n
	if w.received >= hastyBytes || !w.hasty && w.received >= patientBytes {
		w.progressAt, w.received = time.Now(), 0
	}
}

// restart moves the time of the last progress to t, if that is later.
func (w *watchdog) restart(t time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.After(w.progressAt) {
		w.progressAt, w.received = t, 0
	}
}

// extend moves the deadline back by d, for a pause that is not the server's fault.
func (w *watchdog) extend(d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.progressAt = w.progressAt.Add(d)
}

// becomePatient gives the whole timeout to the attempts after a hasty one.
func (w *watchdog) becomePatient() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hasty, w.progressAt = false, w.progressAt.Add(w.timeout/hastyShare)
}

// left returns how long the current attempt may still go without progress.
func (w *watchdog) left() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.hasty {
		return w.timeout/hastyShare - time.Since(w.progressAt)
	}
	return w.timeout - time.Since(w.progressAt)
}

func (w *watchdog) hasTimedOut() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.progressAt) >= w.timeout
}

// timeoutError returns the error for an attempt that the watchdog has cancelled.
func (w *watchdog) timeoutError() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.hasty:
		return errSlow
	case w.received > 0:
		return transientError{fmt.Errorf("the server has sent only %d bytes in %v", w.received, w.timeout)}
	}
	return transientError{fmt.Errorf("the server has sent nothing for %v", w.timeout)}
}
