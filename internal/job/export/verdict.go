package export

import (
	"errors"
	"os"
	"path"

	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// A verdict is how an earlier file stands to its calculation as that is now.
type verdict int

const (
	unknown    verdict = iota // this export cannot make the file, so it cannot compare it
	unreadable                // it should be able to, but the source is damaged
	same
	different
	lacking    // the calculation no longer has such a file
	vouchedFor // unknown, but the witnesses are the same
	obsolete   // unknown, and a witness is different
)

// witnesses are files that change when a calculation is run again. A chunk that
// is missing cannot change them, since it makes them fail.
var witnesses = []string{"forces.npy", "eps_a.npy", "fock_a.npy"}

// askWitnesses returns the verdict on the files that cannot be compared.
func (e *exporter) askWitnesses(at string, whole views.Dir) (v verdict) {
	for _, name := range witnesses {
		onDisk := e.pathOf(path.Join(at, name))
		info, err := os.Lstat(onDisk)
		if s, ok := readStamp(onDisk); err != nil || !ok || s.edited(info) {
			continue
		}
		switch e.compare(whole, name, e.comparerOf(path.Join(at, name))) {
		case different, lacking:
			return obsolete
		case same:
			v = vouchedFor
		}
	}
	return v
}

// A comparison returns errDiffers unless an earlier file has the content of file.
type comparison func(file views.File) error

func (e *exporter) comparerOf(at string) comparison {
	return func(file views.File) error { return compareFile(e.pathOf(at), fileProduct(file, "")) }
}

// compare judges an earlier file by its namesake in the calculation.
func (e *exporter) compare(whole views.Dir, name string, with comparison) verdict {
	p, err := positionOf(whole, name)
	switch {
	// Of a partial download, neither an absent file nor an absent scalar proves anything.
	case errors.Is(err, views.ErrNotFound), e.Partial && (!p.occupied || name == "scalars.json"):
		return unknown
	case err != nil:
		return unreadable
	case !p.occupied:
		return lacking
	}
	node, err := p.dir.Child(p.index)
	if file, ok := node.(views.File); ok && err == nil {
		if err = with(file); err == nil {
			return same
		}
	}
	if errors.Is(err, errDiffers) {
		return different
	}
	return unreadable
}

// A position is the place of a name in a directory.
type position struct {
	dir      views.Dir
	index    int
	occupied bool
}

// positionOf finds a path below root without making its file.
func positionOf(root views.Dir, name string) (p position, err error) {
	parent, err := tree.Resolve(root, path.Dir(name))
	if err != nil {
		return p, err
	}
	dir, ok := parent.(views.Dir)
	if !ok {
		return p, views.ErrNotFound
	}
	i, err := dir.Find(path.Base(name))
	if err != nil {
		return p, err
	}
	_, occupied := dir.Entry(i)
	return position{dir, i, occupied}, nil
}
