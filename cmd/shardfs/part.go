package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/job/plan"
)

func partFlag() cli.Flag {
	return &cli.StringFlag{Name: "part", Value: "0/1", Usage: "do only part `I/N` of the work, where I is from 0 to N-1; --part slurm takes I and N from the job array"}
}

func parsePart(c *cli.Context) (parallel.Part, error) {
	text := c.String("part")
	if text == "slurm" {
		part, err := slurmPart()
		if err != nil {
			return part, usagef(c, "--part slurm: %v", err)
		}
		return part, nil
	}
	first, second, _ := strings.Cut(text, "/")
	index, indexErr := strconv.Atoi(first)
	count, countErr := strconv.Atoi(second)
	if errors.Join(indexErr, countErr) != nil || index < 0 || index >= count || count > parallel.MaxParts {
		return parallel.Part{}, usagef(c, "--part %q is not I/N, with I from 0 to N-1 and N at most %d", text, parallel.MaxParts)
	}
	return parallel.Part{Index: index, Count: count}, nil
}

// slurmPart numbers the tasks of a job array from 0, whatever its range and step.
func slurmPart() (parallel.Part, error) {
	var failure error
	variable := func(suffix string, fallback *int) int {
		name := "SLURM_ARRAY_TASK_" + suffix
		text, set := os.LookupEnv(name)
		value, err := strconv.Atoi(text)
		if !set && fallback != nil {
			return *fallback
		}
		if err != nil && failure == nil {
			failure = fmt.Errorf("%s is %q; is this a task of `sbatch --array`?", name, text)
		}
		return value
	}
	id, count := variable("ID", nil), variable("COUNT", nil)
	first, step := variable("MIN", new(0)), variable("STEP", new(1))
	last := variable("MAX", new(first+(count-1)*step))
	if failure != nil {
		return parallel.Part{}, failure
	}
	if step < 1 || count > parallel.MaxParts || last != first+(count-1)*step || id < first || id > last || (id-first)%step != 0 {
		return parallel.Part{}, fmt.Errorf("task %d of %d is not in an evenly spaced array such as --array=0-15; to redo some tasks, give --part I/N", id, count)
	}
	return parallel.Part{Index: (id - first) / step, Count: count}, nil
}

// startPart opens the sources and plans the share of the work that --part asks for. With a
// selection, the plan has only what that selects, and no tables.
func startPart(c *cli.Context, sources []string, alwaysLenient bool) (*job, *plan.Plan, error) {
	part, err := parsePart(c)
	if err != nil {
		return nil, nil, err
	}
	j, err := startJob(c, sources, func(opts *catalog.Options) {
		opts.ChosenOnly, opts.Lenient = opts.Selects(), opts.Lenient || alwaysLenient
		opts.CheckWhole = !c.Bool("dry-run")
	})
	if err != nil {
		return nil, nil, err
	}
	p, err := j.plan(part)
	return j, p, err
}

// plan returns the work of one part of the job's tree.
func (j *job) plan(part parallel.Part) (*plan.Plan, error) {
	defer progress.Busy("planning").Finish()
	finish := func() {}
	if j.Selection == nil { // a selection has indexed its datasets already
		finish = j.Store.ShowIndexingOfTiers(j.Tiers)
	}
	p, err := plan.New(j.Root)
	finish()
	if err != nil {
		return nil, err
	}
	p.Workers = j.spec.workers()
	return p, p.Keep(part)
}
