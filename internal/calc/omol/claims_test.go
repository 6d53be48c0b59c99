package omol

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/calc/omol/storetest"
)

func TestAMatrixInCountlessChunksIsRefused(t *testing.T) {
	f := newFixture(t, storetest.Calcs("a", 1, 800))
	metadata := `{"zarr_format": 3, "node_type": "array", "shape": [320400], "data_type": "int32", "fill_value": 0, "codecs": ["bytes"],
		"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [1]}}, "chunk_key_encoding": {"name": "default"}}`
	if err := os.WriteFile(filepath.Join(f.shard(0), "fock_a", metadataName), []byte(metadata), 0o644); err != nil {
		t.Fatal(err)
	}
	listing, _, _ := f.open()
	if _, err := readFock(listing.Calc(0)); err == nil || !strings.Contains(err.Error(), "fock_a: one file would take 320400 chunks, over the limit") {
		t.Errorf("got %v", err)
	}
}
