package record

import (
	"bytes"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
)

var sampleLines = []Line{
	{Kind: Start, Time: 1_700_000_000_000_000_000},
	{Kind: Asked, Command: 1<<63 + 3},
	{Kind: Wrote, Path: "p2/d/a b\n\xff/é.npy", File: File{Size: 1 << 40, Modified: -1, Inode: 1 << 63, Inputs: 4, Version: 5, Set: 6, CRC: 7}},
	{Kind: Removed, Path: "p2/d/c/\"old\".npy"},
	{Kind: Synced, Time: 2, Count: 1},
	{Kind: Done},
}

func textOf(lines ...Line) []byte {
	text := []byte(Header)
	for _, line := range lines {
		text = line.Append(text)
	}
	return text
}

func readAll(text []byte) (lines []Line, err error) {
	for line, err := range Read(bytes.NewReader(text)) {
		if err != nil {
			return lines, err
		}
		lines = append(lines, line)
	}
	return lines, nil
}

func TestFormat1StaysReadable(t *testing.T) {
	const stored = `shardfs export record 1
start 17979cfe362a0000
command 8000000000000003
file 0000010000000000ffffffffffffffff8000000000000000000000000000000400000000000000050000000600000007 "p2/d/a b\n\xff/é.npy"
gone "p2/d/c/\"old\".npy"
sync 0000000000000002 0000000000000001
done
`
	if got, err := readAll([]byte(stored)); err != nil || !slices.Equal(got, sampleLines) {
		t.Errorf("got %+v, %v", got, err)
	}
	if got := textOf(sampleLines...); string(got) != stored {
		t.Errorf("wrote\n%s", got)
	}
}

func TestALaterFormatIsRefused(t *testing.T) {
	if _, err := readAll([]byte("shardfs export record 2\ndone\n")); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

// A later run starts with a newline, which must not turn a torn line into another one.
func TestALogThatIsCutAnywhereSaysNothingNew(t *testing.T) {
	text := textOf(sampleLines...)
	for end := range text {
		lines, err := readAll(slices.Concat(text[:end], []byte("\n"), textOf(sampleLines[0])))
		if err != nil {
			t.Fatalf("cut at %d: %v", end, err)
		}
		if last := len(lines) - 1; !slices.Equal(lines[:last], sampleLines[:last]) || lines[last] != sampleLines[0] {
			t.Fatalf("cut at %d: got %+v", end, lines)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(textOf(sampleLines...))
	f.Fuzz(func(t *testing.T, text []byte) {
		lines, _ := readAll(text)
		if again, err := readAll(textOf(lines...)); err != nil || !slices.Equal(again, lines) {
			t.Errorf("%+v are read back as %+v, %v", lines, again, err)
		}
	})
}

// run returns the log of one run. A path that starts with - is removed, and "." ends the run.
func run(started int64, paths ...string) []Line {
	lines := []Line{{Kind: Start, Time: started}}
	for _, path := range paths {
		switch removed, isRemoved := strings.CutPrefix(path, "-"); {
		case path == ".":
			lines = append(lines, Line{Kind: Done})
		case isRemoved:
			lines = append(lines, Line{Kind: Removed, Path: "p2/" + removed})
		default:
			lines = append(lines, Line{Kind: Wrote, Path: "p2/" + path})
		}
	}
	return lines
}

func TestASurveySaysWhatIsWhole(t *testing.T) {
	whole, other := Name{1, 0, 1}, Name{2, 0, 1}
	for what, c := range map[string]struct {
		logs       map[Name][]Line
		unfinished string
		files      string
		superseded []Name
	}{
		"finished":                               {logs: map[Name][]Line{whole: run(1, "a", "b", ".")}, files: "a b"},
		"killed":                                 {logs: map[Name][]Line{whole: run(1, "a")}, unfinished: "was stopped"},
		"resumed":                                {logs: map[Name][]Line{whole: append(run(1, "a"), run(2, "b", ".")...)}, files: "a b"},
		"killed a rerun":                         {logs: map[Name][]Line{whole: append(run(1, "a", "."), run(2)...)}, unfinished: "was stopped"},
		"added up":                               {logs: map[Name][]Line{whole: run(1, "a", "."), other: run(2, "b", ".")}, files: "a b"},
		"replaced":                               {logs: map[Name][]Line{whole: run(1, "a", "b", "."), other: run(2, "a", "-b", ".")}, files: "a", superseded: []Name{whole}},
		"killed, and made up for by another":     {logs: map[Name][]Line{whole: run(1, "a"), other: run(2, "a", ".")}, files: "a"},
		"killed, and not made up for by another": {logs: map[Name][]Line{whole: run(1, "a"), other: run(2, "b", ".")}, files: "b", unfinished: "was stopped"},
		"all parts":                              {logs: map[Name][]Line{{1, 0, 2}: run(2, "a", "."), {1, 1, 2}: run(1, "b", ".")}, files: "a b"},
		"a part is missing":                      {logs: map[Name][]Line{{1, 0, 3}: run(1, "a", "."), {1, 2, 3}: run(2, ".")}, unfinished: "part 1/3"},
		"parts of two plans":                     {logs: map[Name][]Line{{1, 0, 2}: run(1, "a", "."), {2, 1, 2}: run(2, "b", ".")}, unfinished: "different plans"},
	} {
		survey, err := NewSurvey(slices.Collect(maps.Keys(c.logs)), func(name Name) (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(textOf(c.logs[name]...))), nil
		})
		var files []string
		if err == nil {
			err = survey.EachFile(func(line Line) { files = append(files, strings.TrimPrefix(line.Path, "p2/")) })
		}
		if err != nil {
			t.Fatal(err)
		}
		slices.Sort(files)
		cause := survey.Unfinished()
		if (cause == nil) != (c.unfinished == "") || cause != nil && !strings.Contains(cause.Error(), c.unfinished) ||
			strings.Join(files, " ") != c.files || !slices.Equal(survey.Superseded(), c.superseded) {
			t.Errorf("%s: got %v, the files %q and the superseded logs %v", what, cause, files, survey.Superseded())
		}
	}
}
