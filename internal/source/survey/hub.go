package survey

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/source"
)

// The Hugging Face client keeps each repository in a folder such as
// datasets--NS--NAME. Its files are in blobs/, each revision is a tree of links
// in snapshots/COMMIT/, and refs/main holds the commit of the main branch. We
// call such a tree a checkout.

var commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)

// Checkout returns the current checkout if f is a repository in a Hugging Face cache,
// and otherwise f. The folder must have been read.
func (f *Folder) Checkout() *Folder {
	if checkout := f.listed().checkout; checkout != nil {
		return checkout
	}
	return f
}

// EnclosingCheckout returns the checkout that f is or lies in, or else the
// folder at which the survey started.
func (f *Folder) EnclosingCheckout() *Folder {
	for f.Parent != nil && f.Parent.Checkout() != f {
		f = f.Parent
	}
	return f
}

// findCheckout returns the current checkout, or nil if f is not a Hugging Face cache.
func (f *Folder) findCheckout(l *listing) (checkout *Folder, err error) {
	snapshots, _ := find(l.entries, "snapshots")
	_, hasBlobs := find(l.entries, "blobs")
	_, hasRefs := find(l.entries, "refs")
	isNamed := strings.HasPrefix(f.Name, "datasets--")
	if l.metadata != "" || !snapshots.IsDir && snapshots.Err == nil || !hasBlobs && !isNamed {
		return checkout, nil
	}
	entries, err := f.Join("snapshots").List()
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(e source.Entry) bool { return source.IsLitter(e.Name) })
	if !isNamed && !hasRefs && !slices.ContainsFunc(entries, func(e source.Entry) bool { return commitHash.MatchString(e.Name) }) {
		return checkout, nil // not a cache: a simulation may have snapshots and blobs too
	}
	ref, _, err := f.Join("refs/main").ReadFile(1 << 10)
	commit := strings.TrimSpace(string(ref))
	switch {
	case errors.Is(err, fs.ErrNotExist) && len(entries) == 1: // a download by commit leaves no refs
		commit = entries[0].Name
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s is a Hugging Face cache without refs/main; name one of the %d folders in its snapshots/", f, len(entries))
	case err != nil:
		return nil, err
	}
	entry, found := find(entries, commit)
	if !found {
		return nil, fmt.Errorf("%s is a Hugging Face cache whose refs/main names %q, which is not in its snapshots/; download it again", f, commit)
	}
	checkout = newFolder(f.Join("snapshots").Join(commit), f, entry)
	checkout.Depth = f.Depth
	return checkout, nil
}
