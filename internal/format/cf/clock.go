package cf

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardfs/shardfs/npy"
)

// Time is the type of decoded times.
var Time = npy.DType{Kind: npy.Datetime, Size: 8, Unit: "ns"}

const (
	notATime = math.MinInt64
	second   = int64(time.Second)
	day      = 24 * time.Hour
)

// A clock converts counts of steps since an origin, such as hours since 1900, into times.
type clock struct {
	units string // for messages
	step  int64  // in nanoseconds; it divides a second, or is whole seconds
	// The origin, since 1970. It may be too far away for an int64 of nanoseconds.
	seconds, nanoseconds int64
}

// steps has the names of units, which may also have an "s" after them.
var steps = map[string]time.Duration{
	"week": 7 * day, "day": day, "d": day,
	"hour": time.Hour, "hr": time.Hour, "h": time.Hour,
	"minute": time.Minute, "min": time.Minute,
	"second": time.Second, "sec": time.Second, "s": time.Second,
	"millisecond": time.Millisecond, "millisec": time.Millisecond, "msec": time.Millisecond, "ms": time.Millisecond,
	"microsecond": time.Microsecond, "microsec": time.Microsecond, "usec": time.Microsecond, "us": time.Microsecond,
	"nanosecond": time.Nanosecond, "ns": time.Nanosecond,
}

var (
	unitsPattern = regexp.MustCompile(`(?i)^\s*(\S+)\s+since\s+(\S.*?)\s*$`)
	// An origin is a date, a time and a zone, with separators or without.
	originPatterns = []*regexp.Regexp{
		regexp.MustCompile(`(?i)^([+-]?\d{1,4})(?:[-/](\d\d?)(?:[-/](\d\d?)` +
			`(?:(?:T|\s+)(\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d*))?)?)?)?` + zonePattern + `)?)?$`),
		regexp.MustCompile(`(?i)^(\d{4})(\d\d)(\d\d)(?:[T ](\d\d)(?::?(\d\d)(?::?(\d\d)(?:\.(\d*))?)?)?)?` + zonePattern + `$`),
	}
)

const zonePattern = `(?:\s*(?:Z|UTC|GMT))?(?:(?:\s*([+-])|\s+)(\d\d?)(?::?(\d\d))?)?`

func isTime(units string) bool { return unitsPattern.MatchString(units) }

// parseClock reads units such as "hours since 1900-01-01 00:00:00".
func parseClock(units, calendar string) (*clock, error) {
	calendar = cmp.Or(strings.ToLower(strings.TrimSpace(calendar)), "standard")
	if !slices.Contains([]string{"standard", "gregorian", "proleptic_gregorian"}, calendar) {
		return nil, fmt.Errorf("datetime64 cannot hold the calendar %.40q (decode the stored numbers with cftime)", calendar)
	}
	parts := unitsPattern.FindStringSubmatch(units)
	name := strings.ToLower(parts[1])
	c := &clock{units: units, step: int64(cmp.Or(steps[name], steps[strings.TrimSuffix(name, "s")]))}
	if c.step == 0 {
		return nil, fmt.Errorf("%.40q is no unit of time with a fixed length", parts[1])
	}
	for _, pattern := range originPatterns {
		if fields := pattern.FindStringSubmatch(parts[2]); fields != nil && c.setOrigin(fields[1:], calendar != "proleptic_gregorian") {
			return c, nil
		}
	}
	return nil, fmt.Errorf("the units count from %.80q, which is no date", parts[2])
}

// setOrigin sets the origin from the groups of one of [originPatterns], and reports
// whether that time exists. A mixed calendar is Julian before 15 October 1582.
func (c *clock) setOrigin(fields []string, mixed bool) bool {
	number := func(text string) int {
		n, _ := strconv.Atoi(text) // the patterns admit only small numbers, and "" gives 0
		return n
	}
	year, month, date := number(fields[0]), number(cmp.Or(fields[1], "1")), number(cmp.Or(fields[2], "1"))
	hour, minute, sec := number(fields[3]), number(fields[4]), number(fields[5])
	zoneHours, zoneMinutes := number(fields[8]), number(fields[9])
	days, ok := daysSince1970(year, month, date, mixed)
	zone := 60 * (60*zoneHours + zoneMinutes)
	if fields[7] == "-" {
		zone = -zone
	}
	c.seconds = days*int64(day/time.Second) + int64(3600*hour+60*minute+sec-zone)
	c.nanoseconds = int64(number((fields[6] + "000000000")[:9]))
	return ok && max(hour, zoneHours) < 24 && max(minute, sec, zoneMinutes) < 60
}

func daysSince1970(year, month, date int, mixed bool) (days int64, ok bool) {
	gregorian := func(year int) (int64, bool) {
		t := time.Date(year, time.Month(month), date, 0, 0, 0, 0, time.UTC)
		return t.Unix() / int64(day/time.Second), int(t.Month()) == month && t.Day() == date
	}
	const lastJulian, firstGregorian = 1582_10_04, 1582_10_15
	ordinal := 10000*year + 100*month + date
	if !mixed || ordinal >= firstGregorian {
		return gregorian(year)
	}
	ok = ordinal <= lastJulian && year != 0
	if year < 0 { // there is no year 0
		year++
	}
	// From 1901 to 2099 both calendars have the same leap years, and the Julian
	// one is 13 days behind. It repeats every four years.
	const lag, daysInCycle = 13, 1461
	cycles := (2003 - year) / 4
	days, exists := gregorian(year + 4*cycles)
	return days + lag - int64(cycles)*daysInCycle, ok && exists
}

// maxSeconds is far beyond any origin, and keeps sums from overflowing.
const maxSeconds = 1 << 42

// at adds a duration to the origin. It returns the result in nanoseconds since 1970, and
// whether that fits an int64. nanoseconds must be less than a week.
func (c *clock) at(seconds, nanoseconds int64) (int64, bool) {
	t := time.Unix(c.seconds+seconds, c.nanoseconds+nanoseconds)
	return t.UnixNano(), t.After(time.Unix(0, notATime)) && !t.After(time.Unix(0, math.MaxInt64))
}

// split returns the duration of count steps. ok is false if it is absurdly long.
func (c *clock) split(count int64) (seconds, nanoseconds int64, ok bool) {
	if c.step < second {
		seconds, nanoseconds = count/(second/c.step), count%(second/c.step)*c.step
		return seconds, nanoseconds, -maxSeconds < seconds && seconds < maxSeconds
	}
	return count * (c.step / second), 0, -maxSeconds < count && count < maxSeconds
}

// after is like [clock.at], for a number of steps.
func (c *clock) after(count int64) (int64, bool) {
	seconds, nanoseconds, ok := c.split(count)
	t, fits := c.at(seconds, nanoseconds)
	return t, ok && fits
}

// afterFloat is like after for a fractional count, and rounds as xarray does. xarray
// multiplies in float64 and truncates to nanoseconds. But if the origin or the distance
// from it does not fit datetime64[ns], it uses cftime, which rounds to microseconds.
func (c *clock) afterFloat(count float64) (int64, bool) {
	const limit = 1 << 63
	_, near := c.at(0, 0)
	if distance := count * float64(c.step); near && math.Abs(distance) < limit {
		return c.at(int64(distance)/second, int64(distance)%second)
	}
	whole, fraction := math.Modf(count)
	seconds, nanoseconds, ok := c.split(int64(whole))
	rest := time.Duration(fraction * float64(c.step)).Round(time.Microsecond)
	t, fits := c.at(seconds, nanoseconds+int64(rest))
	return t, math.Abs(count) < limit && ok && fits
}
