package record

import (
	"errors"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/sumlist"
	"github.com/shardfs/shardfs/internal/source"
)

// TopFolders are the only names that the root of a tree can have as entries. They
// distinguish the folders of an export from whatever else its user keeps beside them.
var TopFolders = []string{"p1", "p2", "tables", "acts", "arrays", "batches", "features", "cells"}

// Marks are the signs that a folder is an export: its record and its lists of checksums.
type Marks struct {
	HasRecord bool
	// Lists are the parts that have a list of checksums.
	Lists []parallel.Part
}

// MarksOf returns the marks among the entries of root. A source may come with its own
// list of checksums, which is not a mark. It is recognised by its first path, which lies
// outside [TopFolders] or inside a shard.
func MarksOf(root source.Path, entries []source.Entry) (m Marks, err error) {
	for _, e := range entries {
		m.HasRecord = m.HasRecord || e.Name == Folder
		if part, isList := sumlist.PartOf(e.Name); isList && !e.IsDir {
			m.Lists = append(m.Lists, part)
		}
	}
	first, err := firstListed(root, m.Lists)
	top, _, _ := strings.Cut(first, "/")
	if isInShard := (top == "p1" || top == "p2") && strings.Contains(first, ".zarr/"); isInShard || !slices.Contains(TopFolders, top) {
		m.Lists = nil
	}
	return m, err
}

// firstListed returns the first valid path in the checksum lists of the given parts, or "".
func firstListed(root source.Path, lists []parallel.Part) (string, error) {
	for _, part := range lists {
		for entry, err := range Listed(root, part) {
			if !errors.Is(err, sumlist.ErrMalformed) {
				return entry.Path, err
			}
		}
	}
	return "", nil
}

// Listed yields the entries in the checksum list of one part of the export at root, as
// [sumlist.Parse] does.
func Listed(root source.Path, part parallel.Part) iter.Seq2[sumlist.Entry, error] {
	return func(yield func(sumlist.Entry, error) bool) {
		list, err := root.Join(sumlist.Name(part)).Open()
		if err != nil {
			yield(sumlist.Entry{}, err)
			return
		}
		defer list.CloseIdle()
		sumlist.Parse(io.NewSectionReader(list, 0, list.Size()), list.Name())(yield)
	}
}
