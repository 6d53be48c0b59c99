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

// ballast is never touched, so it takes no memory. It spares a young daemon
// the frequent collections of a tiny heap.
var ballast []byte

// tuneRuntime is the one place where a serving process adjusts Go's runtime.
func tuneRuntime() {
	ballast = make([]byte, 32<<20)
	runtime.KeepAlive(ballast)
	// The heap is mostly indexes, which are cheap to collect around.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	// Goroutines that wait in read(2) on /dev/fuse keep their processor until
	// the runtime notices, and decoding must not queue behind them.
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
