package hub

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

// An Address is a file or folder of a dataset on the Hub.
type Address struct {
	Repo string // NS/NAME
	// Revision is as the user has typed it, and empty for the main branch.
	Revision string
	Path     string // "." for the whole repository
}

// A revision ends at the next slash, but for these two kinds of reference.
var addressPattern = regexp.MustCompile(`(?s)^hf://datasets/(\w[\w.-]*/\w[\w.-]*)(?:@(refs/pr/\d+|refs/convert/[^/]+|[^/]+))?(?:/(.*))?$`)

// Parse reads hf://datasets/NS/NAME[@REVISION][/PATH].
func Parse(text string) (Address, error) {
	match := addressPattern.FindStringSubmatch(text)
	if match == nil {
		return Address{}, errors.New("a source on the Hub is hf://datasets/NS/NAME[@REVISION][/PATH]")
	}
	a := Address{Repo: match[1], Revision: match[2], Path: path.Clean(strings.TrimLeft(match[3], "/"))}
	if !fs.ValidPath(a.Path) {
		return Address{}, errors.New("its path leads out of the repository, or is not UTF-8")
	}
	return a, nil
}

func (a Address) String() string {
	text := "hf://datasets/" + a.Repo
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

// Settings say where the Hub is, and who the user is.
type Settings struct {
	Endpoint *url.URL
	Token    string
	// TokenFrom names the variable or the file that the token is from.
	TokenFrom string
}

// Environment returns the settings that the Hub's own client would use.
func Environment() (s Settings, err error) {
	s.Endpoint, err = url.Parse(strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"))
	if err != nil || s.Endpoint.Host == "" || s.Endpoint.Scheme != "http" && s.Endpoint.Scheme != "https" {
		return s, errors.New("HF_ENDPOINT is no URL that starts with https:// or http://")
	}
	s.Endpoint.User = nil
	if s.Token, s.TokenFrom = strings.TrimSpace(os.Getenv("HF_TOKEN")), "HF_TOKEN"; s.Token == "" {
		s.TokenFrom = tokenPath()
		text, err := os.ReadFile(s.TokenFrom)
		if errors.Is(err, fs.ErrPermission) {
			return s, fmt.Errorf("reading the token: %w; HF_TOKEN or HF_HOME can name another", err)
		}
		s.Token = strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	}
	if strings.ContainsFunc(s.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return s, fmt.Errorf("the token in %s is not one word of ASCII", s.TokenFrom)
	}
	return s, nil
}

func tokenPath() string {
	home := cmp.Or(os.Getenv("HF_HOME"), filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), "~/.cache"), "huggingface"))
	file := cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(home, "token"))
	if rest, inHome := strings.CutPrefix(file, "~/"); inHome {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	return file
}

func (s Settings) credential() fetch.Credential {
	if s.Token == "" {
		return fetch.Credential{}
	}
	return fetch.Credential{Origin: s.Endpoint, Value: "Bearer " + s.Token}
}

// quota returns one of the Hub's two quotas.
func (s Settings) quota(name string) fetch.Quota {
	q := fetch.Quota{Name: name + " to the Hub"}
	if s.Token == "" {
		q.Advice = "without a token, all users of this network address share one quota; set HF_TOKEN for your own"
	}
	return q
}
