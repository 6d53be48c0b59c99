package zarr

import (
	"fmt"

	"github.com/shardfs/shardfs/internal/source"
)

// OpenFolder opens the array in a folder, as its files are at this moment.
func OpenFolder(dir source.Path) (*Array, error) {
	// A group has no chunks of its own, and may be far too large to record.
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

// ObjectsOf returns the Objects whose objects come from open.
func ObjectsOf(open func(key string) (*source.File, error)) Objects { return sourceStore(open) }

type sourceStore func(key string) (*source.File, error)

func (open sourceStore) Open(key string) (Object, error) {
	file, err := open(key)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// ObjectsOfSnapshot is like [ObjectsOf] for the folder of one array. Its keys are
// known, so finding the width of text need not try those of absent chunks.
func ObjectsOfSnapshot(snapshot *source.FolderSnapshot) Objects {
	return snapshotStore{snapshot.Open, snapshot}
}

type snapshotStore struct {
	sourceStore
	snapshot *source.FolderSnapshot
}

// listKeys returns the keys of a store, and whether those are all of them.
func listKeys(store Objects) (keys []string, complete bool) {
	if s, ok := store.(snapshotStore); ok {
		return s.snapshot.Keys, !s.snapshot.Partial
	}
	return nil, false
}

// versionOf goes by the size and the time of an object from another kind of Objects.
func versionOf(object Object) source.Version {
	if file, ok := object.(*source.File); ok {
		return file.Info().Version
	}
	return source.TagVersion(fmt.Sprint(object.Size(), object.ModTime().UnixNano()))
}

// inputsOf returns those of what is read from an object.
func inputsOf(object Object) source.Inputs {
	if file, ok := object.(interface{ Inputs() source.Inputs }); ok {
		return file.Inputs()
	}
	return source.Info{Size: object.Size(), ModTime: object.ModTime(), Version: versionOf(object)}.Inputs()
}
