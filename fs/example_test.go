package fs_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs"
	"github.com/shardfs/shardfs/fs"
)

// This serves a store at /mnt until it is unmounted. Mounting in this way takes
// root, or a user namespace; `shardfs mount` can also use fusermount3.
func ExampleNew() {
	files, err := shardfs.Open(context.Background(), []string{"../testdata/store"}, shardfs.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR, 0)
	if err != nil {
		log.Fatal(err)
	}
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=%d,group_id=%d", fd, os.Getuid(), os.Getgid())
	if err := unix.Mount("store", "/mnt", "fuse.shardfs", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		log.Fatal(err)
	}
	server, err := fs.New(fd, files.Root(), fs.Options{})
	if err != nil {
		log.Fatal(err)
	}
	server.Serve()
}
