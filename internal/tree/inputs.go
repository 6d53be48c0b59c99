package tree

import (
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/views"
)

// A Made is a file that reports the inputs that it is made from. All files of the views
// implement it.
type Made interface {
	views.File
	Inputs() source.Inputs
}

// SetVersion returns the version of a set, or 0 if dir is not a set. A set is a directory
// whose files make sense only together, such as a calculation, a table or some epochs. A
// copy must not mix files from different versions of a set.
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

// Narrowed returns a directory that behaves like dir, and for which [Unfiltered] returns
// whole.
func Narrowed(dir, whole views.Dir) views.Dir { return narrowed{dir, whole} }

type narrowed struct {
	views.Dir
	whole views.Dir
}

func (d narrowed) SetVersion() source.Digest { return SetVersion(d.Dir) }
func (d narrowed) Unfiltered() views.Dir     { return d.whole }
