package zarr

import (
	"fmt"

	"github.com/shardfs/shardfs/internal/source"
)

// OpenFolder opens the array in a folder, as its files are at this moment.
func OpenFolder(dir source.Path) (*Array, error) {
	// Refuse a group before taking a snapshot, since its folder may be huge.
	if node, err := Describe(ObjectsOf(dir.OpenAt), ""); err != nil {
		return nil, err
	} else if !node.IsArray {
		return nil, fmt.Errorf("%s: %w", dir, errGroup)
	}
	snapshot, err := source.TakeSnapshot(dir, source.MaxSnapshotFiles)
	if err != nil {
		return nil, err
	}
	return Open(ObjectsOfSnapshot(snapshot), "", dir.Cache())
}

// ObjectsOf returns an [Objects] that opens each key as a file, with open.
func ObjectsOf(open func(key string) (*source.File, error)) Objects { return fileObjects(open) }

type fileObjects func(key string) (*source.File, error)

func (open fileObjects) Open(key string) (Object, error) {
	file, err := open(key)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// ObjectsOfSnapshot is like [ObjectsOf], for a snapshot of one array's folder. The
// snapshot lists the keys, so finding the width of text need not try to open absent
// chunks.
func ObjectsOfSnapshot(snapshot *source.FolderSnapshot) Objects {
	return snapshotObjects{snapshot.Open, snapshot}
}

type snapshotObjects struct {
	fileObjects
	snapshot *source.FolderSnapshot
}

// listKeys returns the keys that objects is known to have, and whether those are all of them.
func listKeys(objects Objects) (keys []string, complete bool) {
	if s, ok := objects.(snapshotObjects); ok {
		return s.snapshot.Keys, !s.snapshot.Partial
	}
	return nil, false
}

// versionOf returns an object's version. Unless the object is a [source.File], that is
// made from its size and time.
func versionOf(object Object) source.Version {
	if file, ok := object.(*source.File); ok {
		return file.Info().Version
	}
	return source.TagVersion(fmt.Sprint(object.Size(), object.ModTime().UnixNano()))
}

// inputsOf returns the inputs of something that is read from an object.
func inputsOf(object Object) source.Inputs {
	if file, ok := object.(interface{ Inputs() source.Inputs }); ok {
		return file.Inputs()
	}
	return source.Info{Size: object.Size(), ModTime: object.ModTime(), Version: versionOf(object)}.Inputs()
}
