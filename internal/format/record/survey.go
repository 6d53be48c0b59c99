package record

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/source"
)

// A Survey is the state of all exports into one folder, as their logs record it.
type Survey struct {
	open func(Name) (io.ReadCloser, error)
	logs []*log // sorted by the start of their last run
	// latest maps the [Key] of a path to its last mention in the log of a finished export.
	latest map[uint64]mention
}

// A log is the state of one part of one export.
type log struct {
	Name
	started  int64 // when its last run started
	done     bool  // its last run has finished
	finished bool  // all parts of its export are done
	needed   bool  // later exports have not replaced or removed all its files
	// overwrittenAt is the start time of the first other export that has changed this
	// log's files, or 0.
	overwrittenAt int64
	// commands maps each command that has written to the log to the start of its last run.
	commands map[source.Digest]int64
	askers   []source.Digest // those commands that still ask for its files
}

// A mention is what one log, by its index in Survey.logs, says of a path.
type mention struct {
	log     int32
	crc     uint32
	removed bool
	// follows says that an earlier log mentions the path too.
	follows bool
}

var pathSeed = maphash.MakeSeed()

// Key returns a hash of a path, for tables of millions of files.
func Key(path string) uint64 { return maphash.String(pathSeed, path) }

// NewSurvey reads the logs that have these names.
func NewSurvey(names []Name, open func(Name) (io.ReadCloser, error)) (*Survey, error) {
	s := &Survey{open: open}
	for _, name := range names {
		l := &log{Name: name, commands: make(map[source.Digest]int64)}
		err := s.read(l, func(line Line) {
			if line.Kind == Start {
				l.started = line.Time
			}
			if line.Kind == Asked {
				l.commands[line.Command] = l.started
			}
			l.done = line.Kind == Done
		})
		if err != nil {
			return nil, err
		}
		s.logs = append(s.logs, l)
	}
	slices.SortStableFunc(s.logs, func(a, b *log) int { return cmp.Compare(a.started, b.started) })
	err := s.findLatest()
	if err == nil && s.reopenOverwritten() {
		err = s.findLatest()
	}
	if err != nil {
		return nil, err
	}
	s.findAskers()
	return s, s.findNeeded()
}

// findLatest sets s.latest, and the fields finished and overwrittenAt of each log.
func (s *Survey) findLatest() error {
	doneParts := make(map[Name]int)
	for _, l := range s.logs {
		if l.done {
			doneParts[l.export()]++
		}
	}
	s.latest = make(map[uint64]mention)
	for i, l := range s.logs {
		l.finished = doneParts[l.export()] == l.Parts
		if !l.finished {
			continue
		}
		err := s.eachPath(l, func(line Line) {
			key, now := Key(line.Path), mention{log: int32(i), crc: line.CRC, removed: line.Kind == Removed}
			before, found := s.latest[key]
			now.follows = found && (before.follows || before.log != now.log)
			if found && !isList(line.Path) && (before.crc != now.crc || before.removed != now.removed) {
				if other := s.logs[before.log]; other.export() != l.export() {
					other.overwrittenAt = cmp.Or(other.overwrittenAt, l.started)
				}
			}
			s.latest[key] = now
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// reopenOverwritten marks a part as not done if another export has changed its files,
// and a part of its own export has run since. It reports whether it marked any.
func (s *Survey) reopenOverwritten() (found bool) {
	lastStart := make(map[Name]int64)
	for _, l := range s.logs {
		lastStart[l.export()] = l.started
	}
	for _, l := range s.logs {
		if l.overwrittenAt != 0 && l.overwrittenAt < lastStart[l.export()] {
			l.done, found = false, true
		}
	}
	return found
}

// isList reports whether a logged path is a list of checksums, which any export may
// change and users may remove. All other files lie in folders.
func isList(path string) bool { return !strings.Contains(path, "/") }

// export returns n without its part, which identifies the whole export.
func (n Name) export() Name { return Name{Plan: n.Plan, Parts: n.Parts} }

func (s *Survey) read(l *log, visit func(Line)) error {
	file, err := s.open(l.Name)
	if err != nil {
		return err
	}
	defer file.Close()
	for line, err := range Read(file) {
		if err != nil {
			return fmt.Errorf("%s/%s: %w", Folder, l.Name, err)
		}
		visit(line)
	}
	return nil
}

func (s *Survey) eachPath(l *log, visit func(Line)) error {
	return s.read(l, func(line Line) {
		if line.Path != "" {
			visit(line)
		}
	})
}

// findNeeded marks the logs that still matter. A log no longer matters once later,
// finished exports have rewritten or removed every file that it wrote, unless it alone
// says that a file of an earlier log is gone.
func (s *Survey) findNeeded() error {
	for i, l := range s.logs {
		isLater := func(other *log) bool { return other.finished && other.started > l.started }
		l.needed = !slices.ContainsFunc(s.logs[i:], isLater)
		if l.needed {
			continue
		}
		err := s.eachPath(l, func(line Line) {
			last, found := s.latest[Key(line.Path)]
			l.needed = l.needed || line.Kind == Wrote && (!found || !isLater(s.logs[last.log]))
			l.needed = l.needed || last.removed && last.follows && last.log == int32(i)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Superseded returns the logs that can be removed. It returns either all logs of an
// export or none. It returns none of an export that may still be running, or that shows
// what a command asks for.
func (s *Survey) Superseded() (names []Name) {
	kept := make(map[Name]bool)
	for _, l := range s.logs {
		kept[l.export()] = kept[l.export()] || l.needed || !l.done || len(l.askers) > 0
	}
	for _, l := range s.logs {
		if !kept[l.export()] {
			names = append(names, l.Name)
		}
	}
	return names
}

// startAnew is the advice for users who want to keep a folder's files as they are. A new
// export keeps each file that has the right content, and writes a new record.
const startAnew = "remove " + Folder + ", any SHA256SUMS and what you do not want, and export the rest again"

// Unfinished returns an error, with advice, if the folder has files of an export that
// has not finished.
func (s *Survey) Unfinished() error {
	open := slices.DeleteFunc(slices.Clone(s.logs), func(l *log) bool { return l.finished || !l.needed })
	if len(open) == 0 {
		return nil
	}
	first := open[0]
	const advice = "To give it up, " + startAnew
	if i := slices.IndexFunc(open, func(l *log) bool { return l.Parts == first.Parts && l.Plan != first.Plan }); i >= 0 && first.Parts > 1 {
		return fmt.Errorf("parts %d/%d and %d/%[2]d are of different plans, since the sources or the flags changed between them. Run all parts again. %[4]s", first.Part, first.Parts, open[i].Part, advice)
	}
	if first.Parts == 1 {
		return fmt.Errorf("an export into it was stopped, has failed or is still running. Run the same command again. %s", advice)
	}
	done := make(map[int]bool)
	for _, l := range s.logs {
		done[l.Part] = done[l.Part] || l.done && l.export() == first.export()
	}
	lacking := 0
	for done[lacking] {
		lacking++
	}
	return fmt.Errorf("part %d/%d of an export into it has not finished. Run that part. %s", lacking, first.Parts, advice)
}

// EachFile visits the log lines of each file that the finished exports have left. If a
// file has several lines, the current one comes last.
func (s *Survey) EachFile(visit func(Line)) error {
	for i, l := range s.logs {
		if !l.finished {
			continue
		}
		err := s.eachPath(l, func(line Line) {
			if last := s.latest[Key(line.Path)]; last.log == int32(i) && !last.removed && !isList(line.Path) {
				visit(line)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
