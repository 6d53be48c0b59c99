package tree

import (
	"fmt"
	"path"

	"github.com/shardfs/shardfs/views"
)

// maxWalked is twice the calculations that a dataset may have.
const maxWalked = 1 << 28

// ErrTooManyEntries is the error of [CheckWalkable].
var ErrTooManyEntries = fmt.Errorf("over the limit of %d for going through a whole folder; its files can still be read by name", maxWalked)

// CheckWalkable refuses a directory of n entries if visiting them all would not
// end in reasonable time. A few bytes of metadata can claim 2⁴⁰ batches.
func CheckWalkable(n int) error {
	if n > maxWalked {
		return fmt.Errorf("has %d entries, %w", n, ErrTooManyEntries)
	}
	return nil
}

// A WalkFunc is called with each node, or with a nil node and the error from loading or
// listing it. If it returns an error, the walk ends.
type WalkFunc func(path string, node views.Node, err error) error

// Walk visits node, which is at the given path, and then all below it in
// listing order.
func Walk(at string, node views.Node, visit WalkFunc) error {
	if err := visit(at, node, nil); err != nil {
		return err
	}
	dir, ok := node.(views.Dir)
	if !ok {
		return nil
	}
	entries, err := Entries(dir)
	if err != nil {
		return visit(at, nil, err)
	}
	for i, entry := range entries {
		child, err := dir.Child(i)
		if err != nil {
			err = visit(path.Join(at, entry.Name), nil, err)
		} else {
			err = Walk(path.Join(at, entry.Name), child, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
