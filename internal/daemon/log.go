package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/daemon/journal"
)

const logPattern = "shardfs-*.log"

// A logbook writes to the terminal while there is one, and to a file if any.
type logbook struct {
	*slog.Logger
	journal   *journal.Journal
	file      *os.File
	path      string
	temporary bool
	detached  atomic.Bool
}

func openLog(config Config, life Life) (_ *logbook, err error) {
	l := &logbook{path: "stderr"}
	switch {
	case config.LogFile != "":
		l.file, err = os.OpenFile(config.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	case life.detached:
		// A new private file on the node needs no home directory, and cannot
		// be shared with another node or planted by another user.
		if l.file, err = os.CreateTemp("", logPattern); err != nil {
			l.file, err = os.CreateTemp("/tmp", logPattern) // TMPDIR may be another job's
		}
		l.temporary = true
	}
	sink := config.Terminal
	if life.quiet {
		sink = echo{sink, &l.detached}
	}
	if l.file != nil {
		sink = slog.NewMultiHandler(slog.NewTextHandler(l.file, nil), sink)
		l.path, err = filepath.Abs(l.file.Name())
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write a log (--log names another place): %w", err)
	}
	l.journal = journal.New(sink)
	l.Logger = l.journal.Logger()
	return l, nil
}

// leaveTerminal points stderr at the file, which then also takes a crash.
func (l *logbook) leaveTerminal() error {
	l.detached.Store(true)
	return redirect(unix.Stderr, l.file)
}

func (l *logbook) since(t time.Time) []journal.Problem {
	return slices.DeleteFunc(l.journal.Recent(), func(p journal.Problem) bool { return p.Time.Before(t) })
}

// close removes a log that nobody asked for, unless it tells of a problem that
// the terminal may not have seen.
func (l *logbook) close() {
	l.journal.Flush()
	if l.temporary && (!l.detached.Load() || len(l.journal.Recent()) == 0) {
		_ = os.Remove(l.path)
	}
}

// An echo passes problems to the terminal, until the daemon has left it.
type echo struct {
	slog.Handler
	detached *atomic.Bool
}

func (e echo) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && !e.detached.Load()
}

func (e echo) WithAttrs(attrs []slog.Attr) slog.Handler {
	return echo{e.Handler.WithAttrs(attrs), e.detached}
}

func (e echo) WithGroup(name string) slog.Handler { return echo{e.Handler.WithGroup(name), e.detached} }
