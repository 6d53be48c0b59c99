package fetch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// A hasty watchdog wants hastyBytes in each hastyShare-th of the timeout, which
	// by default is 13 KB/s. A link that is really so slow loses one try by that.
	hastyShare = 3
	hastyBytes = 128 << 10
	// A patient one wants patientBytes in each timeout. A server that sends less
	// would take hours over one page, and counts as silent.
	patientBytes = 1 << 10
)

var (
	// errExpired is the cause with which a watchdog cancels an attempt.
	errExpired = errors.New("the attempt has stalled")
	// errSlow means that a hasty watchdog has ended an attempt.
	errSlow = errors.New("the connection is slow")
)

// A watchdog knows how long some work has gone without progress, which is the
// head of an answer or enough of its body.
type watchdog struct {
	timeout time.Duration

	mu       sync.Mutex // guards all below
	hasty    bool
	fed      time.Time // when there was progress last
	received int       // bytes since then
}

type watchdogKey struct{}

func watchdogOf(attempt context.Context) *watchdog { return attempt.Value(watchdogKey{}).(*watchdog) }

func (w *watchdog) feed() { w.restart(time.Now()) }

// count takes note of n bytes of a body.
func (w *watchdog) count(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.received += n
	if w.received >= hastyBytes || !w.hasty && w.received >= patientBytes {
		w.fed, w.received = time.Now(), 0
	}
}

// restart lets the time run from t, unless it runs from a later time.
func (w *watchdog) restart(t time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.After(w.fed) {
		w.fed, w.received = t, 0
	}
}

// extend leaves out of the count some time that is not the server's.
func (w *watchdog) extend(d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fed = w.fed.Add(d)
}

// becomePatient gives the whole timeout to the attempts after a hasty one.
func (w *watchdog) becomePatient() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hasty, w.fed = false, w.fed.Add(w.timeout/hastyShare)
}

// left returns how long the current attempt may still go without progress.
func (w *watchdog) left() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.hasty {
		return w.timeout/hastyShare - time.Since(w.fed)
	}
	return w.timeout - time.Since(w.fed)
}

func (w *watchdog) hasTimedOut() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.fed) >= w.timeout
}

// verdict returns the error of an attempt that had no time left.
func (w *watchdog) verdict() error {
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
