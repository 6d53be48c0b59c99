package survey

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
)

// A Step says how a walk goes on from a folder.
type Step int

// The steps.
const (
	Descend   Step = iota
	Skip           // do not look below this folder
	SkipLevel      // like Skip, and also skip the remaining folders of this depth
	Stop
)

// Limits on searching a folder in which no source has been found so far. It could be
// huge, such as someone's home directory.
const (
	MaxDepth   = 10
	MaxFolders = 2000
	// samplesPerLevel is how many folders of each further level are looked at
	// after MaxFolders. Thousands of folders side by side are mostly alike.
	samplesPerLevel = 64
)

// A Budget keeps one walk within [MaxFolders]. The zero value is unspent.
type Budget struct {
	visited, depth, sampled int
	// Exceeded is set once a folder has been refused.
	Exceeded bool
}

// Allows counts f, and reports whether the walk may look at it. If not, the caller
// should return [SkipLevel], so that one wide level does not hide the deeper ones.
func (b *Budget) Allows(f *Folder) bool {
	b.visited++
	if b.visited <= MaxFolders {
		return true
	}
	if f.Depth > b.depth {
		b.depth, b.sampled = f.Depth, 0
	}
	b.sampled++
	b.Exceeded = b.Exceeded || b.sampled > samplesPerLevel
	return b.sampled <= samplesPerLevel
}

// MarkRecognised marks a folder as a source of a known kind, so that later walks skip it.
func (f *Folder) MarkRecognised() { f.recognised = true }

// Walk visits f and the folders below it, breadth first. It reads the folders in
// parallel before it visits them. It does not descend into Zarr arrays and groups, and
// goes from a Hugging Face cache straight to its checkout. A folder that cannot be read
// is visited with its error. The calls of visit come in a fixed order, on the caller's
// goroutine.
func (f *Folder) Walk(visit func(folder *Folder, err error) Step) {
	for level := []*Folder{f}; len(level) > 0; {
		var next []*Folder
	batches:
		for batch := range slices.Chunk(level, parallel.IO) {
			failures := make([]error, len(batch))
			_ = parallel.For(len(batch), len(batch), func(i int) error { // each has its own error
				failures[i] = parallel.Safely(batch[i].Read)
				return nil
			})
			for i, folder := range batch {
				switch step := visit(folder, failures[i]); {
				case step == Stop:
					return
				case step == SkipLevel:
					break batches
				case step == Descend && failures[i] == nil:
					next = append(next, folder.next()...)
				}
			}
		}
		level = next
	}
}

// next returns the folders that a walk descends into from f.
func (f *Folder) next() []*Folder {
	folders := f.Subfolders()
	if f.IsZarr() {
		return nil
	}
	if checkout := f.Checkout(); checkout != f {
		folders = []*Folder{checkout}
	}
	return slices.DeleteFunc(slices.Clone(folders), func(folder *Folder) bool { return folder.recognised })
}

// Search is like Walk, but stays within [MaxDepth] and a [Budget], and visits only
// folders that can be read. It returns the first error from visit. If there is none but
// some folder could not be read, it returns an [*UnreadError].
func (f *Folder) Search(visit func(*Folder) (Step, error)) (err error) {
	var (
		budget  Budget
		tooDeep bool
	)
	defer func() { f.skimmed = budget.Exceeded || tooDeep }()
	f.Walk(func(folder *Folder, unread error) Step {
		if !budget.Allows(folder) {
			return SkipLevel
		}
		if unread != nil {
			err = Worse(err, &UnreadError{unread})
			return Skip
		}
		step, failure := visit(folder)
		if failure != nil {
			err = failure
			return Stop
		}
		if step == Descend && folder.Depth-f.Depth >= MaxDepth {
			tooDeep = tooDeep || len(folder.next()) > 0
			return Skip
		}
		return step
	})
	return err
}

// WasSkimmed reports whether the last [Folder.Search] of f skipped folders because there
// were too many, or they lay too deep.
func (f *Folder) WasSkimmed() bool { return f.skimmed }

// An UnreadError means that a search skipped something that it could not read, and so
// may have missed a source.
type UnreadError struct{ Cause error }

func (e *UnreadError) Error() string { return e.Cause.Error() }
func (e *UnreadError) Unwrap() error { return e.Cause }

// Worse returns the error that is more likely to hide a source. From worst to least that
// is a failure of the storage, a denied permission, a lasting error such as a dangling
// link, and nil.
func Worse(a, b error) error {
	rank := func(err error) int {
		switch {
		case err == nil:
			return 0
		case !source.IsTemporary(err):
			return 1
		case errors.Is(err, fs.ErrPermission):
			return 2
		}
		return 3
	}
	if rank(b) > rank(a) {
		return b
	}
	return a
}
