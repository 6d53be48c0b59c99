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
	SkipLevel      // nor at the folders of this depth that are still to come
	Stop
)

// Limits on the search of a folder that has shown no source so far. It may be
// anything, such as someone's home.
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

// Allows reports whether the walk may look at its next folder. If not, it goes
// on with [SkipLevel], so that a wide level does not hide all that is below it.
func (b *Budget) Allows(f *Folder) bool {
	if b.visited++; b.visited <= MaxFolders {
		return true
	}
	if f.Depth > b.depth {
		b.depth, b.sampled = f.Depth, 0
	}
	b.sampled++
	b.Exceeded = b.Exceeded || b.sampled > samplesPerLevel
	return b.sampled <= samplesPerLevel
}

// MarkRecognised marks a folder as a source of one kind, which later walks pass over.
func (f *Folder) MarkRecognised() { f.recognised = true }

// Walk visits f and the folders below it, nearest first, and reads them in
// parallel before it does. It does not descend into Zarr arrays and groups, and
// goes from a Hugging Face cache straight to its checkout. A folder that cannot
// be read is visited with its error. The calls of visit come in a fixed order,
// on the caller's goroutine.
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

// Search is Walk within [MaxDepth] and a [Budget], for the folders that can
// be read. It returns the first error from visit. Otherwise it returns the
// reason why some folder could not be read, as an [*UnreadError], if there was one.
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

// WasSkimmed reports whether the last [Folder.Search] of f passed over some
// folders because there were too many, or they lay too deep.
func (f *Folder) WasSkimmed() bool { return f.skimmed }

// An UnreadError means that a search has passed over something that it could not
// read, so that it may have missed a source.
type UnreadError struct{ Cause error }

func (e *UnreadError) Error() string { return e.Cause.Error() }
func (e *UnreadError) Unwrap() error { return e.Cause }

// Worse returns the one of two errors, which may be nil, that leaves more doubt.
// A failure of the storage is worse than a refusal, and that than a dangling link.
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
