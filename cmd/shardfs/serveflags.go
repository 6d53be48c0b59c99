package main

import (
	"cmp"
	"log/slog"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/catalog"
	"github.com/shardfs/shardfs/internal/daemon"
	"github.com/shardfs/shardfs/internal/daemon/child"
	"github.com/shardfs/shardfs/internal/daemon/mount"
	"github.com/shardfs/shardfs/views"
)

// serveFlags returns a command's own flags, followed by those that mount and run share.
func serveFlags(own ...cli.Flag) []cli.Flag {
	return slices.Concat(own, []cli.Flag{
		&cli.BoolFlag{Name: "page-cache", Usage: "keep large files in the kernel's page cache, as small ones are; better if you reread them, or read in small pieces"},
		&cli.BoolFlag{Name: "direct-io", Usage: "let large files bypass the page cache even before Linux 6.6; faster, but mmap of them then fails"},
	}, daemonFlags())
}

// daemonFlags returns the flags of every command that starts a server.
func daemonFlags() []cli.Flag {
	return slices.Concat([]cli.Flag{
		&cli.StringFlag{Name: "log", Usage: "append the log to `FILE`", TakesFile: true},
		&cli.StringFlag{Name: "metrics", Usage: "serve Prometheus metrics at http://`ADDR`/metrics, such as 127.0.0.1:9464"},
	}, treeFlags())
}

// A target is the SOURCE... MOUNTPOINT of a command line.
type target struct {
	sources []string // as typed
	point   string
	fd      int // a FUSE descriptor that someone else has mounted at point, or 0
	options mount.Options
}

// parseTarget parses SOURCE... MOUNTPOINT. It also checks the mountpoint, and clears a
// dead mount from it.
func parseTarget(c *cli.Context, args []string) (t target, err error) {
	if len(args) < 2 {
		return t, usagef(c, "at least one SOURCE and a MOUNTPOINT are needed")
	}
	if c.Bool("page-cache") && c.Bool("direct-io") {
		return t, usagef(c, "--page-cache and --direct-io exclude each other")
	}
	t.sources, t.point = args[:len(args)-1], args[len(args)-1]
	if catalog.ParseSource(t.point).IsRemote() {
		return t, usagef(c, "the last argument must be the MOUNTPOINT, but it is a URL; add an empty folder after the sources")
	}
	var paths []string
	for _, arg := range t.sources {
		if s := catalog.ParseSource(arg); !s.IsRemote() {
			paths = append(paths, s.Path)
		}
	}
	t.options = mount.Options{Source: catalog.ParseSource(t.sources[0]).Argument(), AllowOther: c.Bool("allow-other")}
	t.fd, err = mount.Inherited(t.point)
	if err != nil || t.fd != 0 {
		return t, err
	}
	typed := t.point
	t.point, err = mount.Prepare(typed, paths)
	// Check for a forgotten MOUNTPOINT even if Prepare has failed, since the last source
	// may be a file or be given as NAME=PATH.
	if info, missing := os.Stat(typed); err == nil || missing != nil || !info.IsDir() {
		err = cmp.Or(refuseSourceAsMountpoint(c, typed), err)
	}
	return t, err
}

// refuseSourceAsMountpoint catches a call whose MOUNTPOINT was forgotten, which
// would mount over its last source.
func refuseSourceAsMountpoint(c *cli.Context, point string) error {
	if child.IsChild() { // the parent has checked, and the mount may be waiting for this process
		return nil
	}
	last := catalog.Local(c.Context, catalog.ParseSource(point).Path, cache.New(minCacheSize))
	isMounted := func() bool { _, err := mount.At(last.Path); return err == nil }
	if isMounted() {
		return nil
	}
	// Another rank may have mounted there in the meantime, and a tree can look like a source.
	if what, ok := catalog.FindData(last.Files.Root()); ok && !isMounted() {
		return usagef(c, "the last argument must be the MOUNTPOINT, but a mount on %s would hide the source %s; add an empty folder after the sources", point, what)
	}
	return nil
}

// serve mounts the target, and serves it until it is unmounted or the mode ends the
// server.
func serve(c *cli.Context, t target, mode daemon.Mode) error {
	config := daemon.Config{Mountpoint: t.point, Mount: t.options, FD: t.fd, PageCache: c.Bool("page-cache"), DirectIO: c.Bool("direct-io")}
	return runDaemon(c, t.sources, config, mode)
}

// runDaemon fills in the rest of a config that says where to serve, and runs the server.
// Only the serving process may call it, since a flag may name a pipe that can be read only
// once.
func runDaemon(c *cli.Context, sources []string, config daemon.Config, mode daemon.Mode) error {
	spec, err := parseTreeFlags(c, sources)
	if err != nil {
		return err
	}
	config.Open = func(log *slog.Logger) (views.Dir, []daemon.Source, error) {
		defer progress.Disable() // once the server runs, the terminal belongs to other programs
		if spec.sources[0].Files != nil {
			spec.renew()
		} else if err := spec.connect(c.Context, log); err != nil {
			return nil, nil, err
		} else if config.Socket != "" { // Python pins its paths to versions that outlast this server
			catalog.SettleWholeSeconds(spec.sources)
		}
		opened, err := spec.open(log)
		if err != nil {
			return nil, nil, err
		}
		sources := make([]daemon.Source, len(opened.Sources))
		for i, s := range opened.Sources {
			sources[i] = daemon.Source{Name: s.Name, Path: s.Path, Kind: s.Kind, Files: s.Files, Connection: s.Connection}
		}
		return opened.VersionedRoot(), sources, nil
	}
	config.Cache, config.Terminal, config.Version = spec.cache, stderrLog().Handler(), version
	config.LogFile, config.Metrics = c.String("log"), c.String("metrics")
	return daemon.Serve(config, mode)
}

// mountpointOf returns a command's one argument.
func mountpointOf(c *cli.Context) (string, error) {
	args := operands(c)
	if len(args) != 1 || catalog.IsURL(args[0]) {
		return "", usagef(c, "one MOUNTPOINT is needed")
	}
	return args[0], nil
}
