// Package omission decides what may be left out of a tree or a command's
// output, and keeps the list of what was.
package omission

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/source"
)

// ErrIncomplete means that a shard is still being written, or lacks the file
// that is written last.
var ErrIncomplete = errors.New("is incomplete")

// ErrDamaged means that something was left out because it is damaged. The log
// has the details.
var ErrDamaged = errors.New("damaged data was left out")

// A Log takes the warnings and the omissions of one tree. It is safe for
// concurrent use.
type Log struct {
	*slog.Logger
	// Strict forbids every omission.
	Strict bool

	mu      sync.Mutex // guards all below
	causes  []error
	seen    map[string]bool
	damaged bool
}

// NewLog returns a Log that writes to logger.
func NewLog(logger *slog.Logger) *Log { return &Log{Logger: logger} }

// LeaveOut asks to go on without something, such as "a shard", that cannot be
// served because of cause. It returns nil if the caller may, and then logs the
// omission. Otherwise it returns the error that the caller must fail with: when
// the storage did not answer, nothing is known to be wrong with the data.
func (l *Log) LeaveOut(what string, cause error) error {
	switch {
	case source.IsTemporary(cause):
		return cause
	case l.Strict:
		return fmt.Errorf("--strict forbids leaving out %s: %w", what, cause)
	}
	damaged := !errors.Is(cause, ErrIncomplete) && !errors.Is(cause, errors.ErrUnsupported)
	if !l.record(cause, damaged) {
		return nil
	}
	if damaged {
		l.Error("left out "+what, "err", cause)
	} else {
		l.Warn("left out "+what, "err", cause)
	}
	return nil
}

// record reports whether the cause is new.
func (l *Log) record(cause error, damaged bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen[cause.Error()] {
		return false
	}
	if l.seen == nil {
		l.seen = make(map[string]bool)
	}
	l.seen[cause.Error()], l.causes, l.damaged = true, append(l.causes, cause), l.damaged || damaged
	return true
}

// Causes returns the causes of all omissions so far.
func (l *Log) Causes() []error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.causes)
}

// Err returns [ErrDamaged] if anything was left out that is neither incomplete
// nor unsupported.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.damaged {
		return ErrDamaged
	}
	return nil
}
