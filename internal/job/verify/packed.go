package verify

import (
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
)

// Packed checks the shards that hold chosen calculations against their checksums, if they
// have any. Unlike reading the tree, this also covers stored bytes that no file needs. It
// writes a line to out for each fault, and returns their number.
func Packed(store *calc.Store, selection calc.Selection, tiers []string, part parallel.Part, out io.Writer) (damaged int64, err error) {
	var checks []func(*progress.Bar) []error
	count := 0
	err = store.EachListing(selection, tiers, func(_ *calc.Dataset, listing *calc.Listing) error {
		for _, run := range listing.Runs(0, listing.Len()) {
			count++
			if shard, ok := run.Shard.Reader.(calc.Verifier); ok && count%part.Count == part.Index {
				checks = append(checks, shard.VerifyFiles)
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	bar := progress.New("checking checksums", "shards", int64(len(checks)))
	defer bar.Finish()
	var mu sync.Mutex // guards damaged and out
	err = parallel.For(len(checks), parallel.IO, func(i int) error {
		defer bar.Add(1)
		faults := checks[i](bar)
		if k := slices.IndexFunc(faults, source.IsTemporary); k >= 0 {
			return faults[k]
		}
		mu.Lock()
		defer mu.Unlock()
		for _, fault := range faults {
			damaged++
			if _, err := fmt.Fprintln(out, "damaged:", fault); err != nil {
				return err
			}
		}
		return nil
	})
	return damaged, err
}
