package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/tree"
)

func lsCommand() *cli.Command {
	return &cli.Command{
		Name:      "ls",
		Usage:     "list a folder of the tree, without FUSE",
		ArgsUsage: "SOURCE... [PATH]",
		Description: `Examples:
  shardfs ls /lustre/omol p2
  shardfs ls -l /lustre/omol p2/radicals/OH_0_2`,
		Flags:  append(treeFlags(), &cli.BoolFlag{Name: "long", Aliases: []string{"l"}, Usage: "show modes, sizes and times"}),
		Action: ls,
	}
}

func ls(c *cli.Context) error {
	args := operands(c)
	if len(args) == 1 {
		args = append(args, "/")
	}
	j, name, err := startJobAt(c, args)
	if errors.Is(err, fs.ErrNotExist) && len(operands(c)) == 1 {
		return fmt.Errorf("%w; a path in the tree goes after its source, as in `shardfs ls STORE p2/DATASET`", err)
	}
	if err != nil {
		return err
	}
	if _, err := j.resolve(name); err != nil {
		return err
	}
	file, err := tree.FS(j.Root).Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	out := bufio.NewWriter(os.Stdout)
	var unread error
	show := func(entry fs.DirEntry) {
		if !c.Bool("long") {
			fmt.Fprintln(out, entry.Name())
		} else if info, err := entry.Info(); err != nil {
			j.Log.Error("cannot stat", "path", path.Join(name, entry.Name()), "err", err)
			unread = errors.New("some entries could not be read")
		} else {
			fmt.Fprintf(out, "%v %12d %s %s\n", info.Mode(), info.Size(), info.ModTime().Format(time.DateTime), info.Name())
		}
	}
	if err := eachEntry(file, show); err != nil {
		return err
	}
	return j.outcome(cmp.Or(out.Flush(), unread))
}

// eachEntry shows what a directory holds, or a file itself.
func eachEntry(file fs.File, show func(fs.DirEntry)) error {
	dir, ok := file.(fs.ReadDirFile)
	if !ok {
		info, err := file.Stat()
		if err == nil {
			show(fs.FileInfoToDirEntry(info))
		}
		return err
	}
	for {
		entries, err := dir.ReadDir(1024)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, entry := range entries {
			show(entry)
		}
	}
}
