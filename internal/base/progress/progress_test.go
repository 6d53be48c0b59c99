package progress

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A terminal keeps what a user would see: finished lines, and the current one.
type terminal struct {
	screen  *screen
	lines   []string
	current []rune
	cursor  int
	writes  int
}

func (t *terminal) Write(data []byte) (int, error) {
	t.writes++
	for _, r := range string(data) {
		switch {
		case r == '\r':
			t.cursor = 0
		case r == '\n':
			t.lines, t.current, t.cursor = append(t.lines, strings.TrimRight(string(t.current), " ")), nil, 0
		case t.cursor < len(t.current):
			t.current[t.cursor] = r
			t.cursor++
		default:
			t.current = append(t.current, r)
			t.cursor++
		}
	}
	return len(data), nil
}

// wantAfter lets time pass, and checks the current line.
func (t *terminal) wantAfter(test *testing.T, wait time.Duration, want string) {
	test.Helper()
	time.Sleep(wait)
	synctest.Wait()
	t.screen.mu.Lock()
	defer t.screen.mu.Unlock()
	if got := strings.TrimRight(string(t.current), " "); got != want {
		test.Errorf("the terminal shows\n%s\nwant\n%s", got, want)
	}
}

func onTerminal(t *testing.T, width int, test func(*testing.T, *terminal)) {
	synctest.Test(t, func(t *testing.T) {
		seen := new(terminal)
		seen.screen = &screen{out: seen, width: func() int { return width }}
		current.Store(seen.screen)
		defer Disable()
		test(t, seen)
	})
}

func TestABarHasARateAndAnEstimate(t *testing.T) {
	for width, want := range map[int]string{
		79: "scanning  25% ███░░░░░░░░░  1,000/4,000 calculations  1,000/s  0:03 left",
		60: "scanning  25%  1,000/4,000 calculations  1,000/s  0:03 left",
		40: "scanning  25%  1,000/s  0:03 left",
		18: "1,000/s  0:03 left",
		0:  "",
	} {
		onTerminal(t, width, func(t *testing.T, seen *terminal) {
			bar := Watch("scanning", "calculations", 4000, func() int64 { return 1000 })
			seen.wantAfter(t, time.Second, want)
			bar.Finish()
			seen.wantAfter(t, time.Second, "")
		})
	}
}

func TestQuickTasksDrawNothing(t *testing.T) {
	onTerminal(t, 79, func(t *testing.T, seen *terminal) {
		for range 10 {
			bar := New("quick", "items", 2)
			time.Sleep(delay - time.Millisecond)
			bar.Finish()
		}
		if seen.writes > 0 {
			t.Errorf("the terminal got %d writes", seen.writes)
		}
	})
}

func TestTheInnermostTaskIsShown(t *testing.T) {
	onTerminal(t, 79, func(t *testing.T, seen *terminal) {
		outer := Busy("opening")
		defer outer.Finish()
		inner := New("listing", "rows", 0)
		inner.Add(3)
		seen.wantAfter(t, time.Second, "listing  3 rows  3/s  0:01 so far")
		inner.Finish()
		seen.wantAfter(t, time.Hour, "opening  1:00:01 so far")
	})
}

func TestALargeFileMovesTheBar(t *testing.T) {
	onTerminal(t, 79, func(t *testing.T, seen *terminal) {
		bar := New("exporting", "items", 2)
		defer bar.Finish()
		file := bar.Transfer(4 << 20)
		defer file.End()
		_, _ = file.Write(make([]byte, 2<<20))
		seen.wantAfter(t, time.Second, "exporting  25% ███░░░░░░░░░  0/2 items  2.0 MiB/s  0:03 left")
	})
}

// An export that is run again passes quickly over the files that it has already.
func TestTheEstimateForgetsAFastStart(t *testing.T) {
	onTerminal(t, 79, func(t *testing.T, seen *terminal) {
		start := time.Now()
		bar := Watch("packing", Bytes, 1000<<20, func() int64 { return 500<<20 + int64(time.Since(start).Seconds()*(1<<20)+0.5) })
		defer bar.Finish()
		time.Sleep(100 * time.Second)
		synctest.Wait()
		seen.screen.mu.Lock()
		defer seen.screen.mu.Unlock()
		if got := string(seen.current); !strings.Contains(got, "600 MiB/1000 MiB") || !strings.Contains(got, " 6:4") {
			t.Errorf("want about 6:40 left in %s", got)
		}
	})
}

func TestAMessageDoesNotMixWithTheBar(t *testing.T) {
	onTerminal(t, 79, func(t *testing.T, seen *terminal) {
		defer Busy("verifying").Finish()
		seen.wantAfter(t, time.Second, "verifying  0:01 so far")
		_, _ = io.WriteString(Above(seen), "damaged\n")
		seen.wantAfter(t, time.Second, "verifying  0:02 so far")
		if len(seen.lines) != 1 || seen.lines[0] != "damaged" {
			t.Errorf("the lines above the bar are %q", seen.lines)
		}
	})
}
