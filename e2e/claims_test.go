package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// unwrittenArray writes only the metadata of an array called "a". Its arguments are JSON.
func unwrittenArray(t *testing.T, length, chunk int64, dataType, fill, codec, attributes string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "a")
	noError(t, os.Mkdir(dir, 0o755))
	metadata := fmt.Sprintf(`{"zarr_format": 3, "node_type": "array", "shape": [%d], "data_type": %s, "fill_value": %s,
		"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [%d]}},
		"chunk_key_encoding": {"name": "default"}, "codecs": [%s], "attributes": %s}`, length, dataType, fill, chunk, codec, attributes)
	noError(t, os.WriteFile(filepath.Join(dir, "zarr.json"), []byte(metadata), 0o600))
	return dir
}

func TestDeeplyNestedAttributesAreServedAsTheyAre(t *testing.T) {
	attributes := `{"a": ` + strings.Repeat("[", 9000) + strings.Repeat("]", 9000) + "}"
	dir := unwrittenArray(t, 4, 4, `"int32"`, "0", `"bytes"`, attributes)
	if got := shardfs(t, "cat", dir, "arrays/a.attrs.json").succeeded(t); got != attributes+"\n" {
		t.Errorf("%d bytes of attributes became %d", len(attributes), len(got))
	}
}

func TestListingTextDoesNotLookForEachAbsentChunk(t *testing.T) {
	dir := unwrittenArray(t, 1<<30, 1, `"string"`, `"ab"`, `"vlen-utf8"`, "{}")
	if got, want := shardfs(t, "ls", "-l", dir, "arrays").succeeded(t), fmt.Sprint(" ", 128+8<<30, " "); !strings.Contains(got, want) {
		t.Errorf("got %q, want a size of%s", got, want)
	}
}

func TestTooManyBatchesToWalkCanStillBeReadByName(t *testing.T) {
	dir := unwrittenArray(t, 1<<40, 1<<20, `"int32"`, "7", `"bytes"`, "{}")
	for _, args := range [][]string{{"export", "--dry-run", dir}, {"verify", dir}, {"ls", dir, "batches/a/ordered"}} {
		shardfs(t, append([]string{args[0], "--batch-size", "1"}, args[1:]...)...).failed(t, 1, "ordered", "1099511627776 entries, over the limit")
	}
	if got := shardfs(t, "cat", "--batch-size", "1", dir, "batches/a/ordered/1099511627775/a.npy").succeeded(t); !strings.HasSuffix(got, "\n\x07\x00\x00\x00") {
		t.Errorf("the last batch is %q", got)
	}
}
