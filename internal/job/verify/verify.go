// Package verify reads all of a tree and names what is damaged.
package verify

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/job/plan"
	"github.com/shardfs/shardfs/internal/job/progress"
	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

// A Check looks at a calculation whose files can all be read, and returns what
// is wrong with it.
type Check func(omol.Calc) error

// Totals say what was read.
type Totals struct {
	Files, Bytes int64
	// Damaged counts calculations, and files outside them.
	Damaged int64
}

type verifier struct {
	mu     sync.Mutex // guards totals and out
	totals Totals
	out    io.Writer
}

// Run reads the items of a plan, and writes a line to out for each damage.
// The check may be nil.
func Run(p *plan.Plan, check Check, out io.Writer) (Totals, error) {
	v := &verifier{out: out}
	bar := progress.New("verifying", int64(p.Len()))
	defer bar.Finish()
	err := p.Each(2*parallel.Cores, func(item plan.Item, err error) error {
		defer bar.Add(1)
		var found findings
		if err == nil {
			err = tree.Walk(item.Path, item.Node, found.read)
		}
		if dir, ok := item.Node.(interface{ Calc() omol.Calc }); ok && err == nil && check != nil && found.lines == nil {
			err = check(dir.Calc())
		}
		if err != nil {
			found.add(item.Path, err)
		}
		return v.report(&found)
	})
	return v.totals, err
}

// findings are those of one item.
type findings struct {
	files, bytes int64
	lines        []string
	causes       []string
}

func (f *findings) read(path string, node views.Node, err error) error {
	if file, ok := node.(views.File); ok {
		if err = tree.Copy(io.Discard, file); err == nil {
			f.files, f.bytes = f.files+1, f.bytes+file.Size()
		}
	}
	if err != nil {
		f.add(path, err)
	}
	return nil
}

// add keeps the first file that each cause breaks.
func (f *findings) add(path string, err error) {
	if !slices.Contains(f.causes, err.Error()) {
		f.causes, f.lines = append(f.causes, err.Error()), append(f.lines, fmt.Sprintf("%s: %v", path, err))
	}
}

func (v *verifier) report(f *findings) (err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.totals.Files += f.files
	v.totals.Bytes += f.bytes
	if f.lines != nil {
		v.totals.Damaged++
	}
	for _, line := range f.lines {
		_, writeErr := fmt.Fprintln(v.out, "damaged:", line)
		err = errors.Join(err, writeErr)
	}
	return err
}
