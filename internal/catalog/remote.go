package catalog

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/shardfs/shardfs/internal/format/consolidated"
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
	// StallTimeout is how long a server may send nothing. Zero means the default.
	StallTimeout time.Duration
	Log          *slog.Logger
	// Dial, if set, makes the connections.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// An address is a parsed URL.
type address struct {
	// location is the URL without credentials, and base its last name.
	location, base string
	// dial reads the user's settings. The function that it returns makes a provider
	// for the source's current version.
	dial func(context.Context, *remote.Connection) (func() remote.Provider, error)
}

var schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://`)

// credentialPattern matches what may be a URL with a password or a signed query:
// USER:PASSWORD@ near its start, or an @ or a ? after something like "https".
var credentialPattern = regexp.MustCompile(`(?is)^(?:[^/]*//)?[^/]*:.*@|(?:^\W*h?t+ps?\b|/https?:).*[?@]`)

// IsURL reports whether an argument has the form of a URL. A URL with a mistyped
// start counts too, if it names no file and seems to have credentials. If it were
// treated as a path, an error message would show them.
func IsURL(arg string) bool {
	if schemePattern.MatchString(arg) {
		return true
	}
	if !credentialPattern.MatchString(arg) {
		return false
	}
	_, err := os.Lstat(arg)
	return err != nil
}

// parseURL parses a URL. For an invalid one the error comes from dial, and the
// location is only the scheme, since any other part might be a credential.
func parseURL(text string) address {
	if !schemePattern.MatchString(text) {
		return unreadableURL("…", errors.New("a source is no file or folder that exists, nor a URL that starts with hf://, s3://, https:// or http://. It is not shown, since it may have a password"))
	}
	scheme, rest, _ := strings.Cut(text, "://")
	scheme = strings.ToLower(scheme)
	err := errors.New("shardfs reads hf://, s3://, https:// and http://")
	var a address
	text = scheme + "://" + rest
	switch scheme {
	case "hf":
		a, err = hubAddress(hub.Parse(text))
	case "s3":
		a, err = parseS3(text)
	case "http", "https":
		if at, isLink := hub.ParseLink(text); isLink {
			a, err = hubAddress(at, nil)
		} else {
			a, err = parseWeb(text)
		}
	}
	if err == nil {
		return a
	}
	return unreadableURL(scheme+"://…", err)
}

func unreadableURL(shown string, err error) address {
	return address{shown, shown, func(context.Context, *remote.Connection) (func() remote.Provider, error) { return nil, err }}
}

func hubAddress(at hub.Address, err error) (address, error) {
	return address{at.String(), at.Base(), func(_ context.Context, conn *remote.Connection) (func() remote.Provider, error) {
		settings, err := hub.Environment()
		return func() remote.Provider { return hub.New(conn, settings, at) }, err
	}}, err
}

func parseS3(text string) (address, error) {
	at, err := s3.Parse(text)
	return address{at.String(), path.Base(at.String()), func(ctx context.Context, conn *remote.Connection) (func() remote.Provider, error) {
		client, err := s3.NewClient(ctx, conn.Client)
		return func() remote.Provider { return s3.New(client, at) }, err
	}}, err
}

func parseWeb(text string) (address, error) {
	at, err := web.Parse(text)
	return address{at.String(), at.Base(), func(_ context.Context, conn *remote.Connection) (func() remote.Provider, error) {
		return func() remote.Provider { return web.New(conn, at, consolidated.Parsers) }, nil
	}}, err
}
