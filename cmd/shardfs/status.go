package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/daemon"
	"github.com/shardfs/shardfs/internal/daemon/mount"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:      "status",
		Usage:     "show the state of one mount, or of all of yours",
		ArgsUsage: "[MOUNTPOINT]",
		Description: `Shows the sources and whether any has stopped answering, how much was fetched from
remote ones, where the log is, cache use, bytes served and recent errors.
The exit status is 1 if a mount does not answer.

Examples:
  shardfs status
  shardfs status --json /tmp/omol`,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "json", Usage: "print JSON: an object for MOUNTPOINT, or a list for all mounts"},
		},
		Action: runStatus,
	}
}

func runStatus(c *cli.Context) error {
	if len(operands(c)) == 0 {
		return reportAll(c.Bool("json"))
	}
	point, err := mountpointOf(c)
	if err != nil {
		return err
	}
	status, err := daemon.StatusOf(point)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printStatusJSON(status)
	}
	printStatus(status)
	return nil
}

func reportAll(asJSON bool) error {
	mounts, err := mount.List()
	statuses := []*daemon.Status{}
	for _, m := range slices.DeleteFunc(mounts, func(m mount.Mount) bool { return !m.Mine }) {
		status, failure := daemon.StatusOf(m.Point)
		err = errors.Join(err, failure)
		if failure == nil {
			statuses = append(statuses, status)
		}
	}
	if asJSON {
		return errors.Join(err, printStatusJSON(statuses))
	}
	for _, status := range statuses {
		printStatus(status)
	}
	if len(statuses) == 0 && err == nil {
		fmt.Println("You have no shardfs mounts.")
	}
	return err
}

func printStatusJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func printStatus(s *daemon.Status) {
	row := func(label, format string, args ...any) {
		fmt.Printf("  %-8s %s\n", label, fmt.Sprintf(format, args...))
	}
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	fmt.Println(s.Mountpoint)
	for _, source := range s.Sources {
		row("source", "%s (%s)", source.Path, source.Kind)
		if t := source.Remote; t != nil {
			row("fetched", "%s in %d requests, retries: %d, from the disk cache: %s", size(t.Bytes), t.Requests, t.Retries, size(t.FromDisk))
			row("quota", "waits: %d, %.0f s in all", t.Waits, t.WaitedSeconds)
		}
		if t := source.Remote; t != nil && !t.WaitingUntil.IsZero() {
			row("waiting", "the server's quota of requests is used up for another %.0f s", time.Until(t.WaitingUntil).Seconds())
		} else if stall := source.Stalled; stall != nil {
			row("stalled", "%s has not answered for %.0f s (%s %s)", source.Path, stall.Seconds, stall.Operation, stall.Path)
		}
	}
	row("daemon", "pid %d, version %s, up %s, refreshes: %d", s.PID, s.Version, time.Since(s.Started).Round(time.Second), s.Refreshes)
	row("log", "%s", s.Log)
	if s.Metrics != "" {
		row("metrics", "http://%s/metrics", s.Metrics)
	}
	ioPath := "page cache"
	if s.DirectIO {
		ioPath = "direct for large files"
	}
	row("I/O", "%s", ioPath)
	row("cache", "%s of %s, hit rate %.0f%%", size(s.Cache.UsedBytes), size(s.Cache.CapacityBytes), 100*s.Cache.HitRate)
	row("served", "%s, reads: %d, open files: %d", size(s.BytesServed), s.Reads, s.OpenFiles)
	row("errors", "%d", s.FailedRequests)
	for _, p := range s.RecentErrors {
		row("", "%s %s (%d×) %s", p.Time.Local().Format(time.DateTime), p.Level, p.Count, p.Message)
	}
}
