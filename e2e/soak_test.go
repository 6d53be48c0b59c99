package e2e

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var soakFor = flag.Duration("soak", 0, "run TestSoak for this long, as in: go test ./e2e -run Soak -soak 10m -timeout 0 -v")

// A soak is a mount of a store that stays, and of a shard that is rewritten
// with one of two versions before every other refresh.
type soak struct {
	point    string
	paths    []string
	want     map[string][]byte
	versions [2]*bigShard

	reads, refused, interrupts atomic.Int64
}

func TestSoak(t *testing.T) {
	if *soakFor == 0 {
		t.Skip("runs with -soak DURATION")
	}
	s := &soak{want: make(map[string][]byte), versions: [2]*bigShard{newBigShard(0), newBigShard(1)}}
	cache, exported := s.versions[0].write(t, t.TempDir()), t.TempDir()
	shardfs(t, "export", "--to", exported, sample("store")).succeeded(t)
	for _, tier := range []string{"p1", "p2"} {
		noError(t, fs.WalkDir(os.DirFS(exported), tier, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				s.paths, s.want[path] = append(s.paths, path), contentOf(t, filepath.Join(exported, path))
			}
			return err
		}))
	}
	s.point = mount(t, "--metrics", "127.0.0.1:0", "--cache-size", "32MiB", sample("store"), cache)

	ctx, stop := context.WithTimeout(t.Context(), *soakFor)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	kinds := []func(*rand.Rand) error{s.readSmall, s.list, s.readBig, s.readRanges, s.readMapped, s.interrupt, s.readSmall, s.readBig}
	for i := range 32 {
		readers.Go(func() {
			for random := rand.New(rand.NewPCG(uint64(i), 0)); ctx.Err() == nil; s.reads.Add(1) {
				if err := kinds[i%len(kinds)](random); err != nil {
					t.Error(err)
					stop()
				}
			}
		})
	}
	var samples []map[string]float64
	for round := 0; ctx.Err() == nil; round++ {
		if round%2 == 0 {
			s.versions[round/2%2].write(t, cache)
		}
		shardfs(t, "refresh", s.point).succeeded(t)
		time.Sleep(time.Second)
		samples = append(samples, scrape(t, s.point))
	}
	readers.Wait()
	eventually(t, "every file is closed", func() bool { return statusOf(t, s.point).OpenFiles == 0 })
	t.Logf("%d operations (%d refused during a rewrite, %d killed), %d refreshes, %.1f GB served",
		s.reads.Load(), s.refused.Load(), s.interrupts.Load(), len(samples), samples[len(samples)-1]["shardfs_served_bytes_total"]/1e9)
	checkFlat(t, samples)
}

// checkFlat compares the last quarter with the second, after the warm-up.
func checkFlat(t *testing.T, samples []map[string]float64) {
	median := func(name string, quarter int) float64 {
		var values []float64
		for _, sample := range samples[quarter*len(samples)/4 : (quarter+1)*len(samples)/4] {
			values = append(values, sample[name])
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	if len(samples) < 8 {
		t.Fatal("the soak was too short to show a trend")
	}
	for name, noise := range map[string]float64{"process_resident_memory_bytes": 16 << 20, "go_goroutines": 16, "process_open_fds": 16} {
		early, late := median(name, 1), median(name, 3)
		t.Logf("%s: %.0f, then %.0f", name, early, late)
		if early == 0 || late > 1.1*early+noise {
			t.Errorf("%s is not flat", name)
		}
	}
}

func (s *soak) readSmall(random *rand.Rand) error {
	path := s.paths[random.IntN(len(s.paths))]
	data, err := os.ReadFile(filepath.Join(s.point, path))
	if err == nil && !bytes.Equal(data, s.want[path]) {
		return fmt.Errorf("%s has wrong bytes", path)
	}
	return err
}

func (s *soak) list(*rand.Rand) error {
	files := 0
	err := filepath.WalkDir(filepath.Join(s.point, "p2"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files++
		}
		return err
	})
	if want := len(s.paths) - slices.IndexFunc(s.paths, func(path string) bool { return path > "p2" }); err == nil && files != want {
		return fmt.Errorf("listed %d files of %d", files, want)
	}
	return err
}

var errFault = errors.New("SIGBUS")

// withBig opens the rewritten file, and has check compare it with the version
// that its size names. Reading may be refused, but must never be wrong.
func (s *soak) withBig(check func(file *os.File, want []byte) (same bool, err error)) error {
	file, err := os.Open(filepath.Join(s.point, bigLayer))
	if err != nil {
		return s.tolerate(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(s.versions[:], func(v *bigShard) bool { return int64(npyHeader+len(v.layer)) == info.Size() })
	if i < 0 {
		return fmt.Errorf("no version has %d bytes", info.Size())
	}
	if same, err := check(file, s.versions[i].layer); err != nil {
		return s.tolerate(err)
	} else if !same {
		return errors.New("the rewritten file has wrong bytes")
	}
	return nil
}

func (s *soak) tolerate(err error) error {
	if !errors.Is(err, syscall.ESTALE) && !errors.Is(err, errFault) {
		return err
	}
	s.refused.Add(1)
	return nil
}

func (s *soak) readBig(random *rand.Rand) error {
	return s.withBig(func(file *os.File, want []byte) (bool, error) {
		var got bytes.Buffer
		_, err := io.CopyBuffer(struct{ io.Writer }{&got}, io.NewSectionReader(file, npyHeader, 1<<30), make([]byte, 1<<(15+random.IntN(7))))
		return bytes.Equal(got.Bytes(), want), err
	})
}

func (s *soak) readRanges(random *rand.Rand) error {
	return s.withBig(func(file *os.File, want []byte) (bool, error) {
		off := random.IntN(len(want))
		got := make([]byte, random.IntN(len(want)-off))
		_, err := file.ReadAt(got, int64(npyHeader+off))
		return bytes.Equal(got, want[off:][:len(got)]), err
	})
}

func (s *soak) readMapped(random *rand.Rand) error {
	return s.withBig(func(file *os.File, want []byte) (same bool, err error) {
		mapped, err := unix.Mmap(int(file.Fd()), 0, npyHeader+len(want), unix.PROT_READ, unix.MAP_SHARED)
		if err != nil {
			return false, err
		}
		debug.SetPanicOnFault(true)
		defer func() {
			err = unix.Munmap(mapped)
			if recover() != nil {
				err = errFault
			}
		}()
		off := random.IntN(len(want) - 300_000)
		return bytes.Equal(mapped[npyHeader+off:][:300_000], want[off:][:300_000]), nil
	})
}

// interrupt kills a reader in mid-flight.
func (s *soak) interrupt(random *rand.Rand) error {
	reader := exec.Command("cat", slices.Repeat([]string{filepath.Join(s.point, bigLayer)}, 100)...)
	if err := reader.Start(); err != nil {
		return err
	}
	time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
	_ = reader.Process.Signal([]os.Signal{syscall.SIGINT, syscall.SIGKILL}[random.IntN(2)])
	_ = reader.Wait()
	if !reader.ProcessState.Exited() {
		s.interrupts.Add(1)
	}
	return nil
}
