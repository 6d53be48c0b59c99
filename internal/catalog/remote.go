package catalog

import (
	"context"
	"errors"
	"log/slog"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/source/remote"
	"github.com/shardfs/shardfs/internal/source/remote/hub"
	"github.com/shardfs/shardfs/internal/source/remote/s3"
	"github.com/shardfs/shardfs/internal/source/remote/web"
)

// DefaultDiskCacheSize is the default of --disk-cache.
const DefaultDiskCacheSize = 2 << 30

// RemoteOptions apply to the sources that are URLs.
type RemoteOptions struct {
	// CacheDir holds the disk cache, which a DiskCacheSize of 0 turns off.
	CacheDir      string
	DiskCacheSize int64
	// StallTimeout is how long a server may send nothing. With 0 it has its default.
	StallTimeout time.Duration
	Log          *slog.Logger
}

// An address is a parsed URL.
type address struct {
	// location is the URL without credentials, and base its last name.
	location, base string
	// dial reads the user's settings, and returns the function that makes a store
	// of the source's current version.
	dial func(context.Context, *remote.Connection) (func() remote.Store, error)
}

var schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://`)

// IsURL reports whether an argument has the form of a URL.
func IsURL(arg string) bool { return schemePattern.MatchString(arg) }

// parseURL does not fail. For a URL that it cannot read, dial does, and the
// location is the scheme alone, since nothing tells where the credentials are.
func parseURL(text string) address {
	scheme, rest, _ := strings.Cut(text, "://")
	scheme = strings.ToLower(scheme)
	err := errors.New("shardfs reads hf://, s3://, https:// and http://")
	var a address
	switch text = scheme + "://" + rest; scheme {
	case "hf":
		a, err = parseHub(text)
	case "s3":
		a, err = parseS3(text)
	case "http", "https":
		a, err = parseWeb(text)
	}
	if err == nil {
		return a
	}
	return address{scheme + "://…", scheme, func(context.Context, *remote.Connection) (func() remote.Store, error) { return nil, err }}
}

func parseHub(text string) (address, error) {
	at, err := hub.Parse(text)
	return address{at.String(), at.Base(), func(_ context.Context, conn *remote.Connection) (func() remote.Store, error) {
		settings, err := hub.Environment()
		return func() remote.Store { return hub.New(conn, settings, at) }, err
	}}, err
}

func parseS3(text string) (address, error) {
	at, err := s3.Parse(text)
	return address{at.String(), path.Base(at.String()), func(ctx context.Context, conn *remote.Connection) (func() remote.Store, error) {
		client, err := s3.NewClient(ctx, conn.Client)
		return func() remote.Store { return s3.New(client, at) }, err
	}}, err
}

func parseWeb(text string) (address, error) {
	at, err := web.Parse(text)
	return address{at.String(), at.Base(), func(_ context.Context, conn *remote.Connection) (func() remote.Store, error) {
		return func() remote.Store { return web.New(conn, at) }, nil
	}}, err
}
