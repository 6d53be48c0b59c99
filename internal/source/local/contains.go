package local

import (
	"os"
	"path/filepath"
)

// Contains reports whether path, which need not exist, is outer or lies inside
// it. It compares files rather than names, so links and bind mounts do not fool it.
func Contains(outer, path string) bool {
	want, err := os.Stat(outer)
	if err != nil {
		return false
	}
	path, err = filepath.Abs(path)
	for err == nil {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		if info, err := os.Stat(path); err == nil && os.SameFile(info, want) {
			return true
		}
		if path == filepath.Dir(path) {
			break
		}
		path = filepath.Dir(path)
	}
	return false
}
