package remote

import (
	"io/fs"
	"path"
	"strings"
	"testing"
)

// FuzzListedNames checks that whatever a listing says, the tree has only names
// that stay inside it, and that no file is passed over.
func FuzzListedNames(f *testing.F) {
	f.Add("top", "top/a\ntop/a/b\ntop/../c\n/d\ntop//e\ntop/")
	f.Add(".", "..\n.\na/./b")
	f.Fuzz(func(t *testing.T, dir, names string) {
		root := &folder{}
		for i, name := range strings.Split(names, "\n") {
			file := File{Name: name, IsDir: i%2 == 1, Size: 1}
			checked, err := checkPage(dir, []File{file}, i%3 == 0)
			if err == nil && len(checked) == 0 && !file.IsDir {
				t.Fatalf("the file %q was passed over", name)
			}
			for _, file := range checked {
				root.add(file, false)
			}
		}
		var check func(*folder)
		check = func(f *folder) {
			for name, child := range f.children {
				if !fs.ValidPath(name) || name == "." || name != path.Base(name) || strings.Contains(name, "\x00") {
					t.Fatalf("got the name %q", name)
				}
				if child.folder != nil {
					check(child.folder)
				}
			}
		}
		check(root)
	})
}
