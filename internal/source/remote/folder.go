package remote

import (
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"strings"

	"github.com/shardfs/shardfs/internal/source"
)

// maxNameLength is that of a path on Linux.
const maxNameLength = 4096

// A node is a file or a folder. It never changes which.
type node struct {
	file   *File // without its name
	folder *folder
}

// A folder is what the listings have shown of one so far.
type folder struct {
	parent   *folder
	children map[string]*node
	absent   map[string]bool // names that were looked up one by one
	complete bool            // children has all that there is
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
			// A deep listing names all that is below a folder too.
			if file.IsDir && deep || !file.IsDir && file.Size == 0 {
				continue
			}
			file = unreadable("it stands for %q on the server, which is no plain path; rename that, or name it as a source of its own", file.Name)
			below = standIn(below)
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

// standIn returns a path for a name that is none, such as a//b or a/../b. It ends
// with the first part that is wrong, percent-encoded so that it is not hidden.
func standIn(name string) string {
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

// The methods below need [Index.mu].

// add enters a file or folder whose name is a valid path below f, and returns its
// node. What was entered first stays, so that a store describes a file in one way
// only. A folder that is complete takes nothing new, unless late is set.
func (f *folder) add(file File, late bool) *node {
	base, rest, isAbove := strings.Cut(file.Name, "/")
	entry := file
	entry.IsDir = isAbove || file.IsDir
	child := f.children[base]
	switch {
	case child != nil && entry.IsDir == (child.folder != nil):
	case !late && (f.complete || f.absent[base]):
		return nil
	case child == nil:
		child = f.enter(base, entry)
	case entry.IsDir:
		f.setAside(base, *child.file)
		child = f.enter(base, entry)
	default:
		f.setAside(base, file)
	}
	if !isAbove {
		return child
	}
	file.Name = rest
	return child.folder.add(file, late)
}

// setAside deals with a file that has the name of a folder, as S3 allows. An empty
// one is how some programs mark a folder.
func (f *folder) setAside(base string, file File) {
	aside := base + " (file)"
	if file.Size > 0 && f.children[aside] == nil {
		f.enter(aside, unreadable("the server has both a file and a folder named %q; rename one of them", base))
	}
}

// settle records whether f has an entry, unless that is known, and returns the
// entry or nil.
func (f *folder) settle(base string, file File, exists bool) *node {
	switch {
	case f.children[base] != nil || f.absent[base]:
		return f.children[base]
	case exists:
		return f.enter(base, file)
	case f.absent == nil:
		f.absent = make(map[string]bool)
	}
	f.absent[strings.Clone(base)] = true
	return nil
}

func (f *folder) enter(base string, file File) *node {
	n := &node{}
	if file.IsDir {
		n.folder = &folder{parent: f}
	} else {
		file.Name, n.file = "", &file
	}
	if f.children == nil {
		f.children = make(map[string]*node)
	}
	f.children[strings.Clone(base)] = n // or the key would keep the whole path in memory
	return n
}

// finish marks a folder as complete, and with deep all those below it.
func (f *folder) finish(deep bool) {
	f.complete = true
	for _, child := range f.children {
		if deep && child.folder != nil {
			child.folder.finish(true)
		}
	}
}
