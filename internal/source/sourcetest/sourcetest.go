// Package sourcetest helps to test storage and what is built on it. It has the
// suite that every backend must pass, and a backend that injects faults.
package sourcetest

import (
	"context"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/local"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
)

// A T is the part of [testing.TB] that property tests have too.
type T interface {
	Helper()
	Fatal(args ...any)
	Cleanup(func())
}

// Open returns a local file or folder as a source with a cache of its own.
func Open(t T, path string, cacheSize int64) source.Path {
	root, _ := OpenFaulty(t, path, cacheSize)
	return root
}

// OpenFaulty is like Open, and also returns the backend, for injecting faults.
func OpenFaulty(t T, path string, cacheSize int64) (source.Path, *Faulty) {
	t.Helper()
	path, err := filepath.Abs(path)
	if err != nil {
		t.Fatal(err)
	}
	backend, c := &Faulty{Backend: local.New(path, 64)}, cache.New(cacheSize)
	t.Cleanup(backend.CloseIdle)
	t.Cleanup(c.Close)
	return source.New(context.Background(), backend, c).Root(), backend
}

// Survey starts a survey at root, and reads that if it is a folder.
func Survey(t T, root source.Path) *survey.Folder {
	t.Helper()
	top := survey.Start(root)
	info, err := top.Info()
	if err == nil && info.IsDir {
		err = top.Read()
	}
	if err != nil {
		t.Fatal(err)
	}
	return top
}

// A Log is an [omission.Log] that keeps what it writes.
type Log struct {
	*omission.Log
	mu   sync.Mutex
	text strings.Builder
}

// NewLog returns an empty Log.
func NewLog() *Log {
	l := &Log{}
	l.Log = omission.NewLog(slog.New(slog.NewTextHandler(l, nil)))
	return l
}

func (l *Log) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
