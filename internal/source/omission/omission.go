// Package omission decides whether shardfs may go on without something that the user has
// asked for, and logs it if so. By default it refuses, so that an answer is either
// complete or an error.
package omission

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/source"
)

// ErrIncomplete means that something is still being written or copied, or that
// the writer has stopped before its end.
var ErrIncomplete = errors.New("is incomplete")

// ErrUnmet matches the errors that [Unmet] returns.
var ErrUnmet = errors.New("the request does not fit the sources")

// Unmet marks an error as caused by the request, such as an unknown id, and not by damaged data.
func Unmet(cause error) error { return unmetError{cause} }

type unmetError struct{ error }

func (e unmetError) Is(target error) bool { return target == ErrUnmet }
func (e unmetError) Unwrap() error        { return e.error }

// isDamage reports whether cause means damaged data. A command that leaves such data out
// still exits with status 1.
func isDamage(cause error) bool {
	return !errors.Is(cause, ErrIncomplete) && !errors.Is(cause, errors.ErrUnsupported) && !errors.Is(cause, ErrUnmet)
}

// A Refusal is the error for an omission that was not allowed.
type Refusal struct {
	what  string
	cause error
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("%v; --lenient goes on without %s", r.cause, r.what)
}

func (r *Refusal) Unwrap() error { return r.cause }

// IsRefusal reports whether err is or wraps a [Refusal].
func IsRefusal(err error) bool {
	_, ok := errors.AsType[*Refusal](err)
	return ok
}

// ErrNotWhole is returned by a command that finished the rest of its work after a
// failure. The log has the details.
var ErrNotWhole = errors.New("the result lacks what the errors above name")

// A Log collects the warnings and the omissions of one tree. It is safe for concurrent use.
type Log struct {
	*slog.Logger
	// Lenient allows omissions, each with a warning. It is set before the first use.
	Lenient bool

	mu     sync.Mutex // guards all below
	causes []error
	seen   map[string]bool
	failed bool
}

// NewLog returns a Log that writes to logger, and allows no omission.
func NewLog(logger *slog.Logger) *Log { return &Log{Logger: logger} }

// LeaveOut asks to go on without something, such as "this shard", because of cause. If
// that is allowed, it logs the omission and returns nil. Otherwise it returns an error,
// which the caller must give for every result that would be incomplete. It never allows
// an omission for a temporary error, since the data may be fine.
func (l *Log) LeaveOut(what string, cause error) error {
	switch {
	case source.IsTemporary(cause), IsRefusal(cause):
		return cause
	case !l.Lenient:
		return &Refusal{what, cause}
	}
	level := slog.LevelWarn
	if isDamage(cause) {
		level = slog.LevelError
	}
	l.record(level, "going on without "+what, cause)
	return nil
}

// Fail logs an error after which a command does the rest of its work, and makes
// [Log.Err] fail.
func (l *Log) Fail(message string, err error) { l.record(slog.LevelError, message, err) }

// record logs each cause once.
func (l *Log) record(level slog.Level, message string, cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failed = l.failed || level == slog.LevelError
	if l.seen[cause.Error()] {
		return
	}
	if l.seen == nil {
		l.seen = make(map[string]bool)
	}
	l.seen[cause.Error()], l.causes = true, append(l.causes, cause)
	if level == slog.LevelError {
		l.Error(message, "err", cause)
	} else {
		l.Warn(message, "err", cause)
	}
}

// Causes returns the causes of all omissions and failures so far.
func (l *Log) Causes() []error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.causes)
}

// Err returns [ErrNotWhole] after a call of [Log.Fail], or if anything damaged
// was left out.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failed {
		return ErrNotWhole
	}
	return nil
}
