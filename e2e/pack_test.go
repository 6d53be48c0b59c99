package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
)

// pack packs into a new folder, and returns it.
func pack(t *testing.T, args ...string) string {
	t.Helper()
	to := filepath.Join(t.TempDir(), "packed")
	shardfs(t, append([]string{"pack", "--to", to}, args...)...).succeeded(t)
	return to
}

// exportP2 exports the chosen calculations of p2 into a new folder, and returns it.
func exportP2(t *testing.T, args ...string) string {
	t.Helper()
	to := t.TempDir()
	shardfs(t, append([]string{"export", "--tier", "p2", "--to", to}, args...)...).succeeded(t)
	return to
}

func shardsOf(t *testing.T, store string) []string {
	t.Helper()
	shards, err := filepath.Glob(store + "/p?/*/*.zarr")
	noError(t, err)
	return shards
}

// randomStore writes datasets whose calculations differ in every way that the
// test writer knows.
func randomStore(t *testing.T, random *rand.Rand) string {
	store, serial := t.TempDir(), 0
	awkward := []string{"a/b", "tab\t", ".hidden", "größe", "x.zarr", "x.npz", strings.Repeat("long", 60), `"quoted", [x]`}
	for _, dataset := range []string{"one", "two/nested", "two"}[:1+random.IntN(3)] {
		for shard := range 1 + random.IntN(3) {
			calcs := make([]storetest.Calc, 1+random.IntN(4))
			for i := range calcs {
				nbas := 1 + random.IntN([]int{3, 40, 560}[random.IntN(3)])
				serial++
				calcs[i] = storetest.Calc{
					ID: fmt.Sprint(serial), Seed: random.Uint64N(1000), NBas: nbas, Charge: random.Int64N(5) - 2, NAux: -1,
					Energy: []float64{random.NormFloat64(), 0, 1e300, math.NaN()}[random.IntN(4)],
					Atoms:  make([]int16, random.IntN(5)), UHF: random.IntN(2) == 0,
					Orbitals: []int{0, random.IntN(nbas + 1), nbas}[random.IntN(3)],
				}
				if k := random.IntN(2 * len(awkward)); k < len(awkward) {
					calcs[i].ID = awkward[k]
					awkward[k] = fmt.Sprint("plain", serial)
				}
			}
			attributes := map[string]any{"dataset": dataset, "scalar_f8_cols": []string{[]string{"e_total", "novel"}[random.IntN(2)]}}
			storetest.Shard{Calcs: calcs, Attributes: attributes}.Write(t, fmt.Sprintf("%s/p2/%s/s%d.zarr", store, dataset, shard))
		}
	}
	return store
}

func TestRandomStoresPackToEqualFiles(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			store := randomStore(t, random)
			sample := fmt.Sprint("--sample=", 1+random.IntN(20))
			size := "--shard-size=" + []string{"1KiB", "2MiB", "1GiB"}[random.IntN(3)]
			want := snapshotOf(t, exportP2(t, sample, store))
			exported := exportP2(t, sample, "--format", []string{"files", "npz"}[seed%2], store)

			packed := pack(t, sample, size, store)
			for _, store := range []string{packed, pack(t, size, exported), pack(t, packed)} {
				snapshotOf(t, exportP2(t, store)).mustEqual(t, want)
				shardfs(t, "verify", store).succeeded(t)
			}
			if got, want := shardfs(t, "select", packed).succeeded(t), shardfs(t, "select", sample, store).succeeded(t); got != want {
				t.Errorf("the order is\n%s\nwant\n%s", got, want)
			}
		})
	}
}

func TestTheSamplePacksFromEveryKindOfSource(t *testing.T) {
	original := mount(t, sample("store"))
	files, npz := t.TempDir(), exportP2(t, "--format", "npz", sample("store"))
	export(t, files, "--density", sample("store"))
	for _, sources := range [][]string{
		{sample("store")}, {files}, {npz}, {files + "/p2"}, {original}, {npz + "/p2/radicals", sample("store/p2/closed_shell")},
	} {
		snapshotOf(t, mount(t, pack(t, sources...))+"/p2").mustEqual(t, snapshotOf(t, original+"/p2"))
	}
	snapshotOf(t, mount(t, pack(t, files+"/p1"))+"/p1").mustEqual(t, snapshotOf(t, original+"/p1"))
	const one = "/p2/radicals/OH_0_2"
	for _, source := range []string{files + one, npz + one + ".npz"} {
		snapshotOf(t, mount(t, pack(t, source))+one).mustEqual(t, snapshotOf(t, original+one))
	}

	where := "--where=mult == 2 && \"O\" in elements"
	snapshotOf(t, exportP2(t, pack(t, where, npz))).mustEqual(t, snapshotOf(t, exportP2(t, where, sample("store"))))

	both := pack(t, sample("store"))
	shardfs(t, "pack", "--tier", "p1", "--to", both, sample("store")).succeeded(t)
	snapshotOf(t, mount(t, both)).mustEqual(t, snapshotOf(t, original))
}

