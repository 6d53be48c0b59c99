package remote

import (
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"strings"

	"github.com/shardfs/shardfs/internal/source"
)

// maxNameLength is the longest path that Linux allows.
const maxNameLength = 4096

// A node is a file or a folder in the tree of an [Index]. Exactly one field is set, and
// it never changes.
type node struct {
	file   *File // without its name
	folder *folder
}

// A folder holds what listings and lookups have revealed of a folder so far.
type folder struct {
	parent   *folder
	children map[string]*node
	absent   map[string]bool // names that a lookup did not find
	complete bool            // children has all the entries
	// isEmptyRoot means that the root is a folder, although it has no entries.
	isEmptyRoot bool
	// listings is nil until the folder itself is listed, which most never are.
	listings *listings
}

// checkPage returns the entries of a page of dir's listing, each named by a valid
// path below dir. It is the one place where a server's names are checked.
func checkPage(dir string, files []File, deep bool) ([]File, error) {
	checked := make([]File, 0, len(files))
	for _, file := range files {
		below, isBelow := file.Name, true
		if dir != "." {
			below, isBelow = strings.CutPrefix(file.Name, dir+"/")
		}
		switch {
		case file.IsDir && file.Name == dir:
			continue
		case !isBelow || len(below) > maxNameLength:
			return nil, fmt.Errorf("its listing has %.200q, which lies outside it or is over the limit of %d bytes", file.Name, maxNameLength)
		case !isPath(below):
			// Skip empty files, and the folders of a deep listing, whose files are listed too.
			if file.IsDir && deep || !file.IsDir && file.Size == 0 {
				continue
			}
			file = unreadable("it stands for %q on the server, which is no plain path; rename that, or name it as a source of its own", file.Name)
			below = placeholderPath(below)
		case file.Size < 0:
			file = unreadable("the server lists it with a size of %d", file.Size)
		}
		file.Name = below
		checked = append(checked, file)
	}
	return checked, nil
}

func isPath(name string) bool {
	return name != "." && fs.ValidPath(name) && !strings.ContainsRune(name, 0)
}

// placeholderPath returns a valid path under which to list an invalid name, such as a//b
// or a/../b. The path ends with the first invalid element, which is percent-encoded so
// that it does not start with a dot and count as hidden.
func placeholderPath(name string) string {
	dir := "."
	for base := range strings.SplitSeq(name, "/") {
		if !isPath(base) {
			return path.Join(dir, strings.ReplaceAll(url.PathEscape(base+"/"), ".", "%2E"))
		}
		dir = path.Join(dir, base)
	}
	return dir
}

// unreadable returns an entry that is listed, and fails when it is used.
func unreadable(format string, args ...any) File {
	return File{Err: fmt.Errorf("%w: %s", source.ErrUnreadable, fmt.Sprintf(format, args...))}
}

// The methods below require [Index.mu].

// add inserts a file or folder whose name is a valid path below f, and returns its node.
// An existing entry is kept, so that a provider always describes a file in the same way.
// Only a folder replaces a file of the same name. If the name is known to be absent, add
// returns nil, unless force is set.
func (f *folder) add(file File, force bool) *node {
	base, rest, isAbove := strings.Cut(file.Name, "/")
	entry := file
	entry.IsDir = isAbove || file.IsDir
	child := f.children[base]
	switch {
	case child != nil && entry.IsDir == (child.folder != nil):
	case !force && (f.complete || f.absent[base]):
		return nil
	case child == nil:
		child = f.newChild(base, entry)
	case entry.IsDir:
		f.addShadowed(base, *child.file)
		child = f.newChild(base, entry)
	default:
		f.addShadowed(base, file)
	}
	if !isAbove {
		return child
	}
	file.Name = rest
	return child.folder.add(file, force)
}

// addShadowed handles a file that has the name of a folder, as S3 allows. It lists the
// file as an unreadable entry under another name. It ignores an empty file, since that
// is how some programs mark a folder.
func (f *folder) addShadowed(base string, file File) {
	aside := base + " (file)"
	if file.Size > 0 && f.children[aside] == nil {
		f.newChild(aside, unreadable("the server has both a file and a folder named %q; rename one of them", base))
	}
}

// recordLookup records the result of looking up one name in f, unless an earlier result
// is known. It returns the entry, or nil if the name is absent.
func (f *folder) recordLookup(base string, file File, exists bool) *node {
	switch {
	case f.children[base] != nil || f.absent[base]:
		return f.children[base]
	case exists:
		return f.newChild(base, file)
	case f.absent == nil:
		f.absent = make(map[string]bool)
	}
	f.absent[strings.Clone(base)] = true
	return nil
}

func (f *folder) newChild(base string, file File) *node {
	n := &node{}
	if file.IsDir {
		n.folder = &folder{parent: f}
	} else {
		file.Name, n.file = "", &file
	}
	if f.children == nil {
		f.children = make(map[string]*node)
	}
	f.children[strings.Clone(base)] = n // without Clone, the key would keep the whole path in memory
	return n
}

// markComplete marks f as complete, and if deep is set also all folders below it.
func (f *folder) markComplete(deep bool) {
	f.complete = true
	for _, child := range f.children {
		if deep && child.folder != nil {
			child.folder.markComplete(true)
		}
	}
}
