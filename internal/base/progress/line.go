package progress

import (
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// line returns the bar as text of at most width characters, such as
//
//	exporting  25% ████░░░░░░░░░░░░  1,000/4,000 items  500/s  80 MiB/s  0:06 left
func (b *Bar) line(now time.Time, width int) string {
	from, to := b.measure(now)
	seconds := to.time.Sub(from.time).Seconds()
	count, pace := b.count(to.steps), b.rates(from, to, seconds)
	if gained := to.fraction - from.fraction; gained > 0 {
		pace = append(pace, clock(math.Ceil((1-to.fraction)*seconds/gained))+" left")
	} else {
		pace = append(pace, clock(now.Sub(b.first.time).Seconds())+" so far")
	}
	head, tail := b.label, "  "+strings.Join(pace, "  ")
	if b.total > 0 {
		head += fmt.Sprintf(" %3d%%", int(100*to.fraction))
	}
	// On a narrow terminal the gauge is dropped first, then the count, then the start.
	room := width - utf8.RuneCountInString(head+count+tail)
	if room < 0 {
		count = ""
	}
	const gaugeWidth = 12
	if b.total > 0 && room > gaugeWidth {
		filled := int(to.fraction * gaugeWidth)
		head += " " + strings.Repeat("█", filled) + strings.Repeat("░", gaugeWidth-filled)
	}
	text := []rune(head + count + tail)
	return string(text[max(len(text)-width, 0):])
}

func (b *Bar) count(steps int64) string {
	switch {
	case b.unit == "":
		return ""
	case b.unit == Bytes:
		return "  " + humanize.IBytes(uint64(steps)) + "/" + humanize.IBytes(uint64(max(b.total, steps)))
	case b.total > 0:
		return "  " + humanize.Comma(steps) + "/" + humanize.Comma(b.total) + " " + b.unit
	}
	return "  " + humanize.Comma(steps) + " " + b.unit
}

// rates returns the steps and the bytes per second, leaving out any that is zero.
func (b *Bar) rates(from, to sample, seconds float64) (rates []string) {
	switch rate := float64(to.steps-from.steps) / seconds; {
	case rate <= 0:
	case b.unit == Bytes:
		rates = append(rates, humanize.IBytes(uint64(rate))+"/s")
	case rate < 10:
		rates = append(rates, fmt.Sprintf("%.2g/s", rate))
	default:
		rates = append(rates, humanize.Comma(int64(rate))+"/s")
	}
	if copied := to.copied - from.copied; copied > 0 {
		rates = append(rates, humanize.IBytes(uint64(float64(copied)/seconds))+"/s")
	}
	return rates
}

// clock formats a time as M:SS or H:MM:SS.
func clock(seconds float64) string {
	const longest = 1000*3600 - 1
	n := int(min(seconds, longest))
	if n < 3600 {
		return fmt.Sprintf("%d:%02d", n/60, n%60)
	}
	return fmt.Sprintf("%d:%02d:%02d", n/3600, n/60%60, n%60)
}