// testdata/packed is in pack format 1, and is never written again.
func TestTheFirstPackFormatStillOpens(t *testing.T) {
	const calc = "/p2/radicals/Li_0_2"
	snapshotOf(t, mount(t, "--strict", sample("packed"))+calc).mustEqual(t, snapshotOf(t, mount(t, sample("store"))+calc))
	shardfs(t, "verify", "--physics", sample("packed")).succeeded(t)
}

func attributesOf(t *testing.T, shard string) string {
	return string(contentOf(t, shard+"/zarr.json"))
}

func TestUnknownAttributesSurvivePacking(t *testing.T) {
	store := t.TempDir()
	for i, method := range []string{"wB97M-V", "wB97M-V", "PBE"} {
		shard := fmt.Sprintf("%s/p2/d/s%d.zarr", store, i)
		attributes := map[string]any{"method": method, "cutoff": "replaced", "node": []int{10 * i, 10*i + 1}, "extra_cols": []string{"u", "v"}}
		storetest.Shard{Calcs: storetest.Calcs(fmt.Sprint("c", i, "_"), 2, 4), Attributes: attributes}.Write(t, shard)
		noError(t, os.WriteFile(shard+"/zarr.json", []byte(strings.Replace(attributesOf(t, shard), `"replaced"`, "[NaN, 1.0, 1e400]", 1)), 0o644))
		noError(t, os.Mkdir(shard+"/overlap", 0o755))
	}
	to := t.TempDir()
	call := []string{"pack", "--where", `calc_id endsWith "_1"`, "--to", to, store}
	shardfs(t, call...).failed(t, 1, `"overlap"`, "--lenient")
	wantNames(t, to)
	shardfs(t, append(call, "--lenient")...).failed(t, 0, "overlap")
	shards := shardsOf(t, to)
	if len(shards) != 2 {
		t.Fatalf("want a shard for each method: %q", shards)
	}
	for _, want := range []string{`"method":"wB97M-V"`, `"node":[1,11]`, `"extra_cols":["u","v"]`, `"cutoff":[NaN,1.0,1e400]`} {
		if got := attributesOf(t, shards[0]); !strings.Contains(got, want) {
			t.Errorf("%s is not in %s", want, got)
		}
	}
	var origin struct {
		Version            string `json:"shardfs_version"`
		Sources, Selection []string
	}
	noError(t, json.Unmarshal(contentOf(t, to+"/p2/shardfs-pack.json"), &origin))
	if origin.Version == "" || !slices.Equal(origin.Sources, []string{store}) || !slices.Equal(origin.Selection, []string{"--where", `calc_id endsWith "_1"`}) {
		t.Errorf("the manifest says %+v", origin)
	}
}

// storeOfEight has calculations that make a shard each with smallShards.
func storeOfEight(t *testing.T) string {
	store := t.TempDir()
	storetest.Shard{Calcs: storetest.Calcs("c", 8, 150)}.Write(t, store+"/p2/d/s.zarr")
	return store
}

const smallShards = "--shard-size=60kB"

func TestAKilledPackMountsAndResumes(t *testing.T) {
	store := storeOfEight(t)
	whole, want := pack(t, smallShards, store), snapshotOf(t, exportP2(t, store))
	for tries, unfinished := 0, 0; unfinished < 4; tries++ {
		if tries == 50 {
			t.Fatal("pack always finished before it was killed")
		}
		to := t.TempDir()
		for before := 0; before < 8; before = len(shardsOf(t, to)) {
			cmd := command(t, executable, "pack", smallShards, "--to", to, store)
			noError(t, cmd.Start())
			for deadline := time.Now().Add(patience); len(shardsOf(t, to)) == before && time.Now().Before(deadline); {
				time.Sleep(100 * time.Microsecond)
			}
			_, _ = cmd.Process.Kill(), cmd.Wait() // it may have finished
			if len(shardsOf(t, to)) < 8 {
				unfinished++
				shardfs(t, "ls", to, "p2/d").failed(t, 1, "shard_000")
			}
			got, failures := takeSnapshot(mount(t, "--lenient", to))
			maps.DeleteFunc(got, func(path string, _ [32]byte) bool { return strings.HasPrefix(path, "tables/") })
			if len(failures) > 0 || len(got) != len(want)/8*len(shardsOf(t, to)) {
				t.Fatalf("%d shards have %d files, and these errors: %v", len(shardsOf(t, to)), len(got), failures)
			}
			for path := range got {
				if got[path] != want[path] {
					t.Errorf("%s differs", path)
				}
			}
		}
		shardfs(t, "pack", smallShards, "--to", to, store).succeeded(t)
		snapshotOf(t, to).mustEqual(t, snapshotOf(t, whole))
	}
}

