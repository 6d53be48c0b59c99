package main

import (
	"fmt"
	"math"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/job/verify"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "read everything and name what is damaged",
		ArgsUsage: "SOURCE...",
		Description: `The exit status is 1 if anything is damaged or incomplete. Compressed data has no
checksum, so a flipped bit can decode without error; --physics finds such damage
in Fock matrices and orbitals.

Examples:
  shardfs verify /lustre/omol
  shardfs verify --physics --part slurm /lustre/omol`,
		Flags: append(treeFlags(),
			&cli.BoolFlag{Name: "physics", Usage: "also check that C_occᵀ F C_occ gives the orbital energies"},
			&cli.Float64Flag{Name: "tolerance", Usage: "allow --physics an error of `EH` Hartree", DefaultText: "from the stored precision"},
			partFlag()),
		Action: verifySources,
	}
}

func verifySources(c *cli.Context) error {
	physics := &verify.Physics{Tolerance: c.Float64("tolerance")}
	if c.IsSet("tolerance") && (!c.Bool("physics") || physics.Tolerance <= 0 || math.IsNaN(physics.Tolerance)) {
		return usagef(c, "--tolerance goes with --physics, and is above 0")
	}
	var check verify.Check
	if c.Bool("physics") {
		check = physics.Check
	}
	j, p, err := startPart(c)
	if err != nil {
		return err
	}
	totals, err := verify.Run(p, check, os.Stdout)
	if err != nil {
		return err
	}
	// A shard that has lost its last file looks just like one that is being written.
	leftOut := j.Log.Causes()
	for _, cause := range leftOut {
		fmt.Println("left out:", cause)
	}
	if check != nil {
		fmt.Printf("physics: %d checked, %d flagged not mo_ok, %d without a Fock matrix or orbitals\n",
			physics.Checked.Load(), physics.NotOK.Load(), physics.Unchecked.Load())
	}
	_, err = fmt.Printf("read %d files (%s): %d damaged, %d left out\n", totals.Files, humanize.IBytes(uint64(totals.Bytes)), totals.Damaged, len(leftOut))
	if err == nil && (totals.Damaged > 0 || len(leftOut) > 0) {
		return exitCode(1)
	}
	return err
}
