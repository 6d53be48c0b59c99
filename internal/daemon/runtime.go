package daemon

import (
	"errors"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

// ballast makes the heap look larger to the garbage collector, which would
// otherwise run very often while the heap is small. It is never written, so it
// takes no physical memory.
var ballast []byte

// tuneRuntime is the one place where a serving process adjusts Go's runtime.
func tuneRuntime() {
	ballast = make([]byte, 32<<20)
	runtime.KeepAlive(ballast)
	// Most of the heap is indexes without pointers, which the collector need not
	// scan. Collecting more often therefore costs little, and saves memory.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	// A goroutine that blocks in read(2) on /dev/fuse holds one of GOMAXPROCS
	// until the runtime takes it back. Add one for each such goroutine, so that
	// decoding does not have to wait for that.
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + parallel.Cores + 2)
}

// startProfiles is for developers. With SHARDFS_PROFILE=/tmp/p, the server
// leaves its profiles in /tmp/p.cpu and /tmp/p.heap when it ends.
func startProfiles(log *slog.Logger) (stop func()) {
	prefix := os.Getenv("SHARDFS_PROFILE")
	if prefix == "" {
		return func() {}
	}
	cpu, cpuErr := os.Create(prefix + ".cpu")
	heap, heapErr := os.Create(prefix + ".heap")
	if err := errors.Join(cpuErr, heapErr, pprof.StartCPUProfile(cpu)); err != nil {
		log.Warn("cannot profile", "cause", err)
	}
	return func() {
		pprof.StopCPUProfile()
		runtime.GC() // the heap profile is as of the last collection
		if err := errors.Join(pprof.WriteHeapProfile(heap), heap.Close(), cpu.Close()); err != nil {
			log.Warn("cannot write the profiles", "cause", err)
		}
	}
}
