// Package journal is the log of a long-lived mount. It keeps a repeated error
// from flooding the log, and remembers the latest problems for `status`.
package journal

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// In each period, a problem is logged at most once, and at most maxPerPeriod
	// different problems are logged.
	period       = time.Minute
	maxPerPeriod = 200
	maxRecent    = 20
	maxText      = 2 << 10
	// requestKey is the attribute that names the request that failed. It is left
	// out when problems are compared, so that failed reads of a thousand files
	// of one damaged shard count as one problem.
	requestKey = "request"
)

// A Problem is a warning or an error, and how often it has come up lately.
type Problem struct {
	Time    time.Time `json:"time"` // of the last occurrence
	Level   string    `json:"level"`
	Message string    `json:"message"`
	Count   int       `json:"count"`
}

// A Journal records the problems that are sent to its logger, and drops repeats.
// It is safe for concurrent use.
type Journal struct {
	sink slog.Handler

	mu         sync.Mutex
	logged     map[string]bool // in this period; nil between periods
	suppressed int
	recent     []Problem // oldest first
}

// New returns a journal that writes to sink.
func New(sink slog.Handler) *Journal { return &Journal{sink: sink} }

// Logger returns a logger that writes through j.
func (j *Journal) Logger() *slog.Logger { return slog.New(handler{Handler: j.sink, journal: j}) }

// Recent returns the latest distinct problems, oldest first.
func (j *Journal) Recent() []Problem {
	j.mu.Lock()
	defer j.mu.Unlock()
	return append([]Problem{}, j.recent...)
}

// Flush ends the period, and logs how many lines were held back in it.
func (j *Journal) Flush() {
	j.mu.Lock()
	suppressed := j.suppressed
	j.logged, j.suppressed = nil, 0
	j.mu.Unlock()
	if suppressed > 0 {
		slog.New(j.sink).Warn("repeated or further problems were not logged", "count", suppressed)
	}
}

// record adds a problem to the recent ones, and reports whether to log it.
func (j *Journal) record(p Problem) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if i := slices.IndexFunc(j.recent, func(old Problem) bool { return old.Message == p.Message }); i >= 0 {
		p.Count += j.recent[i].Count
		j.recent = slices.Delete(j.recent, i, i+1)
	} else if len(j.recent) == maxRecent {
		j.recent = slices.Delete(j.recent, 0, 1)
	}
	j.recent = append(j.recent, p)

	if j.logged == nil {
		j.logged = make(map[string]bool)
		time.AfterFunc(period, j.Flush)
	}
	if j.logged[p.Message] || len(j.logged) == maxPerPeriod {
		j.suppressed++
		return false
	}
	j.logged[p.Message] = true
	return true
}

type handler struct {
	slog.Handler
	journal *Journal
	attrs   []slog.Attr
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.journal, slices.Concat(h.attrs, attrs)}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.journal, h.attrs}
}

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	if r.Level >= slog.LevelWarn && !h.journal.record(Problem{r.Time, r.Level.String(), h.describe(r), 1}) {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

func (h handler) describe(r slog.Record) string {
	var text strings.Builder
	text.WriteString(r.Message)
	r = r.Clone()
	r.AddAttrs(h.attrs...)
	for attr := range r.Attrs {
		if attr.Key != requestKey {
			fmt.Fprintf(&text, " %s", attr)
		}
	}
	return fmt.Sprintf("%.*s", maxText, text.String())
}
