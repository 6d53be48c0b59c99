package sourcetest

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/shardfs/shardfs/internal/source"
)

// A Fault is what happens to one operation. The zero Fault lets it pass.
type Fault struct {
	// Delay comes first. Then the operation waits for Stall to be closed, if set.
	Delay time.Duration
	Stall <-chan struct{}
	// Err is returned in place of the operation's result.
	Err error
	// Short makes a read leave out its last byte, without an error.
	Short bool
}

// An Op is an operation that a [Faulty] is about to pass on.
type Op struct {
	Kind string // "stat", "list", "open" or "read"
	Name string
}

// ErrInjected is an error for a [Fault].
var ErrInjected = errors.New("injected fault")

// A Faulty is a backend that injects faults into another.
type Faulty struct {
	source.Backend
	choose atomic.Pointer[func(Op) Fault]
}

// Inject has choose decide the fault of each operation from now on. It is called
// concurrently. With nil, there are no more faults.
func (f *Faulty) Inject(choose func(Op) Fault) { f.choose.Store(&choose) }

// before applies the fault of an operation, and reports whether it is a short read.
func (f *Faulty) before(ctx context.Context, kind, name string) (short bool, err error) {
	choose := f.choose.Load()
	if choose == nil || *choose == nil {
		return false, nil
	}
	fault := (*choose)(Op{kind, name})
	time.Sleep(fault.Delay)
	if fault.Stall != nil {
		select {
		case <-fault.Stall:
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	return fault.Short, fault.Err
}

// Stat implements [source.Backend].
func (f *Faulty) Stat(ctx context.Context, name string) (source.Info, error) {
	if _, err := f.before(ctx, "stat", name); err != nil {
		return source.Info{}, err
	}
	return f.Backend.Stat(ctx, name)
}

// List implements [source.Backend].
func (f *Faulty) List(ctx context.Context, name string, limit int) ([]source.Entry, error) {
	if _, err := f.before(ctx, "list", name); err != nil {
		return nil, err
	}
	return f.Backend.List(ctx, name, limit)
}

// Open implements [source.Backend].
func (f *Faulty) Open(ctx context.Context, name string) (source.Object, error) {
	if _, err := f.before(ctx, "open", name); err != nil {
		return nil, err
	}
	object, err := f.Backend.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	return faultyObject{object, f, name}, nil
}

// Resolve implements [source.Resolver], for a backend that does.
func (f *Faulty) Resolve(dir, reference string) string {
	return f.Backend.(source.Resolver).Resolve(dir, reference)
}

type faultyObject struct {
	source.Object
	backend *Faulty
	name    string
}

func (o faultyObject) Read(ctx context.Context, ranges []source.Range) (int, error) {
	short, err := o.backend.before(ctx, "read", o.name)
	if err != nil {
		return 0, err
	}
	if short {
		last := len(ranges) - 1
		data := ranges[last].Data
		ranges = append(ranges[:last:last], source.Range{Offset: ranges[last].Offset, Data: data[:len(data)-1]})
	}
	return o.Object.Read(ctx, ranges)
}
