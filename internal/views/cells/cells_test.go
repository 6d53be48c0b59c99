package cells

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/format/h5ad"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/sourcetest"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/views"
)

const (
	samplePath = "../../../testdata/replogle"
	denseFile  = rawFolder + "/k562.h5ad"
	headerSize = 128
	// Rows of denseFile.
	firstControl, firstSealed = 4, 2
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func rootAt(t *testing.T, path string) source.Path { return sourcetest.Open(t, path, 8<<20) }

func open(t *testing.T, path string, opts Options) (fs.FS, error) {
	view, err := Open(sourcetest.NewLog().Log, "replogle", rootAt(t, path), opts)
	if err != nil {
		return nil, err
	}
	return tree.FS(view.Grafts[0].Node.(views.Dir)), nil
}

func copySample(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(samplePath)); err != nil {
		t.Fatal(err)
	}
	return dir
}

func replace(t *testing.T, dir, file, old, replacement string) {
	t.Helper()
	path := filepath.Join(dir, file)
	data := must(os.ReadFile(path))
	if !bytes.Contains(data, []byte(old)) {
		t.Fatalf("%s lacks %q", file, old)
	}
	if err := os.WriteFile(path, bytes.Replace(data, []byte(old), []byte(replacement), 1), 0o600); err != nil {
		t.Fatal(err)
	}
}

// setCounts sets every count in a row of denseFile.
func setCounts(t *testing.T, dir string, row int, count float32) {
	t.Helper()
	x := must(h5ad.Open(rootAt(t, filepath.Join(dir, denseFile)))).X
	old := make([]float32, x.Genes)
	if err := h5ad.ReadRows(x, old, row); err != nil {
		t.Fatal(err)
	}
	replace(t, dir, denseFile, string(array.Bytes(old)), string(array.Bytes(slices.Repeat([]float32{count}, x.Genes))))
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %q", err, words)
	}
}

// The expected values come from the experiment's own Python dataset.
func TestRolesAndTokens(t *testing.T) {
	files := must(open(t, samplePath, Options{AllRoles: true, Epochs: 2}))
	for role, want := range map[string]string{
		"control_train": "691c04a821b0defb", "control_inference": "0a935dc1a93eb569", "dynamics_train": "7218f334ec0699e1",
		"iid_test": "5212367721c4d5b0", "context_ood_test": "8d7933c0981934e7",
		"perturbation_ood_validation": "def6fdf0cc3984c3", "perturbation_ood_test": "9a2cbcfd147425e5",
		"double_ood_validation_locked": "647f79ef687546d1", "double_ood_test": "bcdcb9df44575ff9",
	} {
		if got := fmt.Sprintf("%.8x", sha256.Sum256(must(fs.ReadFile(files, role+"/gene_ids.npy")))); got != want {
			t.Errorf("%s has gene ids of digest %s, want %s", role, got, want)
		}
	}
	const a, b, c, d = 7.419180870056152, 6.908754825592041, 6.503788948059082, 5.812138557434082
	values, mask := array.Bytes([]float32{a, a, b, b, b, c, d, d, d, d, 0, 0}), []byte{10: 1, 11: 1}
	for path, want := range map[string][]byte{
		"values.npy": values, "by_id/K562|1|ACGT04-1/values.npy": values,
		"padding_mask.npy": mask, "by_id/K562|1|ACGT04-1/padding_mask.npy": mask,
		"source_row.npy":     array.Bytes([]int64{4, 10, 16, 25, 30, 34}),
		"masking_seed/1.npy": array.Bytes([]uint64{14996104642685954978}),
		"cell_id.npy":        array.Bytes([]rune("K562|1|ACGT04-1")),
	} {
		if got := must(fs.ReadFile(files, "control_train/"+path))[headerSize:]; !bytes.HasPrefix(got, want) {
			t.Errorf("%s starts with %v, want %v", path, got[:len(want)], want)
		}
	}
	meta := strings.Join(strings.Fields(string(must(fs.ReadFile(files, "control_train/by_id/K562|1|ACGT04-1/meta.json")))), "")
	if meta != `{"cell_id":"K562|1|ACGT04-1","context":"K562","target":"non-targeting","source_batch":"1","source_row":4,"role":"control_train"}` {
		t.Errorf("meta.json is %s", meta)
	}
}

