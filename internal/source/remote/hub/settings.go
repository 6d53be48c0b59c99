package hub

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/shardfs/shardfs/internal/base/ospath"
	"github.com/shardfs/shardfs/internal/source/remote/fetch"
)

// Settings say where the Hub is, and who the user is. They are safe for concurrent use.
type Settings struct {
	endpoint *url.URL
	// tokenFrom names the variable or the file that the token is from.
	tokenFrom string
	isFile    bool

	mu    sync.Mutex // guards token and invalid
	token string
	// invalid is set while the Hub refuses token, and serves the data without one.
	invalid bool
	warning sync.Once
}

const noTokenVariable = "HF_HUB_DISABLE_IMPLICIT_TOKEN"

// Environment returns the settings that the Hub's own client would use.
func Environment() (s *Settings, err error) {
	s = &Settings{}
	if s.endpoint, err = endpoint(); err != nil {
		return nil, err
	}
	if slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(os.Getenv(noTokenVariable))) {
		s.tokenFrom = noTokenVariable
		return s, nil
	}
	for _, variable := range []string{"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"} {
		s.tokenFrom = variable
		s.token, err = cleanToken(os.Getenv(variable), variable)
		if s.token != "" || err != nil {
			return s, err
		}
	}
	// The path must be absolute, since a daemon changes its directory and later rereads the file.
	if s.tokenFrom, err = ospath.Abs(tokenPath()); err != nil {
		return nil, err
	}
	s.isFile = true
	s.token, err = readToken(s.tokenFrom)
	return s, err
}

func endpoint() (*url.URL, error) {
	u, err := url.Parse(strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("HF_ENDPOINT is no URL that starts with https:// or http://")
	}
	u.User = nil
	return u, nil
}

func tokenPath() string {
	home := cmp.Or(os.Getenv("HF_HOME"), filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), "~/.cache"), "huggingface"))
	file := cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(home, "token"))
	if rest, inHome := strings.CutPrefix(file, "~/"); inHome {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	return file
}

func readToken(file string) (string, error) {
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrPermission) {
		return "", fmt.Errorf("reading the token: %w; HF_TOKEN or HF_HOME can name another", err)
	}
	return cleanToken(strings.TrimPrefix(string(text), "\ufeff"), file)
}

func cleanToken(text, from string) (string, error) {
	token := strings.TrimSpace(text)
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("the token in %s is not one word of ASCII", from)
	}
	return token, nil
}

// currentToken returns the token to send, or "".
func (s *Settings) currentToken() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.invalid {
		return ""
	}
	return s.token
}

// send calls do with the user's token. If the Hub refuses, it tries again with the token
// that is now in the file, if that differs. If the Hub calls the token invalid, it tries
// without one, and fails if the data is not public.
func (s *Settings) send(log *slog.Logger, do func(fetch.Credential) (*http.Response, error)) (*http.Response, error) {
	token := s.currentToken()
	resp, err := do(s.credential(token))
	if err != nil || !s.isRefusal(resp) {
		return resp, err
	}
	if renewed := s.renew(); renewed != token {
		fetch.Discard(resp)
		token = renewed
		resp, err = do(s.credential(token))
		if err != nil || !s.isRefusal(resp) {
			return resp, err
		}
	}
	if token == "" || !strings.HasPrefix(resp.Header.Get("X-Error-Message"), "Invalid credentials") {
		return resp, nil
	}
	// With such a token the Hub serves not even public data.
	fetch.Discard(resp)
	if resp, err = do(fetch.Credential{}); err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden {
		fetch.Discard(resp)
		return nil, fmt.Errorf("the Hub says that the token in %s is invalid or has expired; run `hf auth login`, or set HF_TOKEN to another", s.tokenFrom)
	}
	s.markInvalid(token)
	s.warning.Do(func() {
		log.Warn("going on without a token, since the Hub says that it is invalid or has expired", "token_in", s.tokenFrom)
	})
	return resp, nil
}

func (s *Settings) isRefusal(resp *http.Response) bool {
	return resp.StatusCode/100 == 4 && fetch.SameOrigin(resp.Request.URL, s.endpoint)
}

func (s *Settings) credential(token string) fetch.Credential {
	if token == "" {
		return fetch.Credential{}
	}
	return fetch.Credential{Origin: s.endpoint, Value: "Bearer " + token}
}

// renew rereads the token's file, and returns the current token. `hf auth login` saves a
// token that expires, and the Hub's client then replaces it in the file.
func (s *Settings) renew() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isFile {
		saved, _ := readToken(s.tokenFrom) // may be empty while the Hub's client rewrites it
		s.token = cmp.Or(saved, s.token)
	}
	s.invalid = false
	return s.token
}

func (s *Settings) markInvalid(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.invalid = s.token == token
}

// advice says what to do about the token when the Hub refuses a repository.
func (s *Settings) advice() string {
	switch {
	case s.tokenFrom == noTokenVariable:
		return "unset " + noTokenVariable + ", and set HF_TOKEN to a token that may read it"
	case s.currentToken() == "":
		return "set HF_TOKEN to a token that may read it"
	}
	return fmt.Sprintf("the token in %s may not read it or has expired, so set HF_TOKEN to another", s.tokenFrom)
}

// quota returns one of the Hub's two quotas.
func (s *Settings) quota(name string) fetch.Quota {
	q := fetch.Quota{Name: name + " to the Hub"}
	if s.currentToken() == "" {
		q.Advice = "without a token, all users of this network address share one quota; set HF_TOKEN for your own"
	}
	return q
}
