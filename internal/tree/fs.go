package tree

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"syscall"
	"time"

	"github.com/shardfs/shardfs/views"
)

// FS returns a tree as an [fs.FS]. Its directories are read in the tree's order.
func FS(root views.Dir) fs.FS { return treeFS{root} }

type treeFS struct{ root views.Dir }

func (t treeFS) Open(name string) (fs.File, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	node, err := Resolve(t.root, name)
	if errors.Is(err, views.ErrNotFound) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: syscall.ENOENT}
	}
	if err != nil {
		return nil, err
	}
	info := nodeInfo{path.Base(name), node}
	file, ok := node.(views.File)
	if !ok {
		return &openDir{info: info}, nil
	}
	handle, err := file.Open()
	if err != nil {
		return nil, err
	}
	return &openFile{SectionReader: io.NewSectionReader(handle, 0, file.Size()), info: info, handle: handle}, nil
}

type nodeInfo struct {
	name string
	node views.Node
}

func (i nodeInfo) Name() string       { return i.name }
func (i nodeInfo) ModTime() time.Time { return i.node.ModTime() }
func (i nodeInfo) IsDir() bool        { return i.Mode().IsDir() }
func (i nodeInfo) Sys() any           { return nil }

func (i nodeInfo) Size() int64 {
	if file, ok := i.node.(views.File); ok {
		return file.Size()
	}
	return 0
}

func (i nodeInfo) Mode() fs.FileMode {
	if _, ok := i.node.(views.File); ok {
		return 0o644
	}
	return fs.ModeDir | 0o755
}

type openFile struct {
	*io.SectionReader
	info   nodeInfo
	handle views.Handle // nil once closed
}

func (f *openFile) Stat() (fs.FileInfo, error) { return f.info, nil }

func (f *openFile) Close() error {
	handle := f.handle
	if handle == nil {
		return fs.ErrClosed
	}
	f.handle, f.SectionReader = nil, io.NewSectionReader(handle, 0, 0)
	return handle.Close()
}

type openDir struct {
	info nodeInfo
	next int
}

func (d *openDir) Stat() (fs.FileInfo, error) { return d.info, nil }
func (d *openDir) Close() error               { return nil }

func (d *openDir) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: d.info.name, Err: syscall.EISDIR}
}

func (d *openDir) ReadDir(limit int) ([]fs.DirEntry, error) {
	dir := d.info.node.(views.Dir)
	n, err := dir.Len()
	if err != nil {
		return nil, err
	}
	var entries []fs.DirEntry
	for ; d.next < n && (limit <= 0 || len(entries) < limit); d.next++ {
		if entry, ok := dir.Entry(d.next); ok {
			entries = append(entries, dirEntry{entry, dir, d.next})
		}
	}
	if limit > 0 && entries == nil {
		return nil, io.EOF
	}
	return entries, nil
}

type dirEntry struct {
	entry    views.Entry
	dir      views.Dir
	position int
}

func (e dirEntry) Name() string { return e.entry.Name }
func (e dirEntry) IsDir() bool  { return e.entry.IsDir }

func (e dirEntry) Type() fs.FileMode {
	if e.entry.IsDir {
		return fs.ModeDir
	}
	return 0
}

func (e dirEntry) Info() (fs.FileInfo, error) {
	node, err := e.dir.Child(e.position)
	if err != nil {
		return nil, err
	}
	return nodeInfo{e.entry.Name, node}, nil
}
