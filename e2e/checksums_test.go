package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
)

// mustVerify checks an export with sha256sum, and with verify, which also finds unlisted files.
func mustVerify(t *testing.T, dir string) {
	t.Helper()
	cmd := command(t, "sh", "-c", "cat SHA256SUMS* | sha256sum --quiet --strict -c")
	cmd.Dir = dir
	finish(t, cmd).succeeded(t)
	shardfs(t, "verify", dir).succeeded(t)
}

func TestChecksumsFollowEveryExport(t *testing.T) {
	t.Parallel()
	store, to := t.TempDir(), t.TempDir()
	calcs := storetest.Calcs(`back\slash `, 3, 4)
	calcs[0].UHF = true
	storetest.Shard{Calcs: calcs}.Write(t, store+"/p2/d/s.zarr")
	export(t, to, store, "--only", "coords.npy")
	export(t, to, store, "--only", "fock_?.npy", "--checksums")
	mustVerify(t, to)
	for _, part := range []string{"0/2", "1/2"} {
		export(t, to, store, sample("acts"), "--checksums", "--part", part)
	}
	mustVerify(t, to)

	calcs[0].UHF, calcs[1].Seed = false, 9
	storetest.Shard{Calcs: calcs}.Write(t, store+"/p2/d/s.zarr")
	export(t, to, store, "--only", "eps_a.npy")
	export(t, to, store, "--format", "npz")
	mustVerify(t, to)
}

func TestVerifyFindsEveryHarmToAnExport(t *testing.T) {
	t.Parallel()
	const victim = "/p2/radicals/OH_0_2/fock_a.npy"
	for want, harm := range map[string]func(to string) error{
		"no such file": func(to string) error { return os.Remove(to + victim) },
		"SHA-256 is not": func(to string) error {
			info, err := os.Stat(to + victim)
			noError(t, err)
			noError(t, os.WriteFile(to+victim, make([]byte, info.Size()), 0o644))
			return os.Chtimes(to+victim, info.ModTime(), info.ModTime())
		},
		"on no checksum list":     func(to string) error { return os.Truncate(to+"/SHA256SUMS.1-of-2", 0) },
		"lacks SHA256SUMS.1-of-2": func(to string) error { return os.Remove(to + "/SHA256SUMS.1-of-2") },
		"line 1 is not a SHA-2":   func(to string) error { return os.Truncate(to+"/SHA256SUMS.0-of-2", 20) },
	} {
		to := t.TempDir()
		for _, part := range []string{"0/2", "1/2"} {
			export(t, to, sample("store"), "--only", "fock_a.npy", "--checksums", "--part", part)
		}
		mustVerify(t, to)
		noError(t, harm(to))
		if got := shardfs(t, "verify", to); got.status != 1 || !strings.Contains(got.stdout, want) {
			t.Errorf("want %q, got %+v", want, got)
		}
	}
}

func TestASourceWithAListOfItsOwnIsStillRead(t *testing.T) {
	t.Parallel()
	store := copySample(t, "store")
	noError(t, os.Truncate(filepath.Join(store, damagedShard, "fock_a/c/0"), 100))
	finish(t, command(t, "sh", "-c", `cd "$0" && find p1 p2 -type f | xargs sha256sum > SHA256SUMS`, store)).succeeded(t)
	shardfs(t, "verify", store).failed(t, 1)
}

func TestTarIsCompressedByItsName(t *testing.T) {
	t.Parallel()
	for suffix, program := range map[string]string{".tar": "cat", ".tar.gz": "gzip -d", ".tgz": "gzip -d", ".tar.zst": "zstd -d"} {
		t.Run(suffix, func(t *testing.T) {
			if _, err := exec.LookPath(strings.Fields(program)[0]); err != nil {
				t.Skip(err)
			}
			archive, unpacked, want := t.TempDir()+"/all"+suffix, t.TempDir(), t.TempDir()
			export(t, want, sample("store"), "--dataset", "radicals", "--checksums")
			export(t, archive, sample("store"), "--dataset", "radicals", "--checksums", "--format", "tar")
			finish(t, command(t, "bash", "-c", `set -o pipefail; `+program+` < "$0" | tar -xC "$1"`, archive, unpacked)).succeeded(t)
			snapshotOf(t, unpacked).mustEqual(t, snapshotOf(t, want))
		})
	}
}

func TestAFileOnTwoListsIsVerifiedOnce(t *testing.T) {
	t.Parallel()
	once, twice := t.TempDir(), t.TempDir()
	export(t, twice, sample("store"), "--checksums", "--part", "0/3")
	counts := make([]string, 2)
	for i, to := range []string{once, twice} {
		export(t, to, sample("store"), "--checksums")
		r := shardfs(t, "verify", to)
		counts[i] = regexp.MustCompile(`[\d,]+ files`).FindString(r.succeeded(t) + r.stderr)
	}
	if counts[0] == "" || counts[1] != counts[0] {
		t.Errorf("verify counts %q", counts)
	}
}
