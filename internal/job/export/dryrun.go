package export

import (
	"archive/tar"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shardfs/shardfs/internal/format/sumlist"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/tree"
)

// countCalculations adds the calculations of a plan to the totals of a dry run, using only
// the sizes of their files. It returns a plan of the remaining items, which have to be
// walked.
func (e *exporter) countCalculations(p *plan.Plan) (*plan.Plan, error) {
	// Such an archive holds a list or record with a line for each path, so everything has
	// to be walked.
	if e.Format == Tar && (e.sums != nil || e.part.Count > 1) {
		return p, nil
	}
	count := map[Format]func(*Totals, string, []tree.Measured, int){Files: e.countFolder, NPZ: e.countNPZ, Tar: countTar}[e.Format]
	return p.Measure(func(paths []string, below []tree.Measured) {
		var t Totals
		for i, at := range paths {
			count(&t, at, below, i)
		}
		e.files.Add(t.Files)
		e.folders.Add(t.Folders)
		e.bytes.Add(t.Bytes)
		e.bar.Add(int64(len(paths)))
	})
}

// countFolder, countNPZ and countTar add one calculation to t, each for its format. The
// calculation is at the path at, and its files have the sizes below[k].Sizes[i].

func (e *exporter) countFolder(t *Totals, at string, below []tree.Measured, i int) {
	t.Folders++
	line := logLineSize(at + "/") // formatting a line for each file would take most of the time
	for _, m := range below {
		switch size := m.Sizes[i]; {
		case size < 0:
		case m.IsDir:
			t.Folders++
		case e.sums == nil && isPlain(m.Path):
			t.Files, t.Bytes = t.Files+1, t.Bytes+size+line+int64(len(m.Path))
		default:
			t.Files, t.Bytes = t.Files+1, t.Bytes+size+e.linesSize(at+"/"+m.Path)
		}
	}
}

func (e *exporter) countNPZ(t *Totals, at string, below []tree.Measured, i int) {
	var members int64
	for _, m := range below {
		if !m.IsDir && m.Sizes[i] >= 0 {
			members += zipMemberSize(m.Path, m.Sizes[i])
		}
	}
	if members == 0 {
		return
	}
	t.Files, t.Bytes = t.Files+1, t.Bytes+members+zipEndSize+e.linesSize(at+".npz")
}

func countTar(t *Totals, at string, below []tree.Measured, i int) {
	t.Bytes += tarEntrySize(at, tree.Measured{IsDir: true}, 0)
	for _, m := range below {
		if m.Sizes[i] >= 0 {
			t.Bytes += tarEntrySize(at, m, m.Sizes[i])
		}
	}
}

// linesSize returns what a file adds to the record and to the list of checksums.
func (e *exporter) linesSize(at string) int64 {
	if e.sums == nil {
		return logLineSize(at)
	}
	return logLineSize(at) + int64(len(sumlist.Entry{Path: at}.Line()))
}

// tarEntrySize returns the bytes that an archive takes for an entry of a calculation.
func tarEntrySize(at string, m tree.Measured, size int64) int64 {
	// One block describes an entry whose name and size fit the fields of USTAR.
	const block, maxName, maxSize = 512, 100, 1<<33 - 1
	padded := (size + block - 1) / block * block
	if len(at)+len(m.Path)+2 <= maxName && size <= maxSize && isPlain(at) && isPlain(m.Path) {
		return block + padded
	}
	var written atomic.Int64
	header := tarHeader(strings.TrimSuffix(at+"/"+m.Path, "/"), m.IsDir, size, time.Unix(0, 0))
	_ = tar.NewWriter(countingWriter{io.Discard, &written}).WriteHeader(header) // PAX can hold any name of the tree
	return written.Load() + padded
}

// isPlain reports whether a path is ASCII that needs no escapes.
func isPlain(path string) bool {
	for _, c := range []byte(path) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}
