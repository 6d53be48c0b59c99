package e2e

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
)

var copySeeds = flag.Int("copy-seeds", 4, "how many sequences TestCopiesFollowAnySequenceOfChanges tries")

// TestCopiesFollowAnySequenceOfChanges keeps three copies of a store, by export, pack
// and rsync's comparison, while the store, the flags and the copies change at random.
func TestCopiesFollowAnySequenceOfChanges(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*copySeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := newCopyModel(t, seed)
			changes := []func(){m.changeFlags, m.changeFlags, m.rewriteShard, m.repairChunk, m.editFile, m.addFile, m.removeFile, m.killExport, m.killPack}
			copies := []func(){m.export, m.export, m.exportParts, m.pack, m.rsync}
			for range 12 {
				for range m.random.IntN(3) {
					oneOf(m.random, changes...)()
				}
				oneOf(m.random, copies...)()
			}
		})
	}
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

type copyModel struct {
	t      *testing.T
	random *rand.Rand

	store  string
	shards map[string][]storetest.Calc
	clock  time.Time // of the last change to the store

	selection, shape, format []string // flags
	exported, packed, synced string
	// usersFiles are those in the export that the user has written, by path.
	usersFiles map[string][]byte
	// isSyncedStale says that a source file has changed without its time, which rsync cannot see.
	isSyncedStale bool
}

func newCopyModel(t *testing.T, seed uint64) *copyModel {
	m := &copyModel{
		t: t, random: rand.New(rand.NewPCG(seed, 20)), store: t.TempDir(), clock: time.Unix(1_600_000_000, 0),
		shards: make(map[string][]storetest.Calc), usersFiles: make(map[string][]byte),
		exported: t.TempDir(), packed: t.TempDir(), synced: t.TempDir(),
	}
	m.writeShard("a")
	m.writeShard("b")
	m.export()
	return m
}

func (m *copyModel) shardPath(name string) string { return m.store + "/p2/d/" + name + ".zarr" }

func (m *copyModel) touch(path string) {
	m.clock = m.clock.Add(time.Second)
	noError(m.t, filepath.WalkDir(path, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chtimes(path, m.clock, m.clock))
	}))
}

func (m *copyModel) writeShard(name string) {
	calcs := storetest.Calcs(name, 2+m.random.IntN(2), 3)
	for i := range calcs {
		c := &calcs[i]
		c.Seed, c.UHF, c.Orbitals, c.Charge = m.random.Uint64N(100), m.random.IntN(2) == 0, m.random.IntN(3), int64(i%2)
	}
	m.shards[name] = calcs
	storetest.Shard{Calcs: calcs}.Write(m.t, m.shardPath(name))
	m.touch(m.shardPath(name))
}

func (m *copyModel) rewriteShard() {
	name := oneOf(m.random, "a", "b", "c")
	m.t.Log("write the shard", name)
	m.writeShard(name)
}

// repairChunk gives one chunk file other values, in place.
func (m *copyModel) repairChunk() {
	name, keepsTime, other := oneOf(m.random, "a", "b"), m.random.IntN(3) == 0, m.t.TempDir()
	m.t.Log("repair a chunk of", name, "and keep its time:", keepsTime)
	calcs := slices.Clone(m.shards[name])
	for i := range calcs {
		calcs[i].Seed = m.random.Uint64N(100)
	}
	storetest.Shard{Calcs: calcs}.Write(m.t, other)
	chunk := m.shardPath(name) + "/fock_a/c/0"
	before, err := os.Stat(chunk)
	noError(m.t, errors.Join(err, os.WriteFile(chunk, contentOf(m.t, other+"/fock_a/c/0"), 0o644)))
	m.touch(chunk)
	if keepsTime {
		noError(m.t, os.Chtimes(chunk, before.ModTime(), before.ModTime()))
		m.isSyncedStale = true
	}
}

func (m *copyModel) changeFlags() {
	pick := func(choices ...string) []string { return strings.Fields(oneOf(m.random, choices...)) }
	switch m.random.IntN(3) {
	case 0:
		m.selection = pick("", "--where charge==0", "--where charge==1", "--sample 3 --seed 1", "--sample 3 --seed 2")
	case 1:
		m.shape = slices.Concat(pick("", "--only fock_?.npy", "--only coords.npy,eps_?.npy"), pick("", "--batch-size 2", "--batch-size 3 --epochs 1"))
	case 2:
		m.format = slices.Concat(pick("", "", "--format npz"), pick("", "--checksums"))
	}
	m.t.Log("use the flags", m.exportFlags())
}

