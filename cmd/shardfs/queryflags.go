package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/calc/query"
)

func parseQuery(c *cli.Context) (q query.Query, err error) {
	q = query.Query{Datasets: commaList(c, "dataset"), Sample: c.Int("sample"), Seed: sampleSeed(c)}
	if c.IsSet("sample") && q.Sample < 1 {
		return q, usagef(c, "--sample must be at least 1")
	}
	for _, code := range c.StringSlice("where") {
		if err := query.CheckSyntax(code); err != nil {
			return q, err
		}
		q.Where = append(q.Where, code)
	}
	kept, dropped := c.StringSlice("ids"), c.StringSlice("exclude-ids")
	if slices.Contains(kept, "-") && slices.Contains(dropped, "-") {
		return q, usagef(c, "--ids and --exclude-ids cannot both read standard input")
	}
	if q.IDs, err = readIDLists(kept); err != nil {
		return q, err
	}
	q.ExcludeIDs, err = readIDLists(dropped)
	return q, err
}

func sampleSeed(c *cli.Context) uint64 {
	if c.IsSet("sample-seed") {
		return c.Uint64("sample-seed")
	}
	return c.Uint64("seed")
}

// readIDLists reads each distinct path once, since a second read of a pipe would find it
// empty.
func readIDLists(paths []string) (lists []*query.IDList, err error) {
	for i, path := range paths {
		if slices.Index(paths, path) < i {
			continue
		}
		list, err := readIDList(path)
		if err != nil {
			return nil, err
		}
		lists = append(lists, list)
	}
	return lists, nil
}

func readIDList(path string) (*query.IDList, error) {
	if path == "-" {
		return query.ReadIDs("standard input", os.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--ids and --exclude-ids take files, with an id on each line: %w", err)
	}
	defer file.Close()
	return query.ReadIDs(path, file)
}