func TestOnlyAdmittedRolesExistByDefault(t *testing.T) {
	files := must(open(t, samplePath, Options{}))
	if got := must(fs.Glob(files, "*")); !slices.Equal(got, []string{"control_inference", "control_train", "dynamics_train", "genes.npy"}) {
		t.Errorf("the top lists %q", got)
	}
	if err := fstest.TestFS(must(fs.Sub(files, "control_inference")), "values.npy"); err != nil {
		t.Error(err)
	}
}

func TestStackedRangesAgreeWithSingleCells(t *testing.T) {
	e := &experiment{log: sourcetest.NewLog().Log, cache: cache.New(8 << 20)}
	if err := e.load(rootAt(t, samplePath)); err != nil {
		t.Fatal(err)
	}
	stack := e.tokens.stack(e.byRole[dynamicsTrain])
	stack.blockCells = 4
	for _, field := range tokenFields {
		var want []byte
		for _, c := range stack.cells {
			row := make([]byte, e.tokens.width*field.dtype.Size)
			if err := e.tokens.single(c, field).Read(row, 0); err != nil {
				t.Fatal(err)
			}
			want = append(want, row...)
		}
		for first, size := 0, field.dtype.Size; first < len(want)/size; first += 7 {
			got := bytes.Repeat([]byte{0xAA}, min(len(want)-first*size, 100*size))
			if err := stack.field(field).Read(got, int64(first)); err != nil || !bytes.HasPrefix(want[first*size:], got) {
				t.Fatalf("%s differs from token %d; error %v", field.name, first, err)
			}
		}
	}
}

func TestABadCellSpoilsOnlyItself(t *testing.T) {
	dir := copySample(t)
	setCounts(t, dir, firstControl, 0)
	files := must(open(t, dir, Options{}))
	for _, path := range []string{"values.npy", "by_id/K562|1|ACGT04-1/gene_ids.npy"} {
		_, err := fs.ReadFile(files, "control_train/"+path)
		wantError(t, err, `k562.h5ad: cell "K562|1|ACGT04-1" cannot be tokenised: its counts sum to zero`)
	}
	const secondRow = headerSize + 12*4
	want := must(fs.ReadFile(must(open(t, samplePath, Options{})), "control_train/values.npy"))[secondRow:]
	got, file := make([]byte, len(want)), must(files.Open("control_train/values.npy"))
	defer io.Closer(file).Close()
	if _, err := file.(io.ReaderAt).ReadAt(got, secondRow); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the other cells differ; error %v", err)
	}
}

func TestRefusalsSayWhatDiffers(t *testing.T) {
	for _, c := range []struct{ file, old, replacement, want string }{
		{configFile, "seed: 7", "seed: 7 # lucky", "was made from a config with SHA-256"},
		{configFile, "controls_and_k562_dynamics_train_only", "all", `stage1.admission_policy must be "controls_and_k562_dynamics_train_only", but is the text "all"`},
		{configFile, "10_000", "1e4", "data.library_size must be a number (YAML 1.1 spells 1e4 as 1.0e+4)"},
		{configFile, "max_tokens: 12", "max_tokens: 0", "stage1.max_tokens must be an integer from 1 to 1048576, but is 0"},
		{configFile, "[K562, RPE1]", "[K562, HepG2]", "data.files.HepG2.filename must be text, but is missing"},
		{configFile, "[K562, RPE1]", "[K562, K562]", "data.contexts[1] must be a context not yet listed"},
		{configFile, "[K562, RPE1]", "[K562", "replogle.yaml: yaml: line"},
		{manifestFile, `"fit_cells": 27`, `"fit_cells": 28`, "genes.fit_cells is 28, but the raw files have 27"},
		{manifestFile, "ENSG003", "ENSG999", `lacks the gene "ENSG999"`},
		{manifestFile, "SF3B1", "MYC", `"MYC" is in both train and validation`},
		{manifestFile, `"seed"`, `"weed"`, "needs a seed"},
		{manifestFile, "{", "{}{", "text follows its JSON"},
		{manifestFile, "{", "[", "is not a manifest"},
		{denseFile, "ENSG004", "ENSG003", `has the gene "ENSG003" more than once`},
		{denseFile, "_index", "_indey", "has no attribute _index"},
	} {
		dir := copySample(t)
		replace(t, dir, c.file, c.old, c.replacement)
		_, err := open(t, dir, Options{})
		wantError(t, err, c.want)
	}
}