func TestIDsThatLookLikeLitterSurviveAnExportAndAPack(t *testing.T) {
	t.Parallel()
	store, calcs := t.TempDir(), storetest.Calcs("c", 3, 3)
	calcs[0].ID, calcs[1].ID = "._first", ".DS_Store"
	storetest.Shard{Calcs: calcs}.Write(t, store+"/p2/d/s.zarr")
	for _, format := range []string{"files", "npz"} {
		packed := pack(t, exportP2(t, "--format", format, store))
		snapshotOf(t, exportP2(t, "--only", "*", packed)).mustEqual(t, snapshotOf(t, exportP2(t, "--only", "*", store)))
	}
}

func TestPackGetsByWithFewDescriptors(t *testing.T) {
	t.Parallel()
	store, to := storeOfEight(t), t.TempDir()
	finish(t, command(t, "sh", "-c", `ulimit -n 32 && exec "$0" "$@"`, executable, "pack", smallShards, "--to", to, store)).succeeded(t)
	snapshotOf(t, to).mustEqual(t, snapshotOf(t, pack(t, smallShards, store)))
}

func TestPartsWriteOneStore(t *testing.T) {
	store, to := storeOfEight(t), filepath.Join(t.TempDir(), "new")
	other := command(t, executable, "pack", smallShards, "--part", "0/3", "--to", to, store)
	noError(t, other.Start())
	shardfs(t, "pack", smallShards, "--part", "1/3", "--to", to, store).succeeded(t)
	noError(t, other.Wait())
	if r := shardfs(t, "verify", to); r.status != 1 || len(shardsOf(t, to)) != 6 || !strings.Contains(r.stdout, "shard_0002_00.zarr") || !strings.Contains(r.stdout, "2 left out") {
		t.Errorf("with the shards %q, verify exits with %d: %s", shardsOf(t, to), r.status, r.stdout)
	}
	moved := filepath.Join(t.TempDir(), "moved")
	finish(t, command(t, "cp", "-a", store, moved)).succeeded(t)
	if out := shardfs(t, "pack", smallShards, "--to", to, moved).succeeded(t); !strings.Contains(out, "6 were there already") {
		t.Errorf("got %s", out)
	}
	snapshotOf(t, to).mustEqual(t, snapshotOf(t, pack(t, smallShards, store)))
}

func TestADryRunCountsTheInodesOfAPack(t *testing.T) {
	store, to := t.TempDir(), filepath.Join(t.TempDir(), "new")
	calcs := storetest.Calcs("c", 300, 4)
	calcs[0].UHF = true
	for i := range 3 {
		storetest.Shard{Calcs: calcs[100*i:][:100]}.Write(t, fmt.Sprintf("%s/p2/d/s%d.zarr", store, i))
	}
	out := shardfs(t, "pack", "--dry-run", "--to", to, store).succeeded(t)
	if _, err := os.Stat(to); err == nil {
		t.Error("a dry run has made DEST")
	}
	inodes := 2 // cmo_b is empty, and so lacks c/0
	noError(t, filepath.WalkDir(pack(t, store), func(_ string, _ fs.DirEntry, err error) error { inodes++; return err }))
	if !strings.Contains(out, "300 calculations into 1 shard") || !strings.Contains(out, fmt.Sprintf(" %d inodes", inodes)) {
		t.Errorf("want %d inodes in: %s", inodes, out)
	}
}

func TestAPackMayHaveTheNameOfATier(t *testing.T) {
	t.Parallel()
	to := t.TempDir() + "/p2"
	for _, tier := range []string{"p2", "p2", "p1"} {
		shardfs(t, "pack", "--tier", tier, "--to", to, sample("store")).succeeded(t)
	}
	if got, want := shardfs(t, "select", to).succeeded(t), shardfs(t, "select", sample("store")).succeeded(t); got != want {
		t.Errorf("the pack has\n%swant\n%s", got, want)
	}
	shardfs(t, "pack", "--to", to+"/p2/new", sample("store")).failed(t, 1, "would change the store")
	shardfs(t, "export", "--tier", "p2", "--to", filepath.Dir(to), sample("store")).failed(t, 1, "would change the store")
	shardfs(t, "pack", "--tier", "p1", "--to", filepath.Dir(to)+"/p1", sample("store")).succeeded(t)
}

