package e2e

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sbinet/npyio"
)

func loadFlat[T any](t *testing.T, path ...string) (values []T) {
	t.Helper()
	noError(t, npyio.Read(bytes.NewReader(contentOf(t, filepath.Join(path...))), &values))
	return values
}

func TestTargetStdScalesFeatures(t *testing.T) {
	plain := loadFlat[float32](t, mount(t, sample("scgpt.h5")), "features/scgpt/features.npy")
	doubled := loadFlat[float32](t, mount(t, "--target-std", "2", sample("scgpt.h5")), "features/scgpt/cells/zelle_ü.npy")
	if len(doubled) != 6*20 || !slices.EqualFunc(plain[4*6*20:], doubled, func(a, b float32) bool { return 2*a == b }) {
		t.Errorf("the last cell is %v", doubled)
	}
	shardfs(t, "ls", "--target-std", "nan", sample("scgpt.h5"), "/").failed(t, 2, "--target-std")
}

// wipeCell zeroes the counts of a cell in the sample's dense file, whose matrix
// comes first after the 2 KiB that libhdf5 keeps for metadata.
func wipeCell(t *testing.T, experiment string, row int) {
	t.Helper()
	const start, rowSize = 2048, 26 * 4
	path := filepath.Join(experiment, "data/raw/k562.h5ad")
	data := contentOf(t, path)
	clear(data[start+row*rowSize:][:rowSize])
	noError(t, os.WriteFile(path, data, 0o600))
}

// textBelow returns the names and the contents of all files below root, without
// the zeros that pad NumPy's characters.
func textBelow(t *testing.T, root string) string {
	t.Helper()
	var text strings.Builder
	noError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		text.WriteString(path)
		if err == nil && !entry.IsDir() {
			text.Write(bytes.ReplaceAll(contentOf(t, path), []byte{0}, nil))
		}
		return err
	}))
	return text.String()
}

func TestNoCommandRevealsASealedCell(t *testing.T) {
	const sealedBarcode, sealedRow, sealedTarget = "ACGT14-1", 14, "RPL3"
	experiment, exported := copySample(t, "replogle"), t.TempDir()
	wipeCell(t, experiment, sealedRow)
	point := mount(t, "--epochs", "1", experiment)
	seen := textBelow(t, point) + daemonLog(t, point)
	for _, args := range [][]string{
		{"info", experiment}, {"info", "--json", experiment}, {"verify", experiment},
		{"export", "--to", exported, experiment}, {"ls", experiment, "cells/replogle"},
	} {
		r := shardfs(t, args...)
		seen += r.succeeded(t) + r.stderr
	}
	seen += textBelow(t, exported)
	if !strings.Contains(seen, "ACGT04-1") {
		t.Error("an admitted cell is nowhere to be seen")
	}
	for _, secret := range []string{sealedBarcode, sealedTarget, "iid_test", "_ood_", "TGCA02-1"} {
		if strings.Contains(seen, secret) {
			t.Errorf("%s was revealed", secret)
		}
	}
	const sealedFile = "cells/replogle/iid_test/source_row.npy"
	shardfs(t, "cat", experiment, sealedFile).failed(t, 1, "no such file")
	if rows := shardfs(t, "cat", "--all-roles", experiment, sealedFile).succeeded(t); len(rows) != 128+6*8 {
		t.Errorf("with --all-roles the file is %q", rows)
	}
	if r := shardfs(t, "verify", "--all-roles", experiment); r.status != 1 || !strings.Contains(r.stdout+r.stderr, sealedBarcode) {
		t.Errorf("with --all-roles verify gives %+v", r)
	}
}

func TestACellWithoutCountsIsEIO(t *testing.T) {
	experiment := copySample(t, "replogle")
	wipeCell(t, experiment, 4)
	point := mount(t, experiment)
	if _, err := os.ReadFile(filepath.Join(point, "cells/replogle/control_train/by_id/K562|1|ACGT04-1/values.npy")); !errors.Is(err, syscall.EIO) {
		t.Errorf("got %v", err)
	}
	if log := daemonLog(t, point); !strings.Contains(log, "K562|1|ACGT04-1") || !strings.Contains(log, "k562.h5ad") {
		t.Errorf("the log is %s", log)
	}
	if ids := loadFlat[int64](t, point, "cells/replogle/dynamics_train/gene_ids.npy"); len(ids) != 15*12 {
		t.Errorf("another role has %d tokens", len(ids))
	}
}

func TestPrepareMakesAnExperimentMountable(t *testing.T) {
	const manifest = "manifests/replogle_v1.json"
	experiment := copySample(t, "replogle")
	noError(t, os.RemoveAll(filepath.Join(experiment, "manifests")))
	shardfs(t, "mount", experiment, mountpoint(t)).failed(t, 1, "shardfs prepare")
	shardfs(t, "prepare", experiment).succeeded(t)
	if got := contentOf(t, filepath.Join(experiment, manifest)); !bytes.Equal(got, contentOf(t, sample("replogle/"+manifest))) {
		t.Errorf("the manifest is\n%s", got)
	}
	shardfs(t, "prepare", experiment).failed(t, 1, "--force")
	shardfs(t, "prepare", experiment, "--force").succeeded(t)
	shardfs(t, "prepare", t.TempDir()).failed(t, 1, "configs/replogle.yaml")
	shardfs(t, "prepare").failed(t, 2, "EXPERIMENT")
	if seeds := loadFlat[uint64](t, mount(t, "--epochs", "1", experiment), "cells/replogle/control_train/masking_seed/0.npy"); len(seeds) != 6 {
		t.Errorf("the masking seeds are %v", seeds)
	}
}

func TestAnEditedSplitIsRefused(t *testing.T) {
	experiment := copySample(t, "replogle")
	if r := shardfs(t, "ls", experiment, "cells/replogle"); r.status != 0 || r.stderr != "" {
		t.Fatalf("the sample gives %+v", r)
	}
	path := experiment + "/manifests/replogle_v1.json"
	noError(t, os.WriteFile(path, []byte(strings.Replace(string(contentOf(t, path)), `"seed": `, `"seed": 1`, 1)), 0o644))
	shardfs(t, "ls", experiment, "cells/replogle").failed(t, 1, "does not fit its sha256")
	shardfs(t, "ls", "--lenient", experiment, "cells/replogle").failed(t, 0, "does not fit its sha256")
}
