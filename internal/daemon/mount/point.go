package mount

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Prepare checks that path can be a mountpoint for the given sources, clears a
// dead mount from it, and returns its canonical form.
func Prepare(path string, sources []string) (string, error) {
	point, err := canonical(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the mountpoint %s does not exist; make it with mkdir", path)
	}
	if err != nil {
		return "", err
	}
	if err := ClearDead(point); err != nil {
		return "", err
	}
	// Test for a directory without a stat, which would fail if a shared server were just
	// exiting there.
	if _, err := resolve(point + "/"); errors.Is(err, unix.ENOTDIR) {
		return "", fmt.Errorf("the mountpoint %s is not a directory", path)
	}
	for _, source := range sources {
		// A source that cannot be resolved is reported when it is opened.
		if resolved, err := canonical(source); err == nil && (Within(point, resolved) || Within(resolved, point)) {
			return "", fmt.Errorf("the mountpoint %s overlaps the source %s; choose a directory outside it", path, source)
		}
	}
	return point, nil
}

// Within reports whether path is dir or lies below it. Both are canonical.
func Within(path, dir string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

// ClearDead unmounts any shardfs at point whose server is gone.
func ClearDead(point string) error {
	if _, dead, err := deadAt(point); !dead {
		return err
	}
	unlock, err := Lock(point)
	if err != nil {
		return err
	}
	defer unlock()
	for { // mounts may be stacked
		m, dead, err := deadAt(point)
		if !dead {
			return err
		}
		if err := m.Detach(); err != nil {
			return fmt.Errorf("clearing a dead mount: %w", err)
		}
	}
}

func deadAt(point string) (m Mount, dead bool, err error) {
	m, err = At(point)
	if errors.Is(err, ErrNotMounted) || errors.Is(err, fs.ErrNotExist) {
		return m, false, nil
	}
	return m, err == nil && m.Dead(), err
}

// Inherited returns N if path is /dev/fd/N, and otherwise 0. A container runtime
// passes such a path to hand over a FUSE descriptor that it has mounted itself.
func Inherited(path string) (fd int, err error) {
	number, ok := strings.CutPrefix(path, "/dev/fd/")
	fd, err = strconv.Atoi(number)
	if !ok || err != nil {
		return 0, nil //nolint:nilerr // an ordinary path
	}
	const fuseMajor, fuseMinor = 10, 229
	var st unix.Stat_t
	if fd <= 0 || unix.Fstat(fd, &st) != nil || st.Rdev != unix.Mkdev(fuseMajor, fuseMinor) {
		return 0, fmt.Errorf("%s is not an open descriptor of %s", path, device)
	}
	return fd, nil
}
