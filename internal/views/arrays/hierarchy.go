package arrays

import (
	"errors"
	"fmt"
	"slices"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/npy"
)

// A node is a [group] or a [dataset] of a source, whatever its format. Its
// errors name the source file. One that is not temporary means damage, unless it
// wraps [errors.ErrUnsupported].
type node interface {
	// origin names the node in messages.
	origin() string
	// inputs returns the files that hold the node's metadata and attributes.
	inputs() source.Inputs
	hasAttributes() bool
	// attributes returns the content of the node's .json file, and its inputs.
	attributes() ([]byte, source.Inputs, error)
	// pick returns the values of the named attributes, omitting any that the node
	// lacks.
	pick(names ...string) (map[string]any, error)
	// checkUnchanged fails if the metadata is no longer what the node was made from.
	checkUnchanged() error
}

type group interface {
	node
	// isSame reports whether another group is this one, reached by another link.
	isSame(other group) bool
	// links returns the possible members, in the order of their stored names.
	links() ([]link, error)
	// member opens a link, reading only enough to tell whether it can be served. It
	// returns nil for something that is neither a group nor an array.
	member(l link) (node, error)
}

// A link is the served name of a member, and the name under which it is stored.
type link struct {
	name, stored string
	isFile       bool // it is a file in a folder, such as an HDF5 file
}

// A dataset is an array. The word is HDF5's, and has nothing to do with a dataset of
// calculations.
type dataset interface {
	node
	describe() description
	cache() *cache.Cache
	// packedSize returns how many bytes the array takes in the source, or 0 if
	// the format does not tell.
	packedSize() (int64, error)
	// open returns the array and the files behind it. The array
	// may also be an [array.Streamer].
	open() (npy.Array, source.Inputs, error)
}

// A description is what the metadata says about an array.
type description struct {
	shape []int64
	dtype npy.DType // has no size if that depends on the values
	// chunkShape is nil unless the array has chunks that need decoding.
	chunkShape []int64
}

// fits reports whether an opened array is still the one that was described.
func (d description) fits(a npy.Array) bool {
	return slices.Equal(a.Shape(), d.shape) && (d.dtype.Size == 0 || a.DType().String() == d.dtype.String())
}

// openRoot returns the top of a source.
func openRoot(log *omission.Log, top *survey.Folder) (node, error) {
	info, err := top.Info()
	if err != nil {
		return nil, err
	}
	if !info.IsDir {
		return openHDF5(log, top.Path)
	}
	root, err := openZarr(log, top, info, false)
	if root == nil && err == nil {
		err = fmt.Errorf("%s holds no Zarr array, Zarr group or HDF5 file", top)
	}
	return root, err
}

// maxDepth is the limit on the nesting of groups.
const maxDepth = 64

// aMember names what is left out, for [omission.Log.LeaveOut].
const aMember = "this array or group"

// A hierarchy says how the groups of a source are read.
type hierarchy struct {
	*omission.Log
	forms forms
}

// forms says how a hierarchy treats decoded forms.
type forms int

const (
	noForms     forms = iota // it does not look for them
	servedForms              // it serves them, and one that cannot be served is an omission
	knownForms               // it only describes them, and ignores one that cannot be served
)

// loadMember opens a member of the last group in lineage. It returns nil for one
// that holds no data or may be left out, and a [damaged] for one that cannot be
// served.
func (h hierarchy) loadMember(lineage []group, l link) (n node, err error) {
	parent := lineage[len(lineage)-1]
	n, err = parent.member(l)
	if g, isGroup := n.(group); isGroup && err == nil {
		if slices.ContainsFunc(lineage, g.isSame) { // a link to an ancestor, which is served already
			return nil, nil //nolint:nilnil // it holds no data of its own
		}
		if len(lineage) >= maxDepth {
			err = fmt.Errorf("%s: is nested past the limit of %d groups: %w", g.origin(), maxDepth, errors.ErrUnsupported)
		}
	}
	switch {
	case err == nil:
		return n, nil
	case l.isFile, errors.Is(err, errors.ErrUnsupported), errors.Is(err, omission.ErrIncomplete), source.IsTemporary(err):
		return h.unlessLeftOut(aMember, parent, err)
	}
	return damaged{parent, err}, nil
}

// unlessLeftOut returns a [damaged] for something that cannot be served, or nil if
// the log allows leaving it out. The stand-in takes its origin and time from near.
func (h hierarchy) unlessLeftOut(what string, near node, cause error) (standIn node, err error) {
	err = h.LeaveOut(what, cause)
	if omission.IsRefusal(err) {
		return damaged{near, err}, nil
	}
	return nil, err
}

// damaged stands in for a member that is unsupported or whose metadata is damaged,
// so that it fails rather than goes missing. It has the origin and time of its
// group. The cause may be temporary, so a directory reads the member again for each
// use.
type damaged struct {
	node
	cause error
}

var _ dataset = damaged{}

func (damaged) hasAttributes() bool                       { return false }
func (damaged) cache() *cache.Cache                       { return nil }
func (damaged) describe() description                     { return description{} }
func (d damaged) packedSize() (int64, error)              { return 0, d.cause }
func (d damaged) open() (npy.Array, source.Inputs, error) { return nil, source.Inputs{}, d.cause }
