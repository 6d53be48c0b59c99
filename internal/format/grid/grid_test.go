package grid

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
)

// A model is an array in memory, with its chunks cut out element by element.
type model struct {
	Layout
	data    []byte
	chunks  map[int64][]byte // by C-order number; absent ones are missing
	counts  []int64
	decodes atomic.Int64
}

func newModel(layout Layout, absentShare float64, seed uint64) *model {
	m := &model{Layout: layout, chunks: map[int64][]byte{}}
	for i, length := range layout.Shape {
		m.counts = append(m.counts, CountAlong(length, layout.ChunkShape[i]))
	}
	source, size := rand.NewChaCha8([32]byte{byte(seed)}), int64(layout.ElementSize)
	for number := range array.Count(m.counts) {
		if rand.New(source).Float64() >= absentShare {
			m.chunks[number] = make([]byte, array.Count(layout.ChunkShape)*size)
			_, _ = source.Read(m.chunks[number])
		}
	}
	strides := array.Strides(layout.Shape, 1)
	for flat := range array.Count(layout.Shape) {
		var number, within int64
		for i, length := range layout.ChunkShape {
			index := flat / strides[i] % layout.Shape[i]
			number, within = number*m.counts[i]+index/length, within*length+index%length
		}
		element := layout.Fill
		if chunk, stored := m.chunks[number]; stored {
			element = chunk[within*size:][:size]
		} else if element == nil {
			element = make([]byte, size)
		}
		m.data = append(m.data, element...)
	}
	return m
}

// plain, as a block size, stands for chunks that need no decoding.
const plain = -1

func (m *model) grid(t rapid.TB, cacheSize, blockSize int64) *Grid {
	g, err := New(m.Layout, cache.New(cacheSize), func(position []int64) (Chunk, error) {
		var number int64
		for i, index := range position {
			number = number*m.counts[i] + index
		}
		chunk, stored := m.chunks[number]
		switch {
		case !stored:
			return Chunk{}, nil
		case blockSize == plain:
			return Chunk{Plain: bytes.NewReader(chunk)}, nil
		}
		return Chunk{BlockSize: blockSize, Decode: func(dst []byte, offset int64) error {
			m.decodes.Add(1)
			copy(dst, chunk[offset:offset+int64(len(dst))])
			return nil
		}}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func drawLayout(t *rapid.T) Layout {
	// The largest elements make chunks that span several tasks and plain reads.
	layout := Layout{ElementSize: rapid.SampledFrom([]int{1, 2, 4, 8, 12, 50_000}).Draw(t, "element size")}
	longest := []int64{0, 300, 40, 12, 6}
	if layout.ElementSize > 12 {
		longest = []int64{0, 100, 10, 4}
	}
	rank := rapid.IntRange(0, len(longest)-1).Draw(t, "rank")
	for range rank {
		layout.Shape = append(layout.Shape, rapid.Int64Range(1, longest[rank]).Draw(t, "length"))
		layout.ChunkShape = append(layout.ChunkShape, rapid.Int64Range(1, longest[rank]).Draw(t, "chunk length"))
	}
	if rapid.Bool().Draw(t, "has fill") {
		layout.Fill = bytes.Repeat([]byte{1, 2, 3}, layout.ElementSize)[:layout.ElementSize]
	}
	return layout
}

func TestAgreesWithModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(drawLayout(t), 0.2, rapid.Uint64().Draw(t, "seed"))
		size, total := int64(m.ElementSize), array.Count(m.Shape)
		blockSize := rapid.SampledFrom([]int64{plain, 0, 3*size + 1, 16 * size}).Draw(t, "block size")
		g := m.grid(t, rapid.SampledFrom([]int64{0, 64 << 20}).Draw(t, "cache size"), blockSize)
		for range 4 {
			first := rapid.Int64Range(0, total).Draw(t, "first")
			count := total - first - rapid.Int64Range(0, total-first).Draw(t, "left over")
			want := m.data[first*size:][:count*size]
			got := bytes.Repeat([]byte{0xAA}, len(want))
			if err := g.Read(got, first); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("Read(%d, %d) differs; error %v", first, count, err)
			}
			got = got[:0]
			err := g.Visit(first, count, func(at int64, data []byte) {
				if at*size != first*size+int64(len(got)) {
					t.Fatalf("Visit skips to %d", at)
				}
				got = append(got, data...)
			})
			if err != nil || !bytes.Equal(got, want) {
				t.Fatalf("Visit(%d, %d) differs; error %v", first, count, err)
			}
		}
		if len(m.Shape) > 0 {
			rows, rowSize := rapid.SliceOfN(rapid.Int64Range(0, m.Shape[0]-1), 0, 9).Draw(t, "rows"), total/m.Shape[0]*size
			var want []byte
			for _, row := range rows {
				want = append(want, m.data[row*rowSize:][:rowSize]...)
			}
			got := make([]byte, len(want))
			if err := g.Gather(got, rows); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("Gather(%v) differs; error %v", rows, err)
			}
		}
	})
}

func TestReadsMorePiecesThanOnePlanHolds(t *testing.T) {
	m := newModel(Layout{Shape: []int64{3, 2 * maxPieces}, ChunkShape: []int64{2, 1}, ElementSize: 2}, 0.1, 1)
	got := make([]byte, len(m.data))
	if err := m.grid(t, 1<<20, 0).Read(got, 0); err != nil || !bytes.Equal(got, m.data) {
		t.Fatalf("the read differs; error %v", err)
	}
}

