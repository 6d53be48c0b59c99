package record

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"strings"
)

// A Survey says how far each export into one folder has come.
type Survey struct {
	open func(Name) (io.ReadCloser, error)
	logs []*log // by the start of their last run
	// latest says, by the hash of a path, which log of a finished export spoke of it last.
	latest map[uint64]mention
}

type log struct {
	Name
	started  int64 // its last run
	done     bool  // that run has finished
	finished bool  // so have all parts of its plan
	needed   bool  // no later export has taken the place of all its files
	// overtaken is when another export first began that has changed its files, or 0.
	overtaken int64
}

type mention struct {
	log     int32
	crc     uint32
	removed bool
}

var pathSeed = maphash.MakeSeed()

// Key returns a hash of a path, for tables of millions of files.
func Key(path string) uint64 { return maphash.String(pathSeed, path) }

// NewSurvey reads the logs that have these names.
func NewSurvey(names []Name, open func(Name) (io.ReadCloser, error)) (*Survey, error) {
	s := &Survey{open: open}
	for _, name := range names {
		l := &log{Name: name}
		err := s.read(l, func(line Line) {
			if line.Kind == Start {
				l.started = line.Time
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
	if err == nil && s.reopenOvertaken() {
		err = s.findLatest()
	}
	if err != nil {
		return nil, err
	}
	return s, s.findNeeded()
}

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
			key, now := Key(line.Path), mention{int32(i), line.CRC, line.Kind == Removed}
			if before, found := s.latest[key]; found && !isList(line.Path) && (before.crc != now.crc || before.removed != now.removed) {
				if other := s.logs[before.log]; other.export() != l.export() {
					other.overtaken = cmp.Or(other.overtaken, l.started)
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

// reopenOvertaken takes back that a part is done if another export has changed its
// files, and another of its parts has run since. It reports whether there was any.
func (s *Survey) reopenOvertaken() (found bool) {
	lastStart := make(map[Name]int64)
	for _, l := range s.logs {
		lastStart[l.export()] = l.started
	}
	for _, l := range s.logs {
		if l.overtaken != 0 && l.overtaken < lastStart[l.export()] {
			l.done, found = false, true
		}
	}
	return found
}

// isList tells a list of checksums, which any export may change and which users may
// remove, from the files of the tree. Those all lie in folders.
func isList(path string) bool { return !strings.Contains(path, "/") }

// export returns what the parts of one export have in common.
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

// findNeeded marks the logs that still matter. One does not if an export that began
// later has finished, and has dealt with every file that it had.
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
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Superseded returns the logs that can be removed. The parts of an export go only
// together, and none while it may be running.
func (s *Survey) Superseded() (names []Name) {
	kept := make(map[Name]bool)
	for _, l := range s.logs {
		kept[l.export()] = kept[l.export()] || l.needed || !l.done
	}
	for _, l := range s.logs {
		if !kept[l.export()] {
			names = append(names, l.Name)
		}
	}
	return names
}

// startAnew is how users make a folder's files count as they are. An export that
// finds the right content keeps the file, and writes a new record.
const startAnew = "remove " + Folder + ", any SHA256SUMS and what you do not want, and export the rest again"

// Unfinished returns why some files are of an export that has not finished, or nil.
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

// EachFile visits the lines of each file that the finished exports have left, the
// current one last.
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
