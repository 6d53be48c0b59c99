package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"
)

func indexCommand() *cli.Command {
	return &cli.Command{
		Name:      "index",
		Usage:     "scan the calculations now and save an index, so that later commands start sooner",
		ArgsUsage: "SOURCE...",
		Description: `The index is saved in $SHARDFS_CACHE_DIR, or else in your cache folder. Other
commands build it when they first need it, so this one is optional. Run it before a
large job, with a shared folder, so that the nodes do not each repeat the scan.

Example:
  SHARDFS_CACHE_DIR=/lustre/$USER/shardfs shardfs index /lustre/omol`,
		Flags:  treeFlags(),
		Action: index,
	}
}

func index(c *cli.Context) error {
	j, err := startJob(c, operands(c), nil)
	if err != nil {
		return err
	}
	if j.Tiers == nil {
		_, err := fmt.Println("nothing to index: only calculation stores have an index")
		return err
	}
	if j.spec.options.Store.IndexDir == "" {
		return errors.New("there is no cache folder to save the index in; set SHARDFS_CACHE_DIR")
	}
	calculations := 0
	for chosen, unlisted := range j.Store.Listings(j.Selection, j.Tiers) {
		// For loose and published calculations, this is the call that reads each one and
		// saves the index.
		if unlisted == nil {
			_, unlisted = chosen.Listing.Layouts()
		}
		if unlisted != nil {
			j.Log.Fail("cannot index /"+chosen.Dataset.TreePath(), unlisted)
		} else {
			calculations += chosen.Listing.Len()
		}
		if err = j.Store.SaveError(); err != nil {
			break
		}
	}
	if err == nil {
		_, err = fmt.Printf("indexed %d calculations in %s\n", calculations, j.spec.options.Store.IndexDir)
	}
	return j.outcome(err)
}
