package zarrwrite

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/codec/blosc"
	"github.com/shardfs/shardfs/internal/format/checksum"
)

// An Encoder makes chunk packs. Any number of goroutines may use it at once,
// and they share its workers, which bounds the memory for chunks.
type Encoder struct{ idle chan *worker }

// A worker has the memory for one chunk.
type worker struct {
	blosc      *blosc.Encoder
	raw, frame []byte
}

// NewEncoder returns an encoder that works on up to workers chunks at a time.
func NewEncoder(workers int) *Encoder {
	e := &Encoder{idle: make(chan *worker, workers)}
	for range workers {
		e.idle <- &worker{blosc: blosc.NewEncoder()}
	}
	return e
}

// An Output receives the next bytes of a pack, which are valid only during the call.
// cuts are the offsets within data at which a read of part of a chunk starts or ends. If
// there are none, a read may start and end anywhere.
type Output func(data []byte, cuts []int) error

// Pack reads and encodes the chunks of a in parallel, and hands the pack to out
// in order. The array must have a [Array.PackKey].
func (e *Encoder) Pack(a *Array, out Output) error {
	var (
		index  []uint64 // the offset and the length of each chunk
		size   uint64
		failed atomic.Bool
	)
	// Each chunk waits for the outcome of the one before, and passes on its own.
	// Workers are taken in the same order, so no chunk waits for one without a worker.
	outcome := make(chan error, 1)
	outcome <- nil
	for chunk := int64(0); chunk < a.chunks && !failed.Load(); chunk++ {
		w, before, next := <-e.idle, outcome, make(chan error, 1)
		outcome = next
		go func() {
			var (
				data []byte
				cuts []int
			)
			err := parallel.Safely(func() (err error) { data, cuts, err = w.encode(a, chunk); return err })
			if earlier := <-before; earlier != nil {
				err = earlier
			} else if err == nil {
				index, size = append(index, size, uint64(len(data))), size+uint64(len(data))
				err = out(data, cuts)
			}
			failed.Store(err != nil)
			e.idle <- w
			next <- err
		}()
	}
	if err := <-outcome; err != nil {
		return err
	}
	entries := array.Bytes(index)
	return out(binary.LittleEndian.AppendUint32(entries, checksum.Sum(entries)), nil)
}

func (w *worker) encode(a *Array, chunk int64) (data []byte, cuts []int, err error) {
	size, elementSize := int(a.chunkRows*a.rowSize), a.elements.DType().Size
	w.raw = slices.Grow(w.raw[:0], size)[:size]
	first := chunk * a.chunkRows
	filled := min(a.chunkRows, a.elements.Shape()[0]-first) * a.rowSize
	if err := a.elements.Read(w.raw[:filled], first*a.rowSize/int64(elementSize)); err != nil {
		return nil, nil, err
	}
	clear(w.raw[filled:])
	if a.shuffle == Uncompressed {
		return w.raw, nil, nil
	}
	w.frame, cuts = w.blosc.Encode(w.frame, w.raw, elementSize, a.shuffle)
	return w.frame, cuts, nil
}
