package tree

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/shardfs/shardfs/views"
)

func TestName(t *testing.T) {
	long := strings.Repeat("a", 202) + strings.Repeat("é", 10)
	for id, want := range map[string]string{
		"": "%", ".": "%2E", "..": "%2E%2E", "...": "...", "C/C=C\\C": "C%2FC=C\\C", "a\n\x7f": "a%0A%7F", "100%": "100%", "ü": "ü",
		long[:220]: long[:220],
		long:       long[:202] + "~d707a34bd7aec401",
	} {
		if got := Name(id); got != want {
			t.Errorf("Name(%q) = %q, want %q", id, got, want)
		}
	}
}

func TestGraftsMergeButDoNotOverlap(t *testing.T) {
	root, now := NewFolder(time.Time{}), time.Now()
	for _, path := range []string{"acts/org/model", "acts/org", "acts/other"} {
		folder := NewFolder(now)
		folder.Add("file", BytesFile(nil, now))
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

func TestOnceTriesAgainAfterAFailure(t *testing.T) {
	calls := 0
	load := Once(func() (int, error) {
		if calls++; calls == 1 {
			return 0, errors.New("not yet")
		}
		return calls, nil
	})
	_, first := load()
	second, _ := load()
	third, _ := load()
	if first == nil || second != 2 || third != 2 {
		t.Errorf("got %v, %d, %d", first, second, third)
	}
}