func TestDecodesOnlyWhatIsWantedAndOnce(t *testing.T) {
	m := newModel(Layout{Shape: []int64{2048, 100}, ChunkShape: []int64{1024, 100}, ElementSize: 8}, 0, 1)
	const rowSize, blockRows = 800, 64
	g := m.grid(t, 64<<20, blockRows*rowSize)
	closed := make(chan struct{})
	close(closed)
	for _, step := range []struct {
		name string
		do   func() error
		want int64
	}{
		{"a read across two blocks", func() error { return g.Read(make([]byte, 16), blockRows*100-1) }, 2},
		{"a gather", func() error { return g.Gather(make([]byte, 4*rowSize), []int64{2047, 640, 0, 641}) }, 2},
		{"a stopped prefetch", func() error { return g.Prefetch(0, 2048*100, closed) }, 0},
		{"a prefetch", func() error { return g.Prefetch(0, 2048*100, nil) }, 2048/blockRows - 4},
		{"a read after it", func() error { return g.Read(make([]byte, len(m.data)), 0) }, 0},
	} {
		if err := step.do(); err != nil {
			t.Fatal(err)
		}
		if got := m.decodes.Swap(0); got != step.want {
			t.Errorf("%s decoded %d blocks, want %d", step.name, got, step.want)
		}
	}
}

func TestPassesErrorsOn(t *testing.T) {
	damage := errors.New("damage")
	g, err := New(Layout{Shape: []int64{4}, ChunkShape: []int64{1}, ElementSize: 1}, cache.New(1<<20), func(position []int64) (Chunk, error) {
		switch position[0] {
		case 1:
			return Chunk{}, damage
		case 2:
			return Chunk{Decode: func([]byte, int64) error { return damage }}, nil
		}
		return Chunk{}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for first, want := range []error{nil, damage, damage, nil} {
		if err := g.Read(make([]byte, 1), int64(first)); !errors.Is(err, want) {
			t.Errorf("element %d: got %v, want %v", first, err, want)
		}
	}
}

func TestRefusesImpossibleLayouts(t *testing.T) {
	for name, layout := range map[string]Layout{
		"other rank":     {Shape: []int64{4, 4}, ChunkShape: []int64{4}},
		"empty chunk":    {Shape: []int64{4}, ChunkShape: []int64{0}},
		"negative chunk": {Shape: []int64{4}, ChunkShape: []int64{-1}},
		"huge shape":     {Shape: []int64{1 << 40, 1 << 40}, ChunkShape: []int64{1, 1}},
		"huge padding":   {Shape: []int64{1 << 40, 1}, ChunkShape: []int64{1, 1 << 40}},
	} {
		layout.ElementSize = 1
		if layout.Check() == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func BenchmarkNarrowChunks(b *testing.B) {
	m := newModel(Layout{Shape: []int64{4096, 1024}, ChunkShape: []int64{4096, 1}, ElementSize: 4}, 0, 1)
	g, band := m.grid(b, 256<<20, 0), make([]byte, 1<<20)
	b.SetBytes(int64(len(band)))
	for b.Loop() {
		if err := g.Read(band, 100); err != nil {
			b.Fatal(err)
		}
	}
}

func TestRetiringCanKeepTheBlocksThatNeighboursShare(t *testing.T) {
	const block = 256 << 10
	for keepShared, want := range map[bool]int64{false: 2, true: 0} {
		m := newModel(Layout{Shape: []int64{6 * block / 8}, ChunkShape: []int64{block / 8}, ElementSize: 8}, 0, 1)
		g, perBlock := m.grid(t, 64<<20, block), int64(block/8)
		visit := func(first, count int64) {
			if err := g.Visit(first, count, func(int64, []byte) {}); err != nil {
				t.Fatal(err)
			}
		}
		visit(1, 3*perBlock-2)
		g.Retire(1, 3*perBlock-2, keepShared)
		visit(3*perBlock, 3*perBlock) // takes the buffers of what was retired
		m.decodes.Store(0)
		visit(0, 1)
		visit(3*perBlock-1, 1)
		if got := m.decodes.Load(); got != want {
			t.Errorf("with keepShared %v, the neighbours decode %d blocks, want %d", keepShared, got, want)
		}
	}
}

func TestRetiringDoesNotWaitForTheSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, err := New(Layout{Shape: []int64{8}, ChunkShape: []int64{8}, ElementSize: 1}, cache.New(1<<20), func([]int64) (Chunk, error) {
			time.Sleep(time.Minute)
			return Chunk{}, nil
		})
		if err != nil {
			t.Fatal(err)
		}
		located := make(chan error)
		go func() { located <- g.Locate(0, 8) }()
		synctest.Wait()
		began := time.Now()
		g.Retire(0, 8, false)
		if waited, err := time.Since(began), <-located; waited > 0 || err != nil {
			t.Errorf("waited for %v, and locating gave %v", waited, err)
		}
	})
}

func TestAReadFailsWithTheSlowLocatingThatItWaitsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outage := errors.New("outage")
		g, err := New(Layout{Shape: []int64{32}, ChunkShape: []int64{8}, ElementSize: 1}, cache.New(1<<20), func([]int64) (Chunk, error) {
			time.Sleep(time.Minute)
			return Chunk{}, outage
		})
		if err != nil {
			t.Fatal(err)
		}
		go func() { _ = g.Locate(0, 32) }()
		synctest.Wait()
		began := time.Now()
		if err := g.Read(make([]byte, 32), 0); !errors.Is(err, outage) || time.Since(began) != time.Minute {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}
