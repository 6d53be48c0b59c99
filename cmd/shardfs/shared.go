package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/daemon/share"
)

// sharedSettings describes the server that a call of `run --shared` asks for.
func sharedSettings(c *cli.Context, t target) (share.Settings, error) {
	sources := make([]string, len(t.sources))
	for i, arg := range t.sources {
		source := catalog.ParseSource(arg)
		sources[i] = source.Name + "=" + source.Identity()
	}
	settings := share.Settings{
		"the sources":            quoteAll(sources),
		"the version of shardfs": version,
		// Slurm kills a server when the step that started it ends.
		"the Slurm job step": strconv.Quote(os.Getenv("SLURM_JOB_ID") + "." + os.Getenv("SLURM_STEP_ID")),
	}
	for _, flag := range serveFlags() {
		name := flag.Names()[0]
		values := []string{c.String(name)}
		if _, repeatable := flag.(*cli.StringSliceFlag); repeatable {
			values = slices.Clone(c.StringSlice(name))
		}
		if namesInputFile(flag) && c.IsSet(name) {
			for i, path := range values {
				var err error
				if values[i], err = describeContent(c, name, path); err != nil {
					return nil, err
				}
			}
		}
		settings["--"+name] = quoteAll(values)
	}
	return settings, nil
}

func quoteAll(values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = strconv.Quote(value)
	}
	return cmp.Or(strings.Join(quoted, " "), "none")
}

// namesInputFile reports whether a flag's value is a file that shapes the tree.
func namesInputFile(flag cli.Flag) bool {
	switch flag := flag.(type) {
	case *cli.StringFlag:
		return flag.TakesFile && flag.Name != "log"
	case *cli.StringSliceFlag:
		return flag.TakesFile
	}
	return false
}

// describeContent returns the digest of a flag's file, for the settings that ranks
// compare. Its path would not do, since ranks can have different files under one name.
func describeContent(c *cli.Context, flag, path string) (string, error) {
	if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
		return "", usagef(c, "with --shared, --%s needs a regular file, since it is read more than once; %s is not one", flag, path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	digest := sha256.New()
	if _, err := io.Copy(digest, file); err != nil {
		return "", err
	}
	return fmt.Sprintf("a file with SHA-256 %x", digest.Sum(nil)), nil
}
