// Package ospath tidies the paths that users give, without changing which file they name.
//
// Package filepath drops "link/.." as text, but the kernel goes to the parent of the
// link's target. A path that has been through this package is safe to use with filepath.
package ospath

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// ResolveParents resolves the symbolic links in path up to its last "..". The part after
// that is not resolved, and need not exist. A path without ".." is returned as it is.
func ResolveParents(path string) (string, error) {
	last := strings.LastIndex("/"+path+"/", "/../")
	if last < 0 {
		return path, nil
	}
	end := last + len("..")
	parent, err := filepath.EvalSymlinks(path[:end])
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return filepath.Join(parent, path[end:]), nil
}

// Abs is like [filepath.Abs], but names the file that the kernel would open.
func Abs(path string) (string, error) {
	if !filepath.IsAbs(path) {
		dir, err := os.Getwd() // the result may contain symbolic links too
		if err != nil {
			return "", err
		}
		path = dir + "/" + path
	}
	resolved, err := ResolveParents(path)
	if err != nil {
		return "", err
	}
	return filepath.Clean(resolved), nil
}
