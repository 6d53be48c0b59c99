package sumlist

import (
	"crypto/sha256"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

func TestListsAreThoseOfSHA256Sum(t *testing.T) {
	t.Chdir(t.TempDir())
	names := []string{"plain", " two  spaces ", `back\slash\n`, "line\nbreak", "*star", "ü"}
	var list string
	for _, name := range names {
		list += Entry{name, sha256.Sum256([]byte(name))}.Line()
		if err := os.WriteFile(name, []byte(name), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := exec.Command("sha256sum", names...).Output(); err != nil || list != string(want) {
		t.Errorf("got\n%swant\n%s%v", list, want, err)
	}
	// A list may have been through Windows.
	if err := os.WriteFile("list", []byte(strings.ReplaceAll(list, "\n", "\r\n")+"\r\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	var read []string
	for entry, err := range Read("list") {
		if sum, _, unread := OfFile(entry.Path); err != nil || unread != nil || sum != entry.Sum {
			t.Errorf("%q: %v, %v", entry.Path, err, unread)
		}
		read = append(read, entry.Path)
	}
	if !slices.Equal(read, names) {
		t.Errorf("read %q", read)
	}
}

func TestFindTakesOnlyLists(t *testing.T) {
	dir := t.TempDir()
	for name := range strings.FieldsSeq("SHA256SUMS SHA256SUMS.1-of-3 SHA256SUMS.3-of-3 SHA256SUMS.1-of-3.bak SHA256SUMS.asc README") {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := Find(dir); err != nil || !slices.Equal(got, []parallel.Part{{Count: 1}, {Index: 1, Count: 3}}) {
		t.Errorf("found %v, %v", got, err)
	}
}

func FuzzParseLine(f *testing.F) {
	f.Add(`\` + strings.Repeat("0a", 32) + ` *a\\b\nc`)
	f.Add(strings.Repeat("0a", 32) + "  ../outside")
	f.Fuzz(func(t *testing.T, line string) {
		entry, ok := parseLine(line)
		if !ok {
			return
		}
		if again, _ := parseLine(strings.TrimSuffix(entry.Line(), "\n")); again != entry || strings.HasPrefix(entry.Path, "../") {
			t.Errorf("%q is read back as %q", entry.Path, again.Path)
		}
	})
}
