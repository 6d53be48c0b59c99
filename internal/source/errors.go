package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/shardfs/shardfs/internal/base/cache"
)

// The package comment says what these errors mean.
var (
	ErrNotFetched  = errors.New("its content was never fetched")
	ErrNotRegular  = errors.New("not a regular file")
	ErrTooLarge    = errors.New("over the limit")
	ErrUnreadable  = errors.New("cannot be read")
	ErrStale       = errors.New("changed since it was first read; open the source again, or run `shardfs refresh` on a mount")
	ErrUnavailable = errors.New("the source is unavailable")
	ErrClosed      = fmt.Errorf("the source was closed: %w", fs.ErrClosed)
)

// ErrUnlisted is returned only by [Backend.List], and never leaves this package. It
// means that a folder may have files that can be opened but not listed, such as the
// chunks of an array on a web server.
var ErrUnlisted = errors.New("has files that cannot be listed")

// IsTemporary reports whether an error says nothing about the data, because the
// storage did not answer, the source was closed or memory ran out. Such an error must
// be passed on. It must never be remembered, and nothing may be left out or defaulted
// because of it.
func IsTemporary(err error) bool {
	return errors.Is(err, ErrUnavailable) || errors.Is(err, ErrClosed) || errors.Is(err, cache.ErrNoMemory)
}

// IsTemporaryOrStale reports whether an error is temporary or means that the file has
// changed. Neither shows that the data is damaged.
func IsTemporaryOrStale(err error) bool { return IsTemporary(err) || errors.Is(err, ErrStale) }

// Stale returns [ErrStale] for the file or folder at a location.
func Stale(location string) error { return fmt.Errorf("%s: %w", location, ErrStale) }

// An unavailableError is a backend's own error, which also matches ErrUnavailable.
type unavailableError struct{ error }

// Is matches ErrUnavailable and the wrapped error, with two exceptions. Errnos such as
// ENOSYS must not match [errors.ErrUnsupported], or the data would be left out as
// unsupported. A lost connection must not match [io.EOF], or a reader would conclude
// that the file is truncated.
func (e unavailableError) Is(target error) bool {
	return target == ErrUnavailable || target != errors.ErrUnsupported && target != io.EOF && errors.Is(e.error, target)
}

// classify adds the location to a backend's error, and makes it match one of the errors
// in the package comment.
func classify(op string, p Path, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(context.Cause(p.source.ctx), ErrClosed):
		err = ErrClosed
	case errors.Is(err, ErrStale):
		return Stale(p.String())
	case errors.Is(err, ErrNotFetched), errors.Is(err, ErrUnreadable):
		return fmt.Errorf("%s: %w", p, err)
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrNotRegular):
		err = unavailableError{err}
	}
	return &fs.PathError{Op: op, Path: p.String(), Err: err}
}
