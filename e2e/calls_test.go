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
		"--exclude-ids", textFile(t, "O2_0_3"), "--where", `formula not in ["H2O", "FH"]`, "--where", `"O" in elements`)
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
	mounted.succeeded(t)
	if strings.Count(mounted.stderr, "flag=--tier ignored=p1 used=p2") != 1 {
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

func TestMistypedPathsGetTheNearestOne(t *testing.T) {
	t.Parallel()
	shardfs(t, "cat", sample("store"), "/p2/radical/oh_0_2/fock_b").failed(t, 1, `did you mean "p2/radicals/OH_0_2/fock_b.npy"?`)
	shardfs(t, "ls", sample("acts"), "acts/tyo").failed(t, 1, `did you mean "acts/toy"?`)
}

func TestArgumentsThatAreSplitWronglyGetAdvice(t *testing.T) {
	t.Parallel()
	shardfs(t, "ls", sample("store")+"/p2/radicals/OH_0_2").failed(t, 1, "no such file", "goes after its source")
	shardfs(t, "select", "--where", "charge", "==", "0", sample("store")).failed(t, 2, "in quotes")
}

func TestVerifyOfNothingFails(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	export(t, out, sample("store"), "--dataset", "radicals")
	shardfs(t, "verify", out).failed(t, 1, "--checksums")
	shardfs(t, "verify", out, sample("acts")).failed(t, 1, "--checksums")
	layers := t.TempDir()
	export(t, layers, sample("acts"))
	shardfs(t, "verify", layers).failed(t, 1, "--checksums")
	for _, part := range []string{"0/1", "1/2"} {
		shardfs(t, "verify", sample("store"), "--part", part, "--where", "nbas < 0").failed(t, 1, "nothing to check")
		shardfs(t, "verify", sample("store"), "--part", part, "--where", "!is_uhf", "--only", "fock_b.npy").failed(t, 1, "nothing to check")
	}
	if got := shardfs(t, "verify", sample("store"), "--sample", "1", "--part", "9/10").succeeded(t); !strings.Contains(got, "read 0 files") {
		t.Errorf("the last part is not empty: %s", got)
	}
}

func TestAForgottenMountpointHidesNoSource(t *testing.T) {
	t.Parallel()
	point := mountpoint(t)
	for _, name := range []string{"store", "acts", "training.zarr", "scgpt.h5", "replogle"} {
		last := copySample(t, name)
		t.Cleanup(func() { shardfs(t, "unmount", "--lazy", last) })
		shardfs(t, "mount", sample("store"), last).failed(t, 2, "MOUNTPOINT", last)
		shardfs(t, "run", sample("store"), "name="+last, "--", "true").failed(t, 2, "MOUNTPOINT", last)
	}
	noError(t, os.MkdirAll(point+"/p2/notes", 0o755))
	shardfs(t, "mount", sample("acts"), point).succeeded(t)
}

func TestAFlagThatAppliesToNoSourceGetsAWarning(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--density", "--with=pyscf", "--partial", "--target-std=2", "--all-roles", "--float32", "--batch-budget=2", "--epochs=2", "--seed=1", "--sample-seed=1"} {
		name, _, _ := strings.Cut(flag, "=")
		shardfs(t, "ls", flag, sample("acts")).failed(t, 0, "applies to no source", name)
	}
	quiet := shardfs(t, "ls", "--density", "--batch-size=2", "--epochs=2", "--seed=1", sample("store"), sample("training.zarr"), "/")
	quiet.succeeded(t)
	if quiet.stderr != "" {
		t.Error(quiet.stderr)
	}
}

func TestTablesHaveTheFormula(t *testing.T) {
	t.Parallel()
	got := shardfs(t, "cat", sample("store"), "--where", `"O" in elements`, "tables/p1/radicals/formula.npy").succeeded(t)
	if !strings.Contains(got, "'<U3'") || !strings.HasSuffix(strings.ReplaceAll(got, "\x00", ""), "\nHOO2H2O") {
		t.Errorf("got %q", got)
	}
}
