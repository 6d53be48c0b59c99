// Package verify reads every file of a tree or an export, and reports what is damaged.
package verify

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// Totals say what was read.
type Totals struct {
	Files, Bytes int64
	// Damaged counts each damaged calculation once, and each damaged file outside one.
	Damaged int64
}

type verifier struct {
	mu     sync.Mutex // guards totals and out
	totals Totals
	out    io.Writer
}

// Run reads the items of a plan, and writes a line to out for each damage.
// Unless physics is nil, it checks each calculation whose files can all be read.
func Run(p *plan.Plan, physics *Physics, out io.Writer) (Totals, error) {
	v := &verifier{out: out}
	bar := progress.New("verifying", "items", int64(p.Len()))
	defer bar.Finish()
	err := p.Each(p.Workers, func(item plan.Item, err error) error {
		defer bar.Add(1)
		found := findings{bar: bar}
		if err == nil {
			err = tree.Walk(item.Path, item.Node, found.read)
		}
		if dir, ok := item.Node.(interface{ Calc() calc.Calc }); ok && err == nil && physics != nil && found.lines == nil {
			err = physics.Check(dir.Calc())
		}
		if errors.Is(err, cache.ErrNoMemory) { // the data may well be sound
			return fmt.Errorf("%s: %w", item.Path, err)
		}
		if err != nil {
			found.add(item.Path, err)
		}
		return v.report(&found)
	})
	return v.totals, err
}

// findings are the results of checking one item.
type findings struct {
	bar          *progress.Bar
	files, bytes int64
	lines        []string
	causes       []string
}

func (f *findings) read(path string, node views.Node, err error) error {
	if file, ok := node.(views.File); ok {
		transfer := f.bar.Transfer(file.Size())
		defer transfer.End()
		if err = tree.Copy(transfer, file); err == nil {
			f.files, f.bytes = f.files+1, f.bytes+file.Size()
		}
	}
	if errors.Is(err, cache.ErrNoMemory) {
		return err
	}
	if err != nil {
		f.add(path, err)
	}
	return nil
}

// add notes a damaged file, unless an earlier file of the item failed with the same error.
func (f *findings) add(path string, err error) {
	if !slices.Contains(f.causes, err.Error()) {
		f.causes, f.lines = append(f.causes, err.Error()), append(f.lines, fmt.Sprintf("%s: %v", path, err))
	}
}

func (v *verifier) report(f *findings) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.totals.Files += f.files
	v.totals.Bytes += f.bytes
	if f.lines != nil {
		v.totals.Damaged++
	}
	return v.print(f.lines)
}

func (v *verifier) print(lines []string) (err error) {
	for _, line := range lines {
		_, writeErr := fmt.Fprintln(v.out, "damaged:", line)
		err = errors.Join(err, writeErr)
	}
	return err
}
