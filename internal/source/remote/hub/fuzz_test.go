package hub

import (
	"io/fs"
	"net/http"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"hf://datasets/a/b", "hf://datasets/a/b@refs/pr/3/c d/", "hf://datasets/a/b@x%2Fy/../..", "hf://a/b", "https://hf.co/datasets/a/b/blob/refs%2Fpr%2F1/c%20d?e"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := Parse(text)
		if link, isLink := ParseLink(text); isLink {
			a = link
		} else if err != nil {
			return
		}
		if again, err := Parse(a.String()); err != nil || again.Repo != a.Repo || again.String() != a.String() || !fs.ValidPath(a.Repo) || !fs.ValidPath(a.Path) {
			t.Errorf("%+v reads back as %+v, %v", a, again, err)
		}
	})
}

func FuzzNextQuery(f *testing.F) {
	f.Add(`<https://h/a?cursor=1>; rel="prev", <https://h/a?cursor=3>; rel="next"`)
	f.Fuzz(func(t *testing.T, link string) {
		if query, err := nextQuery(http.Header{"Link": {link}}); err == nil && !strings.Contains(link, query) {
			t.Errorf("got %q", query)
		}
	})
}
