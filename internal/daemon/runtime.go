package daemon

import (
	"errors"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
)

// tuneRuntime is the one place where a serving process adjusts Go's runtime.
func tuneRuntime() {
	// go-fuse pools a buffer for each size of read, up to 1 MiB, and only a
	// collection empties the pools. At the default of 100 they put the next
	// collection off by as much as they hold, and grow to hundreds of MiB.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	// Goroutines that wait in read(2) on /dev/fuse keep their processor until
	// the runtime notices, and decoding must not queue behind them. go-fuse has
	// sized its pool of them by now, from the number of cores.
	const maxWaitingReaders = 17
	cores := runtime.GOMAXPROCS(0)
	runtime.GOMAXPROCS(cores + min(max(cores, 2)+1, maxWaitingReaders))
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
