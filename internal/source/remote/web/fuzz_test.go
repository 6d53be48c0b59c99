package web

import (
	"io/fs"
	"net/url"
	"path"
	"strings"
	"testing"
)

func FuzzLayout(f *testing.F) {
	f.Add([]byte(`{"node_type": "group", "consolidated_metadata": {"metadata": {"g/x": {"node_type": "array", "fill_value": NaN}}}}`))
	f.Add([]byte(`{"metadata": {".zgroup": {}, "g/x/.zarray": {}, "../y": 1}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, parse := range []func([]byte) (layout, error){parseV3, parseV2} {
			l, _ := parse(text)
			for name := range l {
				if !fs.ValidPath(name) || l[path.Dir(name)] == nil {
					t.Errorf("got the folder %q", name)
				}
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
