package tree

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"sync"
	"syscall"
	"time"

	"github.com/shardfs/shardfs/views"
)

// FS returns a tree as an [fs.FS]. Its directories are read in the tree's order.
func FS(root views.Dir) fs.FS { return treeFS{root, "."} }

// A treeFS is the part of a tree below dir.
type treeFS struct {
	root views.Dir
	dir  string
}

func (t treeFS) find(op, name string) (nodeInfo, error) {
	if !fs.ValidPath(name) {
		return nodeInfo{}, &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	at := path.Join(t.dir, name)
	node, err := Resolve(t.root, at)
	if errors.Is(err, views.ErrNotFound) {
		return nodeInfo{}, &fs.PathError{Op: op, Path: name, Err: syscall.ENOENT}
	}
	if err != nil {
		return nodeInfo{}, &fs.PathError{Op: op, Path: name, Err: hideAbsence(err)}
	}
	return nodeInfo{path.Base(at), node}, nil
}

// Stat keeps [fs.Stat] from opening the file, which may start to decode it.
func (t treeFS) Stat(name string) (fs.FileInfo, error) {
	info, err := t.find("stat", name)
	if err != nil {
		return nil, err
	}
	return info, nil
}

// Sub is needed because the wrapper that [fs.Sub] would make has no Stat.
func (t treeFS) Sub(dir string) (fs.FS, error) {
	if !fs.ValidPath(dir) {
		return nil, &fs.PathError{Op: "sub", Path: dir, Err: fs.ErrInvalid}
	}
	return treeFS{t.root, path.Join(t.dir, dir)}, nil
}

func (t treeFS) Open(name string) (fs.File, error) {
	info, err := t.find("open", name)
	if err != nil {
		return nil, err
	}
	file, ok := info.node.(views.File)
	if !ok {
		return &openDir{info: info}, nil
	}
	handle, err := file.Open()
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: hideAbsence(err)}
	}
	f := &openFile{info: info, handle: handle}
	f.SectionReader = io.NewSectionReader(readerFunc(f.readAt), 0, file.Size())
	return f, nil
}

// hideAbsence keeps err from matching [fs.ErrNotExist]. A caller would otherwise mistake a
// lost source file for a name that the tree does not have.
func hideAbsence(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New(err.Error())
	}
	return err
}

type readerFunc func(dst []byte, off int64) (int, error)

func (f readerFunc) ReadAt(dst []byte, off int64) (int, error) { return f(dst, off) }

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
	info nodeInfo

	mu     sync.RWMutex // lets Close wait for the reads in progress
	handle views.Handle // nil once closed
}

func (f *openFile) Stat() (fs.FileInfo, error) { return f.info, nil }

func (f *openFile) readAt(dst []byte, off int64) (int, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.handle == nil {
		return 0, fs.ErrClosed
	}
	n, err := f.handle.ReadAt(dst, off)
	return n, hideAbsence(err)
}

func (f *openFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.handle == nil {
		return fs.ErrClosed
	}
	defer func() { f.handle = nil }()
	return f.handle.Close()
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
		return nil, hideAbsence(err)
	}
	if err := CheckWalkable(n); err != nil {
		return nil, &fs.PathError{Op: "readdir", Path: d.info.name, Err: err}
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
		return nil, hideAbsence(err)
	}
	return nodeInfo{e.entry.Name, node}, nil
}
