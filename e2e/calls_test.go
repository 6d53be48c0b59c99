package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// textFile returns the path of a new file that holds text.
func textFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "list, with a space ")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestRepeatedSelectionsAllCount(t *testing.T) {
	t.Parallel()
	cmd := command(t, executable, "select", sample("store"), "--ids", "-", "--ids", textFile(t, "Li_0_2\nO2_0_3\n"), "--ids", "-",
		"--exclude-ids", textFile(t, "O2_0_3"), "--where", `formula not in ["H2O", "HF"]`, "--where", `"O" in elements`)
	cmd.Stdin = strings.NewReader("OH_0_2\nH2O_0_1\n")
	if got := finish(t, cmd).succeeded(t); got != "p2/radicals/OH_0_2\n" {
		t.Errorf("selected %q", got)
	}
	shardfs(t, "select", sample("store"), "--ids", "-", "--exclude-ids", "-").failed(t, 2, "standard input")
}

func TestRepeatedMountOptionsAllCount(t *testing.T) {
	t.Parallel()
	point := mountpoint(t)
	options := `ids="` + textFile(t, "OH_0_2") + `",ids="` + textFile(t, "O2_0_3\nLi_0_2") + `",where=calc_id!='Li_0_2',where=formula!='O2',tier=p1,tier=p2`
	mounted := shardfs(t, sample("store"), point, "-o", options)
	if mounted.succeeded(t); strings.Count(mounted.stderr, "flag=--tier ignored=p1 used=p2") != 1 {
		t.Errorf("want one warning of the repeated tier in:\n%s", mounted.stderr)
	}
	if names := string(contentOf(t, point+"/tables/p2/radicals/names.txt")); names != "OH_0_2\n" {
		t.Errorf("the mount has %q", names)
	}
}

func TestMistypedCallsGetTheNearestName(t *testing.T) {
	t.Parallel()
	for call, want := range map[string]string{
		"unmuont x":            `did you mean "unmount"?`,
		"help exprot":          `did you mean "export"?`,
		"select --wehre x y":   `no flag --wehre; did you mean "--where"?`,
		"mount --cache=1G x y": `did you mean "--cache-size"?`,
		"ls --to out x":        "it goes after export",
		"--sample 3 select x":  "it goes after mount",
		"--vrsion":             `did you mean "--version"?`,
	} {
		shardfs(t, strings.Fields(call)...).failed(t, 2, want)
	}
}
