package zip

import (
	"bytes"
	"compress/flate"
	"errors"
	"io"
	"testing"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/codec/inflate"
)

func TestCheckpointsOfManyEntriesAreBoundedAndSpread(t *testing.T) {
	const entries, steps, step, room = 5, 200, 32 << 10, 50
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestSpeed)
	_, err := w.Write(make([]byte, steps*step))
	must(t, errors.Join(err, w.Close()))
	input, c := io.NewSectionReader(bytes.NewReader(packed.Bytes()), 0, int64(packed.Len())), cache.New(1<<20)
	defer c.Close()

	table, points := checkpointTable{}, []*inflate.Point{inflate.Deflate.Start()}
	for i := range steps - 1 {
		next, err := points[i].Decode(make([]byte, step), input, c)
		must(t, err)
		points, table.limit = append(points, next), room*next.Size()
	}
	for owner := range cache.Owner(entries) {
		for _, point := range points[1:] {
			table.add(owner, steps*step, point)
			table.pause(owner, nil, point)
		}
	}
	if len(table.spaced) != room || len(table.paused) != maxPaused {
		t.Errorf("%d and %d checkpoints are kept", len(table.spaced), len(table.paused))
	}
	const widest = 2 * entries * steps / room * step
	for owner := range cache.Owner(entries) {
		for offset := int64(widest); offset < steps*step; offset += step {
			if point := table.before(owner, offset); point == nil || point.Offset() > offset || offset-point.Offset() > widest {
				t.Fatalf("entry %d has no checkpoint near %d", owner, offset)
			}
		}
	}
	for owner := range cache.Owner(entries) {
		table.forget(owner)
	}
	if table.size != 0 {
		t.Errorf("%d bytes are left", table.size)
	}
}