func TestCopiesMayBeFiledUnderTheNamesOfTiers(t *testing.T) {
	t.Parallel()
	top := t.TempDir()
	for range 2 {
		shardfs(t, "export", "--tier", "p1", "--to", top+"/p1/files", sample("store")).succeeded(t)
		shardfs(t, "pack", "--tier", "p2", "--to", top+"/p2/train", sample("store")).succeeded(t)
	}
	shardfs(t, "pack", "--tier", "p1", "--to", top+"/p1/train", sample("store")).succeeded(t)
}

func TestNothingIsWrittenIntoATierOfAnotherCopy(t *testing.T) {
	t.Parallel()
	packed, exported := pack(t, sample("store")), exportP2(t, sample("store"))
	for _, command := range []string{"pack", "export"} {
		for _, to := range []string{packed + "/p1", exported + "/p1", exported + "/p2/extra"} {
			shardfs(t, command, "--to", to, sample("published/qh9.db")).failed(t, 1, "would change the store")
		}
	}
}

func TestPackRefusesWhatWouldDoHarm(t *testing.T) {
	store, other := copySample(t, "store"), copySample(t, "store")
	packed, exported := pack(t, store), exportP2(t, store)
	before := []snapshot{snapshotOf(t, store), snapshotOf(t, other), snapshotOf(t, packed)}
	refused := func(to, words string, args ...string) {
		t.Helper()
		shardfs(t, append([]string{"pack", "--to", to}, args...)...).failed(t, 1, words)
	}
	refused(store+"/subset", "inside the source", store)
	refused(exported+"/subset", "inside the source", exported)
	refused(packed, "never written to", packed+"/p2/radicals")
	refused(other, "different store", store)
	refused(filepath.Join(other, damagedShard), "would change the store", store)
	refused(copySample(t, "acts"), "already holds", store)
	refused(other+"/p2/new", "would change the store", store)
	refused(packed, "different store", "--dataset", "radicals", store)
	refused(packed, "different store", "--dataset", "radicals", "--tier", "p1", store)
	refused(t.TempDir(), "no calculation", "--where", "false", store)
	refused(t.TempDir(), "overlap", exported, store)
	refused(t.TempDir(), "not calculations", store, sample("acts"))
	noError(t, os.Chtimes(filepath.Join(store, damagedShard, "fock_b/zarr.json"), time.Time{}, time.Now().Add(time.Hour)))
	refused(packed, "have changed", store)
	shardfs(t, "pack", "--only", "fock_a.npy", "--to", t.TempDir(), store).failed(t, 2, "only")
	for i, dir := range []string{store, other, packed} {
		snapshotOf(t, dir).mustEqual(t, before[i])
	}
}

func TestPackGoesOnPastDamage(t *testing.T) {
	store, to := copySample(t, "store"), t.TempDir()
	path := filepath.Join(store, damagedShard, "fock_a/c/0")
	sound := contentOf(t, path)
	noError(t, os.WriteFile(path, sound[:100], 0o644))
	shardfs(t, "pack", "--to", to, store).failed(t, 1, "Li_0_2", "fock_a/c/0")
	if entries, _ := os.ReadDir(to); len(entries) != 1 || len(shardsOf(t, to)) != 1 || shardfs(t, "verify", to).status != 1 {
		t.Errorf("DEST has %v, with the shards %q", entries, shardsOf(t, to))
	}
	noError(t, os.WriteFile(path, sound, 0o644))
	shardfs(t, "pack", "--to", to, store).succeeded(t)
	shardfs(t, "verify", to).succeeded(t)
}

func TestAFullDiskStopsThePack(t *testing.T) {
	store, to := storeOfEight(t), t.TempDir()
	if err := unix.Mount("tmpfs", to, "tmpfs", 0, "size=1m"); err != nil {
		t.Skipf("cannot make a small disk: %v", err)
	}
	t.Cleanup(func() { noError(t, unix.Unmount(to, 0)) })
	shardfs(t, "pack", smallShards, "--to", to, store).failed(t, 1, "full", to)
	if out := shardfs(t, "verify", to).stdout; len(shardsOf(t, to)) == 0 || !strings.Contains(out, fmt.Sprintf(" 0 damaged, %d left out", 8-len(shardsOf(t, to)))) {
		t.Errorf("with the shards %q, verify says: %s", shardsOf(t, to), out)
	}
	noError(t, unix.Mount("", to, "", unix.MS_REMOUNT, "size=16m"))
	shardfs(t, "pack", smallShards, "--to", to, store).succeeded(t)
	snapshotOf(t, to).mustEqual(t, snapshotOf(t, pack(t, smallShards, store)))
}