func (m *copyModel) exportFlags() []string {
	return slices.Concat(m.selection, m.shape, m.format, []string{m.store})
}

func (m *copyModel) anyExportedFile() string {
	return oneOf(m.random, slices.Sorted(maps.Keys(snapshotOf(m.t, m.exported)))...)
}

func (m *copyModel) writeAsUser(path string, content []byte) {
	m.t.Log("write", path, "as the user")
	noError(m.t, os.WriteFile(filepath.Join(m.exported, path), content, 0o644))
	m.usersFiles[path] = content
}

func (m *copyModel) editFile() {
	if path := m.anyExportedFile(); m.usersFiles[path] == nil && !strings.HasSuffix(path, ".part") {
		m.writeAsUser(path, flipping(-1)(contentOf(m.t, filepath.Join(m.exported, path))))
	}
}

func (m *copyModel) addFile() {
	m.writeAsUser(filepath.Join(filepath.Dir(m.anyExportedFile()), oneOf(m.random, "notes.txt", "fock_b.npy")), []byte("mine"))
}

func (m *copyModel) removeFile() {
	path := m.anyExportedFile()
	m.t.Log("remove", path)
	noError(m.t, os.Remove(filepath.Join(m.exported, path)))
	delete(m.usersFiles, path)
}

// kill stops a command soon after it has first changed something in or below dir.
func (m *copyModel) kill(dir string, args ...string) {
	m.t.Log("kill", args)
	size := func() (total int64) {
		_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error { // files come and go
			if err == nil {
				total += info.Size()
			}
			return nil
		})
		return total
	}
	cmd, before, ended := command(m.t, executable, args...), size(), make(chan bool, 1)
	noError(m.t, cmd.Start())
	go func() { ended <- cmd.Wait() == nil }()
	for len(ended) == 0 && size() == before {
		time.Sleep(time.Millisecond)
	}
	time.Sleep(time.Duration(m.random.IntN(5000)) * time.Microsecond)
	_ = cmd.Process.Kill() // it may have finished
	<-ended
	m.checkUsersFiles()
}

func (m *copyModel) killExport() {
	m.kill(m.exported+"/.shardfs-export", append([]string{"export", "--to", m.exported}, m.exportFlags()...)...)
}

func (m *copyModel) killPack() { m.kill(m.packed, m.packInto(m.packed)...) }

func (m *copyModel) checkUsersFiles() {
	m.t.Helper()
	for path, want := range m.usersFiles {
		if !bytes.Equal(contentOf(m.t, filepath.Join(m.exported, path)), want) {
			m.t.Fatalf("the user's %s has changed", path)
		}
	}
}

func (m *copyModel) export()      { m.exportIn(1) }
func (m *copyModel) exportParts() { m.exportIn(2 + m.random.IntN(2)) }

func (m *copyModel) exportIn(parts int) {
	m.t.Log("export in", parts, "parts with", m.exportFlags())
	for _, part := range m.random.Perm(parts) {
		args := append([]string{"export", "--to", m.exported, "--part", fmt.Sprint(part, "/", parts)}, m.exportFlags()...)
		for r := shardfs(m.t, args...); r.status != 0; r = shardfs(m.t, args...) {
			m.checkUsersFiles()
			m.clearTheWay(r.stderr)
		}
		m.checkUsersFiles()
	}
	m.checkExport()
}

// clearTheWay removes the leftovers and the files of the user that an export has failed for. It may fail for nothing else.
func (m *copyModel) clearTheWay(message string) {
	if leftovers := leftoversIn(message); leftovers != nil {
		for _, at := range leftovers {
			m.t.Log("remove the leftover", at)
			noError(m.t, os.RemoveAll(at))
			maps.DeleteFunc(m.usersFiles, func(path string, _ []byte) bool {
				return strings.HasPrefix(filepath.Join(m.exported, path)+"/", at+"/")
			})
		}
		return
	}
	before := len(m.usersFiles)
	for path := range m.usersFiles {
		at := filepath.Join(m.exported, path)
		if strings.Contains(message, at) || strings.Contains(message, filepath.Dir(at)+" is in the way") {
			m.t.Log("remove", path, "from the way")
			noError(m.t, os.Remove(at))
			delete(m.usersFiles, path)
		}
	}
	if len(m.usersFiles) == before {
		m.t.Fatal(message)
	}
}

