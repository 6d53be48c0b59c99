package fs

import (
	"bytes"
	"encoding/binary"
	"log/slog"
	"strings"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// A kernel sends requests as Linux would, without a mount.
type kernel struct {
	*rawFS
	log bytes.Buffer
}

func newKernel(root views.Dir) *kernel {
	k := new(kernel)
	k.rawFS = newRawFS(root, Options{Log: slog.New(slog.NewTextHandler(&k.log, nil))})
	return k
}

func header(id uint64) fuse.InHeader { return fuse.InHeader{NodeId: id} }

func (k *kernel) lookup(id uint64, path string) (out fuse.EntryOut, status fuse.Status) {
	for name := range strings.SplitSeq(path, "/") {
		out = fuse.EntryOut{}
		if status = k.Lookup(nil, new(header(id)), name, &out); !status.Ok() {
			break
		}
		if id = out.NodeId; id == 0 {
			return out, fuse.ENOENT
		}
	}
	return out, status
}

func (k *kernel) id(path string) uint64 {
	out, _ := k.lookup(fuse.FUSE_ROOT_ID, path)
	return out.NodeId
}

func (k *kernel) stat(id uint64) (fuse.Attr, fuse.Status) {
	var out fuse.AttrOut
	status := k.GetAttr(nil, &fuse.GetAttrIn{InHeader: header(id)}, &out)
	return out.Attr, status
}

func (k *kernel) open(id uint64) (out fuse.OpenOut, status fuse.Status) {
	status = k.Open(nil, &fuse.OpenIn{InHeader: header(id)}, &out)
	return out, status
}

func (k *kernel) read(handle, off uint64, size int) (string, fuse.Status) {
	var out reply
	defer out.release()
	status := k.rawFS.read(&fuse.ReadIn{Fh: handle, Offset: off, Size: uint32(size)}, &out, nil)
	return string(bytes.Join(out.parts, nil)), status
}

// content opens, reads and closes a small file.
func (k *kernel) content(id uint64) (string, fuse.Status) {
	opened, status := k.open(id)
	if !status.Ok() {
		return "", status
	}
	defer k.Release(nil, &fuse.ReleaseIn{Fh: opened.Fh})
	return k.read(opened.Fh, 0, 4096)
}

func (k *kernel) openDir(id uint64) uint64 {
	var out fuse.OpenOut
	k.OpenDir(nil, &fuse.OpenIn{InHeader: header(id)}, &out)
	return out.Fh
}

type dirent struct {
	name            string
	inode, next, id uint64
	kept            bool // the kernel may keep its name or its attributes
}

// readDir sends one request for a listing of at most size bytes.
func (k *kernel) readDir(handle, offset uint64, size int, plus bool) (entries []dirent, status fuse.Status) {
	send, prefix := k.ReadDir, 0
	if plus {
		send, prefix = k.ReadDirPlus, int(unsafe.Sizeof(fuse.EntryOut{}))
	}
	list := fuse.NewDirEntryList(make([]byte, size), offset)
	status = send(nil, &fuse.ReadIn{Fh: handle, Offset: offset}, list)
	for buf, word := list.Bytes(), binary.NativeEndian.Uint64; len(buf) > 0; {
		record := buf[prefix:]
		length := int(binary.NativeEndian.Uint32(record[16:]))
		e := dirent{name: string(record[24:][:length]), inode: word(record), next: word(record[8:])}
		if plus {
			lookup := (*fuse.EntryOut)(unsafe.Pointer(&buf[0]))
			e.id, e.kept = lookup.NodeId, lookup.EntryTimeout() > 0 || lookup.AttrTimeout() > 0
		}
		entries, buf = append(entries, e), record[24+(length+7)/8*8:]
	}
	return entries, status
}

var someTime = time.Unix(1_700_000_000, 123)

func text(content string) views.File {
	return tree.BytesFile([]byte(content), source.TimeOnly(someTime))
}

// folder takes names and nodes in turn.
func folder(entries ...any) *tree.Folder {
	f := tree.NewFolder(someTime)
	for i := 0; i < len(entries); i += 2 {
		f.Add(entries[i].(string), entries[i+1].(views.Node))
	}
	return f
}

type bound struct {
	views.Dir
	origin string
}

func (b bound) Origin() string { return b.origin }
