package tree

import (
	"errors"
	"testing"
	"time"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/views"
)

func TestGraftsMergeButDoNotOverlap(t *testing.T) {
	root, now := NewFolder(time.Time{}), time.Now()
	for _, path := range []string{"acts/org/model", "acts/org", "acts/other"} {
		folder := NewFolder(now)
		folder.Add("file", BytesFile(nil, source.TimeOnly(now)))
		if err := root.Graft(Graft{path, folder}); err != nil {
			t.Fatal(err)
		}
	}
	for _, path := range []string{"acts/org/model/file", "acts/org/file", "acts/other/file"} {
		if _, err := Resolve(root, path); err != nil {
			t.Error(err)
		}
	}
	for _, path := range []string{"acts/org", "acts/org/model", "acts/other/file", "acts/other/file/below"} {
		if root.Graft(Graft{path, NewFolder(now)}) == nil {
			t.Errorf("%s was grafted twice", path)
		}
	}
	if _, err := Resolve(root, "acts/org/file/x"); !errors.Is(err, views.ErrNotFound) || !root.ModTime().Equal(now) {
		t.Errorf("got %v, and the time %v", err, root.ModTime())
	}
}
