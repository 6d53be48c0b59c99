//go:build race || checkbuffers

package cache

import (
	"testing"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

func TestASecondReleaseIsCaughtWhileOthersHoldTheBuffer(t *testing.T) {
	c := New(1 << 20)
	first, _ := c.Bytes(Key{}, minMapped, fillWith(1))
	second, _ := c.Bytes(Key{}, minMapped, fillWith(1))
	first.Release()
	if err := parallel.Safely(func() error { first.Release(); return nil }); err == nil || second.Bytes()[0] != 1 {
		t.Errorf("got %v", err)
	}
}

func TestAReleasedBufferIsOverwritten(t *testing.T) {
	scratch, _ := New(1 << 20).Scratch(minMapped)
	kept := scratch.Bytes()
	scratch.Release()
	if kept[minMapped-1] == 0 {
		t.Error("it still holds its bytes")
	}
}
