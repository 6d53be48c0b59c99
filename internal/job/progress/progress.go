// Package progress shows how far a long command has come.
package progress

import (
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A Bar is a progress bar on standard error, safe for concurrent use. It draws
// nothing into a log file.
type Bar struct{ bar *progressbar.ProgressBar }

// New starts a bar that counts up to total.
func New(label string, total int64) *Bar { return start(label, total, false) }

// NewBytes starts a bar that counts bytes, and shows their rate.
func NewBytes(label string, total int64) *Bar { return start(label, total, true) }

func start(label string, total int64, bytes bool) *Bar {
	if !term.IsTerminal(int(os.Stderr.Fd())) || total <= 0 {
		return &Bar{}
	}
	return &Bar{progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetDescription(label),
		progressbar.OptionShowCount(),
		progressbar.OptionShowBytes(bytes),
		progressbar.OptionUseIECUnits(true),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish())}
}

// Add counts n more steps as done.
func (b *Bar) Add(n int64) {
	if b.bar != nil {
		_ = b.bar.Add64(n) // a bar that cannot be drawn is no reason to stop
	}
}

// Finish removes the bar.
func (b *Bar) Finish() {
	if b.bar != nil {
		_ = b.bar.Finish()
	}
}

// Tasks draws a bar for one task after another. The zero value is ready, and
// is safe for concurrent use.
type Tasks struct {
	mu   sync.Mutex
	task string
	done int64
	bar  *Bar
}

// Show moves the bar of a task, in place of that of any other.
func (t *Tasks) Show(task string, done, total int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.bar == nil || task != t.task {
		t.Finish()
		t.task, t.done, t.bar = task, 0, New(task, total)
	}
	t.bar.Add(done - t.done)
	t.done = done
}

// Finish removes the last bar. No task may be running.
func (t *Tasks) Finish() {
	if t.bar != nil {
		t.bar.Finish()
	}
}
