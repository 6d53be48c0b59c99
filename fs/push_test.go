package fs

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
)

// unreadable is content of ten bytes whose reads fail.
type unreadable struct{ err error }

func (unreadable) Size() int64                         { return 10 }
func (u unreadable) ReadAt([]byte, int64) (int, error) { return 0, u.err }

func TestOnlyTheFirstOpenOfASoundSmallFilePushes(t *testing.T) {
	k := newKernel(folder(
		"small", text("content"), "empty", text(""), "large", text(strings.Repeat("x", maxSmall+1)),
		"damaged", &tree.File{Content: unreadable{errors.New("bad block")}},
		"down", &tree.File{Content: unreadable{source.ErrUnavailable}},
	))
	var pushed []string
	k.pusher.notify = func(_ fuse.Status, parts ...[]byte) { pushed = append(pushed, string(bytes.Join(parts[1:], nil))) }
	for range 2 {
		for name, want := range map[string]fuse.Status{"small": fuse.OK, "empty": fuse.OK, "large": fuse.OK, "damaged": fuse.OK, "down": fuse.EIO} {
			if _, got := k.open(k.id(name)); got != want {
				t.Errorf("opening %s gives %v, want %v", name, got, want)
			}
		}
	}
	if !slices.Equal(pushed, []string{"content"}) {
		t.Errorf("pushed %q", pushed)
	}
	if _, status := k.content(k.id("damaged")); status != fuse.EIO {
		t.Errorf("reading the damaged file gives %v", status)
	}
}
