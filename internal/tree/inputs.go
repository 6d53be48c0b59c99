package tree

import (
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/views"
)

// A Made file knows what it is made from. Every file of a view is one.
type Made interface {
	views.File
	Inputs() source.Inputs
}

// SetVersion returns the version of a directory whose files make sense only
// together, such as a calculation, a table or some epochs. A copy must not keep
// files of such a set from another version. It returns 0 for any other directory.
func SetVersion(dir views.Dir) source.Digest {
	if set, ok := dir.(interface{ SetVersion() source.Digest }); ok {
		return set.SetVersion()
	}
	return 0
}

// Unfiltered returns a directory with all files that it can have, including those
// that --only leaves out or that --with would add.
func Unfiltered(dir views.Dir) views.Dir {
	if filtered, ok := dir.(interface{ Unfiltered() views.Dir }); ok {
		return filtered.Unfiltered()
	}
	return dir
}

// Narrowed returns dir, for which [Unfiltered] then gives whole.
func Narrowed(dir, whole views.Dir) views.Dir { return narrowed{dir, whole} }

type narrowed struct {
	views.Dir
	whole views.Dir
}

func (d narrowed) SetVersion() source.Digest { return SetVersion(d.Dir) }
func (d narrowed) Unfiltered() views.Dir     { return d.whole }
