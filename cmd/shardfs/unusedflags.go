package main

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/catalog"
)

// A flagScope is a flag that has an effect only on some kinds of source.
type flagScope struct {
	name  string
	kinds []string
	// with names other flags. If any of them is given, this one has an effect on any
	// source.
	with []string
	// remote is set if the flag has an effect on every source that is a URL.
	remote bool
}

// flagScopes omits the flags that select calculations, because using those without any
// calculations is an error and not just a warning.
var flagScopes = []flagScope{
	{name: "disk-cache", remote: true},
	{name: "stall-timeout", remote: true},
	{name: "density", kinds: []string{"calculations"}},
	{name: "float32", kinds: []string{"calculations"}},
	{name: "partial", kinds: []string{"calculations"}},
	{name: "physics", kinds: []string{"calculations"}},
	{name: "target-std", kinds: []string{"features"}},
	{name: "all-roles", kinds: []string{"cells"}},
	{name: "batch-budget", kinds: []string{"calculations"}},
	{name: "batch-arrays", kinds: []string{"arrays"}},
	{name: "epochs", kinds: []string{"cells"}, with: []string{"batch-size", "batch-budget"}},
	{name: "sample-seed", with: []string{"sample"}},
	{name: "seed", with: []string{"sample", "batch-size", "batch-budget"}},
}

// scopedFlags returns the flags of a call that need a certain kind of source.
func scopedFlags(c *cli.Context) []flagScope {
	scoped := slices.DeleteFunc(slices.Clone(flagScopes), func(flag flagScope) bool {
		return !c.IsSet(flag.name) || slices.ContainsFunc(flag.with, c.IsSet)
	})
	for _, name := range commaList(c, "with") {
		scoped = append(scoped, flagScope{name: "with " + name, kinds: catalog.KindsWith(name)})
	}
	return scoped
}

// warnOfUnusedFlags warns of each flag that has no effect on any of the sources.
func warnOfUnusedFlags(log *slog.Logger, flags []flagScope, sources []catalog.Source) {
	for _, flag := range flags {
		if slices.ContainsFunc(sources, func(s catalog.Source) bool { return slices.Contains(flag.kinds, s.Kind) || flag.remote && s.IsRemote() }) {
			continue
		}
		needs := slices.Clone(flag.kinds)
		if flag.remote {
			needs = append(needs, "a URL")
		}
		for _, other := range flag.with {
			needs = append(needs, dashed(other))
		}
		log.Warn("a flag applies to no source", "flag", dashed(flag.name), "needs", strings.Join(needs, " or "))
	}
}