func TestRoleCountsAreCheckedOnlyWithAllRoles(t *testing.T) {
	dir := copySample(t)
	replace(t, dir, manifestFile, `"iid_test": 6`, `"iid_test": 5`)
	replace(t, dir, manifestFile, "{", "\ufeff{\r\n")
	must(open(t, dir, Options{}))
	_, err := open(t, dir, Options{AllRoles: true})
	wantError(t, err, `"iid_test" has 6 cells, not 5`)
}

func TestAnExperimentIsNeverLeftToAnotherView(t *testing.T) {
	dir := copySample(t)
	config := filepath.Join(dir, configFile)
	if err := os.Remove(filepath.Join(dir, manifestFile)); err != nil {
		t.Fatal(err)
	}
	_, err := open(t, dir, Options{})
	wantError(t, err, "run `shardfs prepare`")
	if err := errors.Join(os.Remove(config), os.Symlink("gone", config)); err != nil {
		t.Fatal(err)
	}
	_, err = open(t, dir, Options{})
	wantError(t, err, "replogle.yaml: is a link")
	if is, err := Is(sourcetest.Survey(t, rootAt(t, dir))); !is {
		t.Errorf("a dangling config makes it no experiment: %v", err)
	}
	if is, err := Is(sourcetest.Survey(t, rootAt(t, filepath.Join(dir, "data")))); is || err != nil {
		t.Errorf("a folder without a config gives %v", err)
	}
}

func TestPrepare(t *testing.T) {
	dir := copySample(t)
	path := filepath.Join(dir, manifestFile)
	want := must(os.ReadFile(path))
	replace(t, dir, manifestFile, "{", "edited")
	_, err := Prepare(rootAt(t, dir), PrepareOptions{})
	wantError(t, err, "--force replaces it")
	wantError(t, writeManifest(path, want, false), "--force replaces it") // as if it had appeared meanwhile

	setCounts(t, dir, firstSealed, 0) // a sealed cell must not affect the choice of genes
	if got := must(Prepare(rootAt(t, dir), PrepareOptions{Force: true})); got != (Prepared{path, 5, 16, 27}) {
		t.Errorf("got %+v", got)
	}
	if got := must(os.ReadFile(path)); !bytes.Equal(got, want) {
		t.Errorf("the manifest is\n%s", got)
	}
	if left := must(os.ReadDir(filepath.Dir(path))); len(left) != 1 {
		t.Errorf("the folder holds %v", left)
	}
}

func TestPrepareChecksEveryCount(t *testing.T) {
	for _, c := range []struct {
		row      int
		count    float32
		allRoles bool
		want     string
	}{
		{firstControl, 0.5, false, `cell "K562|1|ACGT04-1", in row 4: it has a count that is negative, fractional`},
		{firstControl, -1, false, "negative"},
		{firstControl, float32(math.NaN()), false, "not finite"},
		{firstControl, float32(math.Inf(1)), false, "not finite"},
		{firstControl, 0, false, "sum to zero"},
		{firstSealed, 99, false, "k562.h5ad: a sealed or excluded cell, which --all-roles names: its counts sum to more than its obs/UMI_count"},
		{firstSealed, 99, true, "ACGT02-1"},
	} {
		dir := copySample(t)
		setCounts(t, dir, c.row, c.count)
		_, err := Prepare(rootAt(t, dir), PrepareOptions{Force: true, AllRoles: c.allRoles})
		wantError(t, err, c.want)
	}
}
