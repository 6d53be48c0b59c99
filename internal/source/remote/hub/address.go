package hub

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

// An Address is a file or folder of a repository on the Hub.
type Address struct {
	// Kind is "datasets", "spaces" or "models", as the Hub's API spells them.
	Kind string
	Repo string // NS/NAME
	// Revision is as the user has typed it, and empty for the main branch.
	Revision string
	Path     string // "." for the whole repository
}

const (
	models = "models"

	kindPattern = `(?:(datasets|spaces|models)/)?`
	repoPattern = `(\w[\w.-]*/\w[\w.-]*)`
	// A revision ends at the next slash, except for pull requests and conversions.
	revisionPattern = `(refs/pr/\d+|refs/convert/[^/]+|[^/]+)`
)

// Both patterns have the kind, the repository, the revision and the path as groups.
var (
	addressPattern = regexp.MustCompile(`(?s)^hf://` + kindPattern + repoPattern + `(?:@` + revisionPattern + `)?(?:/(.*))?$`)
	linkPattern    = regexp.MustCompile(`^/` + kindPattern + repoPattern + `(?:/(?:resolve|blob|tree|raw|blame)/` + revisionPattern + `(?:/(.*))?)?/?$`)
)

// notNamespaces are first names that show an address to be mistyped. Otherwise it would
// parse as a model in a namespace of that name.
var notNamespaces = []string{"datasets", "dataset", "spaces", "space", "models", "model", "buckets", "bucket", "kernels", "api"}

var errForm = errors.New("a source on the Hub is hf://datasets/NS/NAME[@REVISION][/PATH], or the same with models or spaces; read a bucket through the Hub's S3 gateway")

// Parse reads hf://[KIND/]NS/NAME[@REVISION][/PATH]. Without a kind it is a model.
func Parse(text string) (Address, error) {
	match := addressPattern.FindStringSubmatch(text)
	if match == nil {
		return Address{}, errForm
	}
	return newAddress(match[1], match[2], match[3], match[4])
}

func newAddress(kind, repo, revision, file string) (Address, error) {
	a := Address{Kind: cmp.Or(kind, models), Repo: repo, Revision: revision, Path: path.Clean(strings.TrimLeft(file, "/"))}
	switch {
	case kind == "" && slices.Contains(notNamespaces, path.Dir(repo)):
		return Address{}, errForm
	case !fs.ValidPath(a.Path):
		return Address{}, errors.New("its path leads out of the repository, or is not UTF-8")
	}
	return a, nil
}

// ParseLink reads a browser's link to a repository, a folder or a file, and reports
// whether text is one. It accepts links to the public Hub and to HF_ENDPOINT. A URL with
// a user name is left to package web, since that is a login for a web server.
func ParseLink(text string) (Address, bool) {
	u, err := url.Parse(text)
	if err != nil || u.User != nil {
		return Address{}, false
	}
	route, isPublic := u.EscapedPath(), slices.Contains(publicHosts, strings.ToLower(u.Host))
	if !isPublic {
		hub, err := endpoint()
		if err != nil || !fetch.SameOrigin(u, hub) || !strings.HasPrefix(route, hub.EscapedPath()+"/") {
			return Address{}, false
		}
		route = strings.TrimPrefix(route, hub.EscapedPath())
	}
	match := linkPattern.FindStringSubmatch(route)
	// On another host, a bare NS/NAME could just as well be a folder and an ordinary file.
	if match == nil || !isPublic && match[1] == "" && match[3] == "" {
		return Address{}, false
	}
	file, _ := url.PathUnescape(match[4]) // cannot fail, since it comes from EscapedPath
	a, err := newAddress(match[1], match[2], match[3], file)
	return a, err == nil
}

var publicHosts = []string{"huggingface.co", "www.huggingface.co", "hf.co"}

func (a Address) String() string {
	text := "hf://" + a.Kind + "/" + a.Repo
	if a.Revision != "" {
		text += "@" + a.Revision
	}
	if a.Path != "." {
		text += "/" + a.Path
	}
	return text
}

// Base returns the last name of the path, or else that of the repository.
func (a Address) Base() string { return path.Base(path.Join(a.Repo, a.Path)) }

// revision returns what the Hub calls the revision. As with the Hub's client, a
// slash in the name of a branch is typed as %2F.
func (a Address) revision() string {
	if name, err := url.PathUnescape(a.Revision); err == nil {
		return cmp.Or(name, "main")
	}
	return a.Revision
}

// apiRoute returns the path of the repository in the Hub's API.
func (a Address) apiRoute() string { return path.Join("api", a.Kind, a.Repo) }

// siteRoute returns the path of the repository's page and of its files.
func (a Address) siteRoute() string {
	if a.Kind == models {
		return a.Repo
	}
	return path.Join(a.Kind, a.Repo)
}

// subject names the repository for messages, as in "dataset NS/NAME".
func (a Address) subject() string { return strings.TrimSuffix(a.Kind, "s") + " " + a.Repo }
