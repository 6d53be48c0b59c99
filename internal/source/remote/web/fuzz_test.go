package web

import (
	"io/fs"
	"net/url"
	"path"
	"strings"
	"testing"
)

func FuzzLayout(f *testing.F) {
	f.Add(".zgroup", "g/x/.zarray")
	f.Add("g/zarr.json", "../y")
	f.Fuzz(func(t *testing.T, first, second string) {
		l, _ := layoutOf([]Document{{Path: first}, {Path: second, OfArray: true}})
		for name := range l {
			if !fs.ValidPath(name) || l[path.Dir(name)] == nil {
				t.Errorf("got the folder %q", name)
			}
		}
	})
}

func FuzzCredentialsAreNotShown(f *testing.F) {
	f.Add("pass", "a/b")
	f.Add("1/?#@", "")
	f.Fuzz(func(t *testing.T, password, dir string) {
		// With an @ of its own, a password could make a sound URL of another host.
		password = strings.ReplaceAll(password, "@", "")
		a, err := Parse("https://user:" + password + "SECRET@host/" + url.PathEscape(dir) + "?SECRET")
		if err == nil && !strings.Contains(dir, "SECRET") && strings.Contains(a.String(), "SECRET") {
			t.Errorf("got %s", a)
		}
	})
}
