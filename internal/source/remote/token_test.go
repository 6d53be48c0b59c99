package remote_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
)

// asPublic lets a request to the Hub pass without a token.
func asPublic(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if !isSigned(r) && !strings.Contains(r.URL.Path, remotetest.CDN) {
		r.Header.Set("Authorization", "Bearer "+remotetest.Token)
	}
	next.ServeHTTP(w, r)
}

func TestTheTokenIsFoundWhereTheHubsClientLooks(t *testing.T) {
	server := remotetest.NewHub(t, files{"f": []byte("abc")}).Server
	for variable, file := range map[string]string{"HF_TOKEN_PATH": "", "HF_HOME": "token", "XDG_CACHE_HOME": "huggingface/token", "HOME": ".cache/huggingface/token"} {
		t.Run(variable, func(t *testing.T) {
			server.Setenv(t)
			for _, name := range []string{"HF_TOKEN", "HF_HOME", "XDG_CACHE_HOME"} {
				t.Setenv(name, "")
			}
			value := t.TempDir() + "/x"
			t.Setenv(variable, value)
			path := filepath.Join(value, file)
			must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(remotetest.Token+"\r\n"), 0o600)))
			c, err := tryConnect(t, server.URL, options{})
			must(t, err)
			c.wantFile(t, "f", []byte("abc"))
		})
	}
	server.Env = append(server.Env, "HF_TOKEN=", "HUGGING_FACE_HUB_TOKEN="+remotetest.Token)
	connect(t, server, options{}).wantFile(t, "f", []byte("abc"))
}

func TestTheTokenCanBeTurnedOff(t *testing.T) {
	server := remotetest.NewHub(t, nil).Server
	server.Env = append(server.Env, "HF_HUB_DISABLE_IMPLICIT_TOKEN=true")
	_, err := connect(t, server, options{}).root.Stat()
	wantUnavailable(t, err, "unset HF_HUB_DISABLE_IMPLICIT_TOKEN")
	if slices.ContainsFunc(server.TakeRequests(), isSigned) {
		t.Error("it was sent")
	}
}

// expiring makes the Hub report every token but the right one as invalid.
func expiring(otherwise remotetest.Hook) remotetest.Hook {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isSigned(r) && r.Header.Get("Authorization") != "Bearer "+remotetest.Token {
			w.Header().Set("X-Error-Message", "Invalid credentials in Authorization header")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		otherwise(w, r, next)
	}
}

func TestAnExpiredTokenIsNamedAndARenewedOneIsTaken(t *testing.T) {
	server, file := remotetest.NewHub(t, files{"f": []byte("abc")}).Server, filepath.Join(t.TempDir(), "token")
	server.Env = append(server.Env, "HF_TOKEN=", "HF_TOKEN_PATH="+file)
	server.Intercept(expiring(func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) }))
	must(t, os.WriteFile(file, []byte("hf_secretButOld"), 0o600))
	c := connect(t, server, options{})
	_, err := c.read("f")
	wantUnavailable(t, err, file, "has expired", "hf auth login")
	if strings.Contains(err.Error(), "its name") {
		t.Errorf("the name is blamed: %v", err)
	}
	must(t, os.WriteFile(file, []byte(remotetest.Token), 0o600))
	c.wantFile(t, "f", []byte("abc"))
}

func TestPublicDataIsReadInSpiteOfAnExpiredToken(t *testing.T) {
	server := remotetest.NewHub(t, files{"f": []byte("abc")}).Server
	server.Env = append(server.Env, "HF_TOKEN=hf_secretButOld")
	server.Intercept(expiring(asPublic))
	c := connect(t, server, options{})
	c.wantFile(t, "f", []byte("abc"))
	wantWords(t, c.log.String(), "without a token", "HF_TOKEN")
	if slices.ContainsFunc(server.TakeRequests()[1:], isSigned) {
		t.Error("the token was sent again")
	}
}
