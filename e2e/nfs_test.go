package e2e

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// `make test-guest` sets these up.
var (
	nfsExport = flag.String("nfs-export", "", "a folder that this machine exports over NFS; the tests write below it")
	nfsMounts = flag.String("nfs-mounts", "", "where that export is mounted, separated by commas")
)

// serverSideChanges put the folder fresh in the place of shard.
var serverSideChanges = map[string]func(t *testing.T, shard, fresh string){
	"replaced": func(t *testing.T, shard, fresh string) {
		noError(t, os.RemoveAll(shard))
		noError(t, os.Rename(fresh, shard))
	},
	"overwritten": func(t *testing.T, shard, fresh string) {
		finish(t, command(t, "cp", "-R", fresh+"/.", shard)).succeeded(t)
	},
}

// An nfsCase is a new folder that is changed on the server and read through NFS.
// The client does not see the writes, so its caches go on showing the old state.
type nfsCase struct {
	onServer, onClient string
	change             func(t *testing.T, shard, fresh string)
}

// onNFS runs a test for each mount of the export and each kind of change.
func onNFS(t *testing.T, test func(*testing.T, nfsCase)) {
	if *nfsExport == "" {
		t.Skip("runs with -nfs-export and -nfs-mounts")
	}
	for client := range strings.SplitSeq(*nfsMounts, ",") {
		for name, change := range serverSideChanges {
			t.Run(filepath.Base(client)+"/"+name, func(t *testing.T) {
				// Made through the client, which may have cached the export's listing.
				onClient, err := os.MkdirTemp(client, "case") //nolint:usetesting // it must be in the export
				noError(t, err)
				onServer := filepath.Join(*nfsExport, filepath.Base(onClient))
				t.Cleanup(func() { noError(t, os.RemoveAll(onServer)) })
				test(t, nfsCase{onServer, onClient, change})
			})
		}
	}
}

func isSourceError(err error) bool {
	return errors.Is(err, syscall.ESTALE) || errors.Is(err, syscall.EIO)
}

func TestNFSOpenFileNeverMixesVersions(t *testing.T) {
	// With equal sizes, only the files' times tell the versions apart.
	before, after := newBigShard(0), newBigShard(1)
	after = &bigShard{before.examples, after.stored[:len(before.stored)], after.layer[:len(before.layer)]}
	onNFS(t, func(t *testing.T, c nfsCase) {
		cache, fresh := before.write(t, c.onServer+"/cache"), after.write(t, c.onServer+"/fresh")
		point := mount(t, c.onClient+"/cache")
		path := filepath.Join(point, bigLayer)
		file, head := holdOpen(t, path), make([]byte, 4096)
		_, err := io.ReadFull(file, head)
		noError(t, err)

		c.change(t, filepath.Join(cache, bigDir), filepath.Join(fresh, bigDir))

		rest, err := io.ReadAll(file)
		got := slices.Concat(head, rest)
		t.Logf("read %d of %d bytes, then: %v", len(got), npyHeader+len(before.layer), err)
		if !bytes.HasPrefix(before.layer, got[npyHeader:]) {
			t.Error("the open file gave bytes that are not the old version's")
		} else if !before.matches(got) && !isSourceError(err) {
			t.Error("the open file ended early without EIO or ESTALE")
		}
		shardfs(t, "refresh", point).succeeded(t)
		if !after.matches(contentOf(t, path)) {
			t.Error("after a refresh, the path does not lead to the new version")
		}
	})
}

func TestNFSCalculationNeverMixesVersions(t *testing.T) {
	const shard, calc = "p2/radicals/shard_0000_00.zarr", "p2/radicals/Li_0_2"
	onNFS(t, func(t *testing.T, c nfsCase) {
		store, fresh := c.onServer+"/store", c.onServer+"/fresh"
		for _, copied := range []string{store, fresh} {
			finish(t, command(t, "cp", "-R", sample("store"), copied)).succeeded(t)
		}
		// The orbitals are stored without compression or a checksum, so any bytes are valid.
		// Those of this calculation come first.
		orbitals := filepath.Join(fresh, shard, "cmo_a/c/0")
		data := contentOf(t, orbitals)
		for i := 0; i < 1024; i += 8 {
			data[i] ^= 1
		}
		noError(t, os.WriteFile(orbitals, data, 0o644))
		before, after := snapshotOf(t, filepath.Join(mount(t, store), calc)), snapshotOf(t, filepath.Join(mount(t, fresh), calc))
		if before["C_occ_a.npy"] == after["C_occ_a.npy"] {
			t.Fatal("the two versions have the same orbitals")
		}
		point := mount(t, c.onClient+"/store")
		dir := filepath.Join(point, calc)
		contentOf(t, filepath.Join(dir, "scalars.json"))
		noError(t, fs.WalkDir(os.DirFS(dir), ".", func(_ string, _ fs.DirEntry, err error) error { return err }))

		c.change(t, filepath.Join(store, shard), filepath.Join(fresh, shard))

		got, failures := takeSnapshot(dir)
		t.Logf("%d files were read, and %d failed", len(got), len(failures))
		for name, digest := range before {
			err := errors.Join(failures[name], failures[filepath.Dir(name)], failures["."])
			if got[name] != digest && !isSourceError(err) {
				t.Errorf("%s gave neither its old bytes nor EIO or ESTALE: %v", name, err)
			}
		}
		shardfs(t, "refresh", point).succeeded(t)
		snapshotOf(t, dir).mustEqual(t, after)
	})
}
