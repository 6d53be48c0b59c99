package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/format/record"
)

// leftoversIn returns the paths that an export has named as left over.
func leftoversIn(stderr string) (paths []string) {
	for _, match := range regexp.MustCompile(`left over.* path=(\S+)`).FindAllStringSubmatch(stderr, -1) {
		paths = append(paths, match[1])
	}
	return paths
}

// saveEnergies writes a calculation for each name into the folder src.
func saveEnergies(t *testing.T, src string, energies map[string]float64) {
	for name, energy := range energies {
		inSVP(t, basis.PySCF).With(values{"e_total": energy}).Save(t, src+"/"+name+".npz")
	}
}

// refusesLeftovers wants an export to name exactly these paths, and to change nothing.
func refusesLeftovers(t *testing.T, to string, args []string, want ...string) {
	t.Helper()
	before := snapshotOf(t, to)
	r := shardfs(t, append([]string{"export", "--to", to}, args...)...)
	if got := leftoversIn(r.stderr); r.status != 1 || !slices.Equal(got, want) {
		t.Fatalf("status %d, want %q to be left over: %s", r.status, want, r.stderr)
	}
	snapshotOf(t, to).mustEqual(t, before)
}

func TestARepeatedExportEqualsAFreshOneOrNamesItsLeftovers(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		flags, suffix string
		parts         int
	}{
		{"--where e_total>-5", "", 1},
		{"--where e_total>-5 --format npz", ".npz", 1},
		{"--where e_total>-5", "", 2},
	} {
		src, to, fresh := t.TempDir()+"/src", t.TempDir(), t.TempDir()
		args := append(strings.Fields(c.flags), "--checksums", src)
		exportAll := func(to string) {
			for part := range c.parts {
				export(t, to, append(args, "--part", fmt.Sprint(part, "/", c.parts))...)
			}
		}
		saveEnergies(t, src, map[string]float64{"h2": -1, "water": -2, "he": -3, "nested/oh": -4})
		exportAll(to)
		saveEnergies(t, src, map[string]float64{"water": -9})
		noError(t, os.Remove(src+"/h2.npz"))
		noError(t, os.RemoveAll(src+"/nested"))

		var leftovers []string
		for _, name := range []string{"h2", "nested/oh", "water"} {
			leftovers = append(leftovers, to+"/p2/src/"+name+c.suffix)
		}
		refusesLeftovers(t, to, append(args, "--part", fmt.Sprint(c.parts-1, "/", c.parts)), leftovers...)
		for _, at := range leftovers {
			noError(t, os.RemoveAll(at))
		}
		exportAll(to)
		exportAll(fresh)
		snapshotOf(t, to+"/p2").mustEqual(t, snapshotOf(t, fresh+"/p2"))
		shardfs(t, "verify", to).succeeded(t)
		shardfs(t, "select", to).succeeded(t)
	}
}

func TestAnExportOutlastsASourceThatIsShortForAWhile(t *testing.T) {
	t.Parallel()
	dir, to := t.TempDir(), t.TempDir()
	src := dir + "/src"
	saveEnergies(t, src, map[string]float64{"h2": -1, "water": -2})
	export(t, to, src)
	want := snapshotOf(t, to)
	noError(t, os.Rename(src+"/h2.npz", dir+"/h2.npz"))
	r := shardfs(t, "export", "--to", to, src)
	if r.status != 1 || !slices.Contains(leftoversIn(r.stderr), to+"/p2/src/h2") {
		t.Fatalf("status %d: %s", r.status, r.stderr)
	}
	snapshotOf(t, to).mustEqual(t, want)
	noError(t, os.Rename(dir+"/h2.npz", src+"/h2.npz"))
	export(t, to, src)
}

func TestWhatAnotherExportAskedForIsNoLeftover(t *testing.T) {
	t.Parallel()
	src, to := t.TempDir()+"/src", t.TempDir()
	saveEnergies(t, src, map[string]float64{"h2": -1, "water": -2, "he": -3})
	first, second := []string{"--checksums", "--where", "e_total > -2.5", src}, []string{"--only", "coords.npy", src}
	export(t, to, first...)
	export(t, to, second...)
	noError(t, os.Remove(src+"/h2.npz"))
	if out := export(t, to, first...); !strings.Contains(out, "also holds 2 calculations") {
		t.Errorf("export says %s", out)
	}
	refusesLeftovers(t, to, second, to+"/p2/src/h2")
	noError(t, os.RemoveAll(to+"/p2/src/h2"))
	export(t, to, second...)
	shardfs(t, "verify", to).succeeded(t)

	// The log that says h2 is gone must last as long as any that lists it.
	saveEnergies(t, src, map[string]float64{"he": -4})
	export(t, to, second...)
	shardfs(t, "verify", to).succeeded(t)
}

func TestAnExportKnowsAListOfIDsByItsPath(t *testing.T) {
	t.Parallel()
	dir, to := t.TempDir(), t.TempDir()
	src, list := dir+"/src", dir+"/train.txt"
	saveEnergies(t, src, map[string]float64{"h2": -1, "water": -2, "he": -3})
	noError(t, os.WriteFile(list, []byte("h2\nwater\n"), 0o644))
	export(t, to, "--ids", list, src)
	noError(t, os.WriteFile(list, []byte("water\n"), 0o644))
	refusesLeftovers(t, to, []string{"--ids", list, src}, to+"/p2/src/h2")

	to = t.TempDir()
	for _, id := range []string{"h2", "he"} {
		piped := command(t, executable, "export", "--to", to, "--ids", "-", src)
		piped.Stdin = strings.NewReader(id)
		finish(t, piped).succeeded(t)
	}
}

func TestExportSaysThatTheFolderHoldsOtherCalculations(t *testing.T) {
	t.Parallel()
	src := t.TempDir() + "/src"
	saveEnergies(t, src, map[string]float64{"h2": -1, "nested/oh": -2, "he": -3})
	for _, format := range []string{"files", "npz"} {
		to := t.TempDir()
		if out := export(t, to, "--format", format, "--where", "e_total > -2.5", src); strings.Contains(out, "also holds") {
			t.Errorf("a fresh export says %s", out)
		}
		for range 2 {
			if out := export(t, to, "--format", format, "--where", "e_total < -2.5", src); !strings.Contains(out, "also holds 2 calculations") {
				t.Errorf("export says %s", out)
			}
			noError(t, os.RemoveAll(to+"/"+record.Folder))
		}
	}
}
