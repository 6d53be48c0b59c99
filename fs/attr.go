package fs

import (
	"path"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/shardfs/shardfs/views"
)

const (
	// blockSize is also the buffer of stdio and Python. A larger one would
	// make a look at a header decode data.
	blockSize = 4096
	// npyBlockSize is the usual length of a .npy header. With a buffer of that size,
	// np.load reads the header once rather than three times. The saving matters under
	// direct I/O, where each read is a request, and only for files under maxSmallNPY.
	// That limit also bounds the harm to a program that reads byte by byte.
	npyBlockSize = 128
	maxSmallNPY  = 4 << 20

	sectorSize = 512 // the unit of st_blocks
	maxName    = 255
	rootInode  = 1
)

// inode returns st_ino: the FNV-1a hash of the path, which therefore survives
// a refresh and a remount.
func (p place) inode() uint64 {
	if p.parent == nil {
		return rootInode
	}
	const prime = 1099511628211
	hash := (p.parent.inode ^ '/') * prime
	for i := range len(p.name) {
		hash = (hash ^ uint64(p.name[i])) * prime
	}
	return hash
}

func (r *rawFS) attr(node views.Node, at place) fuse.Attr {
	// A link count of 1 tells find not to infer the number of subdirectories from it.
	attr := fuse.Attr{Ino: at.inode(), Mode: fuse.S_IFDIR | 0o755, Size: blockSize, Nlink: 1, Owner: r.owner, Blksize: blockSize}
	if file, ok := node.(views.File); ok {
		attr.Mode, attr.Size = fuse.S_IFREG|0o644, uint64(file.Size())
		if r.suitsDirectIO(attr.Size) && attr.Size < maxSmallNPY && path.Ext(at.name) == ".npy" {
			attr.Blksize = npyBlockSize
		}
	}
	// With fewer blocks, cp and tar would take the file for a sparse one.
	attr.Blocks = (attr.Size + sectorSize - 1) / sectorSize
	modTime := node.ModTime()
	attr.SetTimes(&modTime, &modTime, &modTime)
	return attr
}

func (r *rawFS) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	out.SetTimeout(untilSwap)
	if _, _, isDir := splitID(in.NodeId); isDir {
		s, err := r.slots.dir(in.NodeId)
		if err != nil {
			return r.errno(err, s.slot, "")
		}
		out.Attr = r.attr(s.dir, s.slot.place)
		return fuse.OK
	}
	file, at, err := r.file(in.NodeId)
	if err == nil {
		out.Attr = r.attr(file, at)
		return fuse.OK
	}
	// An open file outlives its tree, and fstat does not say which handle it is for.
	if open := r.files.find(func(f *openFile) bool { return f.id == in.NodeId }); open != nil {
		out.Attr = open.attr
		return fuse.OK
	}
	return r.errno(err, at.parent, at.name)
}

// Access is sent for access(2) and chdir(2) only. Without it, every file would
// pass for executable.
func (r *rawFS) Access(_ <-chan struct{}, in *fuse.AccessIn) fuse.Status {
	serial, _, isDir := splitID(in.NodeId)
	holder, err := r.slots.holder(serial)
	if isDir {
		holder, err = r.slots.dir(in.NodeId)
	}
	switch {
	case err != nil: // the kernel has kept the name, which may be gone
		return r.errno(err, holder.slot, "")
	case in.Mask&fuse.W_OK != 0:
		return fuse.EROFS
	case in.Mask&fuse.X_OK != 0 && !isDir:
		return fuse.EACCES
	}
	return fuse.OK
}

// StatFs reports a token size: the true one takes a walk of the whole tree,
// and df hides a filesystem that has none.
func (r *rawFS) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	*out = fuse.StatfsOut{Blocks: 1, Files: 1, Bsize: blockSize, Frsize: blockSize, NameLen: maxName}
	return fuse.OK
}
