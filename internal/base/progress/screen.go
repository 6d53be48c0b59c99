package progress

import (
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const (
	// delay is how long a task runs before it is shown, so that quick ones do not flicker.
	delay = 500 * time.Millisecond
	// interval is the time between two drawings.
	interval = 200 * time.Millisecond
)

// current is the screen that new bars are drawn on, or nil.
var current atomic.Pointer[screen]

// Enable turns bars on, if standard error is a terminal. They are drawn there.
func Enable() {
	if term.IsTerminal(unix.Stderr) {
		current.Store(&screen{out: os.Stderr, width: terminalWidth})
	}
}

// Disable turns off the bars that start after the call.
func Disable() { current.Store(nil) }

// IsEnabled reports whether bars are drawn. A caller can then skip work that only
// serves to find a bar's total.
func IsEnabled() bool { return current.Load() != nil }

// terminalWidth returns how many characters a line may have. It is 0 while the
// process is a background job, which must not draw over the shell's prompt.
func terminalWidth() int {
	if group, err := unix.IoctlGetUint32(unix.Stderr, unix.TIOCGPGRP); err == nil && int(group) != unix.Getpgrp() {
		return 0
	}
	width, _, err := term.GetSize(unix.Stderr)
	if err != nil || width == 0 {
		width = 80
	}
	return width - 1 // some terminals wrap after the last column is written
}

// A screen is the line of the terminal that all bars share.
type screen struct {
	out   io.Writer
	width func() int

	mu        sync.Mutex // guards all below, and is held while writing to out
	bars      []*Bar     // the oldest first
	shown     *Bar       // nil if the line is blank
	length    int        // of the line, in characters
	isTicking bool       // a call of tick is scheduled
}

func (s *screen) add(b *Bar) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bars = append(s.bars, b)
	if !s.isTicking {
		s.isTicking = true
		time.AfterFunc(interval, s.tick)
	}
}

func (s *screen) remove(b *Bar) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bars = slices.DeleteFunc(s.bars, func(other *Bar) bool { return other == b })
	if s.shown == b {
		s.erase()
	}
}

// tick draws the newest bar that has run for delay, but prefers an outer task to one
// whose steps are all done. It schedules itself again while there are any bars.
func (s *screen) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isTicking = len(s.bars) > 0
	if s.isTicking {
		time.AfterFunc(interval, s.tick)
	}
	for i, b := range slices.Backward(s.bars) {
		isFull := b.total > 0 && b.steps.Load() >= b.total
		if time.Since(b.first.time) >= delay && (!isFull || i == 0) {
			s.draw(b)
			return
		}
	}
}

// draw uses only a carriage return and spaces, which every terminal understands.
// Write errors are ignored, since a bar that cannot be drawn is no reason to stop.
func (s *screen) draw(b *Bar) {
	width := s.width()
	if width == 0 {
		s.shown, s.length = nil, 0
		return
	}
	line := b.line(time.Now(), width)
	length := utf8.RuneCountInString(line)
	_, _ = io.WriteString(s.out, "\r"+line+strings.Repeat(" ", max(min(s.length, width)-length, 0)))
	s.shown, s.length = b, length
}

func (s *screen) erase() {
	if s.shown != nil {
		_, _ = io.WriteString(s.out, "\r"+strings.Repeat(" ", s.length)+"\r")
		s.shown, s.length = nil, 0
	}
}

// Above returns a writer for whole lines that may go to the terminal while a bar is
// shown. It erases the bar before each write to w, so that the two do not mix.
func Above(w io.Writer) io.Writer { return aboveWriter{w} }

type aboveWriter struct{ w io.Writer }

func (a aboveWriter) Write(lines []byte) (int, error) {
	if s := current.Load(); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.erase()
	}
	return a.w.Write(lines)
}