// checkExport wants all of a fresh export. Since exports add up there may be more,
// but none of it may be outdated in a calculation, a table or an epoch that was written.
func (m *copyModel) checkExport() {
	freshDir, wholeDir := m.t.TempDir(), m.t.TempDir()
	export(m.t, freshDir, m.exportFlags()...)
	batches := m.shape[len(m.shape):]
	if i := slices.Index(m.shape, "--batch-size"); i >= 0 {
		batches = m.shape[i:]
	}
	export(m.t, wholeDir, slices.Concat(m.selection, batches, []string{"--only", "*", m.store})...)
	got, fresh, whole := snapshotOf(m.t, m.exported), snapshotOf(m.t, freshDir), snapshotOf(m.t, wholeDir)
	written := make(map[string]bool)
	for path, want := range fresh {
		written[setOf(path)] = true
		if got[path] != want && !strings.HasPrefix(path, "SHA256SUMS") {
			m.t.Fatalf("%s is not that of a fresh export", path)
		}
	}
	for path, digest := range got {
		_, isFresh := fresh[path]
		if !isFresh && m.usersFiles[path] == nil && setOf(path) != "" && written[setOf(path)] && digest != whole[path] {
			m.t.Fatalf("%s is left from another version", path)
		}
	}
}

// setOf returns the calculation, the tables or the epoch that a file belongs to, if any.
func setOf(path string) string {
	names := strings.Split(path, "/")
	if len(names) < 4 {
		return ""
	}
	return filepath.Join(names[:3]...)
}

func (m *copyModel) packInto(to string) []string {
	return slices.Concat([]string{"pack", "--shard-size", "1KiB", "--to", to}, m.selection, []string{m.store})
}

func (m *copyModel) pack() {
	m.t.Log("pack with", m.selection)
	if r := shardfs(m.t, m.packInto(m.packed)...); r.status != 0 {
		r.failed(m.t, 1, "holds a different store")
		m.packed = m.t.TempDir()
		shardfs(m.t, m.packInto(m.packed)...).succeeded(m.t)
	}
	fresh := m.t.TempDir()
	shardfs(m.t, m.packInto(fresh)...).succeeded(m.t)
	snapshotOf(m.t, m.packed+"/p2").mustEqual(m.t, snapshotOf(m.t, fresh+"/p2"))
}

// rsync copies from a new mount, and then from another, which must have nothing to send.
func (m *copyModel) rsync() {
	m.t.Log("rsync with", m.selection, m.shape)
	if m.isSyncedStale {
		m.synced, m.isSyncedStale = m.t.TempDir(), false
	}
	for attempt := range 2 {
		point := mount(m.t, slices.Concat(m.selection, m.shape, []string{m.store})...)
		if sent := copyLikeRsync(m.t, point, m.synced); attempt > 0 && sent != nil {
			m.t.Fatalf("%q were sent again", sent)
		}
		shardfs(m.t, "unmount", point).succeeded(m.t)
	}
}

// copyLikeRsync sends the files that differ in size or in whole seconds, and
// returns their paths. It fails the test if any other has changed.
func copyLikeRsync(t *testing.T, from, to string) (sent []string) {
	t.Helper()
	version := func(info fs.FileInfo) string {
		return strconv.FormatInt(info.Size(), 10) + info.ModTime().Format(time.DateTime)
	}
	for path, digest := range snapshotOf(t, from) {
		source, target := filepath.Join(from, path), filepath.Join(to, path)
		info, err := os.Stat(source)
		noError(t, err)
		if old, err := os.Stat(target); err == nil && version(old) == version(info) {
			if sha256.Sum256(contentOf(t, target)) != digest {
				t.Fatalf("%s has changed, but has the same size and time", path)
			}
			continue
		}
		noError(t, errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, contentOf(t, source), 0o644), os.Chtimes(target, time.Time{}, info.ModTime())))
		sent = append(sent, path)
	}
	return sent
}
