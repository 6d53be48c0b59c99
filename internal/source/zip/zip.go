// Package zip is the [source.Backend] of a zip file, which may lie on any storage.
//
// An [Archive] is one version of its file. It answers stats and listings from
// the directory that it read at the start, and a read fails with
// [source.ErrStale] once that version cannot be read any more.
package zip

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
)

// Signatures with which a zip file starts: that of an entry, or that of the end
// of an empty directory.
const (
	entrySignature = "PK\x03\x04"
	endSignature   = "PK\x05\x06"
)

// Is reports whether a file starts as a zip file does.
func Is(file *source.File) (bool, error) {
	var start [len(entrySignature)]byte
	if file.Size() < int64(len(start)) {
		return false, nil
	}
	_, err := file.ReadAt(start[:], 0)
	isZip := string(start[:]) == entrySignature || string(start[:]) == endSignature
	if !isZip && TrimExtension(file.Name()) != file.Name() {
		file.Forget(0, int64(len(start)))
	}
	return isZip, err
}

// TrimExtension returns the name of the folder that a zip file stands for.
func TrimExtension(name string) string {
	if ext := path.Ext(name); strings.EqualFold(ext, ".zip") && ext != name {
		return strings.TrimSuffix(name, ext)
	}
	return name
}

// An Archive is the folder that a zip file holds.
type Archive struct {
	// Skipped has an error for each entry that was left out because of its name.
	Skipped []error

	file    *source.File
	version []byte
	entries []entry // sorted by name; a folder's name ends in a slash

	cache *cache.Cache
	owner cache.Owner // of the entries that have one page

	checksFirst atomic.Bool
}

// Open reads the directory of a zip file. What is unpacked is kept in c.
func Open(file *source.File, c *cache.Cache) (*Archive, error) {
	version, err := file.Info().Version.AppendBinary(nil)
	if err != nil {
		return nil, err
	}
	a := &Archive{file: file, version: version, cache: c, owner: cache.NewOwner()}
	if err := a.readDirectory(); err != nil {
		return nil, err
	}
	return a, nil
}

// Locate implements [source.Backend].
func (a *Archive) Locate(name string) string {
	if name == "." {
		return a.file.Name()
	}
	return a.file.Name() + "/" + name
}

// CloseIdle implements [source.Backend].
func (a *Archive) CloseIdle() { a.file.CloseIdle() }

// Stat implements [source.Backend].
func (a *Archive) Stat(_ context.Context, name string) (source.Info, error) {
	if a.isFolder(name) {
		return a.folderInfo(), nil
	}
	e, err := a.findFile(name)
	if err != nil {
		return source.Info{}, err
	}
	return a.fileInfo(e), nil
}

// List implements [source.Backend].
func (a *Archive) List(_ context.Context, name string, limit int) ([]source.Entry, error) {
	if !a.isFolder(name) {
		if _, err := a.findFile(name); err != nil {
			return nil, err
		}
		return nil, fs.ErrNotExist
	}
	var (
		found  []source.Entry
		prefix = strings.TrimPrefix(name+"/", "./")
	)
	for i := a.search(prefix); a.startsWith(i, prefix) && len(found) < limit; {
		e := &a.entries[i]
		child, _, isFolder := strings.Cut(e.name[len(prefix):], "/")
		i++
		switch {
		case child == "": // the folder's own entry
		case isFolder:
			found = append(found, source.Entry{Name: child, Info: a.folderInfo(), HasInfo: true})
			i = a.search(prefix + child + string('/'+1)) // the first name that is not below it
		case e.isLink:
			found = append(found, source.Entry{Name: child, IsLink: true})
		default:
			found = append(found, source.Entry{Name: child, Info: a.fileInfo(e), HasInfo: true})
		}
	}
	return found, nil
}

// Open implements [source.Backend].
func (a *Archive) Open(_ context.Context, name string) (source.Object, error) {
	if a.isFolder(name) {
		return nil, source.ErrNotRegular
	}
	e, err := a.findFile(name)
	if err == nil {
		err = e.check(a.file.Size())
	}
	if err != nil {
		return nil, err
	}
	return object{a, e}, nil
}

// search returns the position of the first entry that does not sort before name.
func (a *Archive) search(name string) int {
	i, _ := slices.BinarySearchFunc(a.entries, name, func(e entry, name string) int { return strings.Compare(e.name, name) })
	return i
}

func (a *Archive) startsWith(i int, prefix string) bool {
	return i < len(a.entries) && strings.HasPrefix(a.entries[i].name, prefix)
}

// isFolder reports whether any entry's name starts with name and a slash. A folder need
// not have an entry of its own.
func (a *Archive) isFolder(name string) bool {
	return name == "." || a.startsWith(a.search(name+"/"), name+"/")
}

// findFile returns the entry of a file. For a link, or a name below one, it returns
// [source.ErrNotFetched] and not absence.
func (a *Archive) findFile(name string) (*entry, error) {
	for at := name; at != "."; at = path.Dir(at) {
		switch i := a.search(at); {
		case i == len(a.entries) || a.entries[i].name != at:
		case a.entries[i].isLink:
			return nil, fmt.Errorf("%q was zipped as a link, so %w; zip the files that links lead to", at, source.ErrNotFetched)
		case at == name:
			return &a.entries[i], nil
		}
	}
	return nil, fs.ErrNotExist
}

// folderInfo describes any folder. Folders and files all have the time of the zip file.
// The times of entries have no zone and are often made up, so they would not show a
// change.
func (a *Archive) folderInfo() source.Info {
	return source.Info{IsDir: true, ModTime: a.file.ModTime()}
}

func (a *Archive) fileInfo(e *entry) source.Info {
	return source.Info{Size: e.size, ModTime: a.file.ModTime(), Version: source.TagVersion(string(a.version) + e.name)}
}
