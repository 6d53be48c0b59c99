package arrays

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// A node is a [group] or a [dataset] of a source, whatever its format. Its
// errors name the source file, and wrap [errors.ErrUnsupported] unless they are
// of damage.
type node interface {
	// origin names the node in messages.
	origin() string
	modTime() time.Time
	hasAttributes() bool
	// attributes returns the content of the node's .json file, and its time.
	attributes() ([]byte, time.Time, error)
}

type group interface {
	node
	// identity is comparable, and equal for all links to one group.
	identity() any
	// names returns the sorted names of what may be members.
	names() ([]string, error)
	// member reads as little as will tell whether name can be served. It
	// returns nil for what is neither a group nor an array.
	member(name string) (node, error)
}

type dataset interface {
	node
	describe() description
	// packedSize returns how many bytes the array takes in the source, or 0 if
	// the format does not tell.
	packedSize() (int64, error)
	// open returns the array and the newest time of the files behind it. The
	// array may also be a [prefetcher] and a [streamer].
	open() (npy.Array, time.Time, error)
}

// A description is what the metadata says about an array.
type description struct {
	shape []int64
	dtype npy.DType // zero for variable-length text
	// chunkShape is nil unless the array has chunks that need decoding.
	chunkShape []int64
}

// openRoot returns the top of the source at path, or [tree.ErrUnrecognised].
func openRoot(env *source.Env, path string) (node, error) {
	info, err := env.Files.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir {
		return openHDF5(env, path)
	}
	return openZarr(env, path, info.Identity)
}

// maxDepth is the limit on the nesting of groups.
const maxDepth = 64

// A member is a node in its group.
type member struct {
	name string
	node node
}

// members returns what can be served of the last group in a line of ancestors,
// and logs the rest.
func members(env *source.Env, line []group) ([]member, error) {
	parent := line[len(line)-1]
	names, err := parent.names()
	if err != nil {
		return nil, err
	}
	found, problems := make([]member, len(names)), make([]error, len(names))
	err = parallel.For(len(names), parallel.IO, func(i int) error {
		n, err := parent.member(names[i])
		if g, isGroup := n.(group); isGroup && err == nil {
			err = checkNesting(g, line)
		}
		switch {
		case err == nil:
			found[i] = member{names[i], n}
		case errors.Is(err, errors.ErrUnsupported):
			problems[i] = err
		default:
			found[i] = member{names[i], damaged{parent, err}}
		}
		return nil
	})
	for _, problem := range problems {
		logLeftOut(env, problem)
	}
	return slices.DeleteFunc(found, func(m member) bool { return m.node == nil }), err
}

func checkNesting(g group, line []group) error {
	if slices.ContainsFunc(line, func(ancestor group) bool { return ancestor.identity() == g.identity() }) {
		return fmt.Errorf("%s: links to a group that it is in: %w", g.origin(), errors.ErrUnsupported)
	}
	if len(line) >= maxDepth {
		return fmt.Errorf("%s: is nested past the limit of %d groups: %w", g.origin(), maxDepth, errors.ErrUnsupported)
	}
	return nil
}

func logLeftOut(env *source.Env, cause error) {
	switch {
	case errors.Is(cause, errors.ErrUnsupported):
		env.Log.Warn("left out an array or a group", "err", cause)
	case cause != nil:
		env.Log.Error("left out an array or a group", "err", cause)
	}
}

// damaged stands in for a member whose metadata cannot be read, so that it
// fails rather than goes missing. Its origin and time are its group's.
type damaged struct {
	node
	cause error
}

var _ dataset = damaged{}

func (damaged) hasAttributes() bool                   { return false }
func (damaged) describe() description                 { return description{} }
func (d damaged) packedSize() (int64, error)          { return 0, d.cause }
func (d damaged) open() (npy.Array, time.Time, error) { return nil, time.Time{}, d.cause }
