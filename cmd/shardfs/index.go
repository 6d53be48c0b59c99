package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"
)

func indexCommand() *cli.Command {
	return &cli.Command{
		Name:      "index",
		Usage:     "build the saved index of a calculation store ahead of time",
		ArgsUsage: "SOURCE...",
		Description: `Indexes go to $SHARDFS_CACHE_DIR, by default the user's cache folder. A mount
builds them as it goes; building them once spares each node of a large job the work.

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
		if unlisted == nil { // where each calculation has files of its own, this reads them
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
