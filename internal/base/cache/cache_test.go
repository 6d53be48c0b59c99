package cache

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

func fillWith(value byte) func([]byte) error {
	return func(dst []byte) error {
		copy(dst, bytes.Repeat([]byte{value}, len(dst)))
		return nil
	}
}

func touch(t *testing.T, c *Cache, part int64, size int) {
	t.Helper()
	e, err := c.Bytes(Key{Part: part}, size, fillWith(byte(part)))
	if err != nil {
		t.Fatal(err)
	}
	e.Release()
}

func TestReusedBuffersNeverShowAnotherKeysBytes(t *testing.T) {
	const capacity = 1 << 20
	c := New(capacity)
	err := parallel.For(8, 8, func(worker int) error {
		rng := rand.New(rand.NewPCG(1, uint64(worker)))
		for range 500 {
			part := rng.Int64N(40)
			size := 1 + int(part%5)*30_000
			e, err := c.Bytes(Key{Part: part}, size, fillWith(byte(part)))
			if err != nil {
				return err
			}
			scratch, err := c.Scratch(size)
			if err != nil {
				return err
			}
			clear(scratch.Bytes())
			scratch.Release()
			if bytes.Count(e.Bytes(), []byte{byte(part)}) != size {
				return errors.New("a pinned entry changed")
			}
			e.Release()
		}
		return nil
	})
	if stats := c.Stats(); err != nil || stats.Used > capacity || stats.Hits == 0 {
		t.Errorf("got %v and %+v", err, stats)
	}
}

func TestEvictsTheLeastRecentlyUsed(t *testing.T) {
	c := New(3 * minMapped)
	for _, part := range []int64{1, 2, 3, 1, 4} {
		touch(t, c, part, minMapped)
	}
	for part, want := range map[int64]bool{1: true, 2: false, 3: true, 4: true} {
		if c.Has(Key{Part: part}) != want {
			t.Errorf("Has(%d) = %v", part, !want)
		}
	}
}

func TestAnEntryOverTheBudgetIsServedAndDropped(t *testing.T) {
	c := New(minMapped)
	touch(t, c, 1, 10*minMapped)
	if used := c.Stats().Used; used != 0 {
		t.Errorf("%d bytes are still used", used)
	}
}

func TestConcurrentLoadsMerge(t *testing.T) {
	const readers = 8
	var (
		c     = New(1 << 20)
		loads atomic.Int64
		group sync.WaitGroup
	)
	for range readers {
		group.Go(func() {
			value, err := Value(c, Key{}, func() (string, int, error) {
				for c.Stats().Hits < readers-1 { // until the others wait
					runtime.Gosched()
				}
				loads.Add(1)
				return "x", 1, nil
			})
			if value != "x" || err != nil {
				t.Errorf("got %q, %v", value, err)
			}
		})
	}
	group.Wait()
	if loads.Load() != 1 {
		t.Errorf("loaded %d times", loads.Load())
	}
}

func TestFailuresAreNotCached(t *testing.T) {
	c := New(1 << 20)
	for _, fail := range []func([]byte) error{
		func([]byte) error { return errors.New("no") },
		func([]byte) error { panic("no") },
	} {
		err := parallel.Safely(func() error { _, err := c.Bytes(Key{}, minMapped, fail); return err })
		if stats := c.Stats(); err == nil || c.Has(Key{}) || stats.Used != c.freeBytes {
			t.Errorf("got %v, and %+v with %d free", err, stats, c.freeBytes)
		}
	}
}

func TestThoseWhoWaitForAFailingLoadTryAgainUnlessItWasSlow(t *testing.T) {
	outage := errors.New("outage")
	for _, try := range []struct {
		takes    time.Duration
		outcomes []error
	}{
		{parallel.RetryWithin * 3 / 4, []error{outage, nil}},
		{parallel.RetryWithin * 3 / 4, []error{outage, errors.New("still away")}},
		{time.Millisecond, []error{outage, errors.New("still away")}},
		{parallel.RetryWithin, []error{outage}},
	} {
		outcomes := try.outcomes
		synctest.Test(t, func(t *testing.T) {
			c, loads := New(1<<20), 0
			load := func() error {
				_, err := Value(c, Key{}, func() (int, int, error) {
					loads++
					time.Sleep(try.takes)
					return 0, 1, outcomes[min(loads, len(outcomes))-1]
				})
				return err
			}
			go func() { _ = load() }()
			synctest.Wait()
			_ = parallel.For(8, 8, func(int) error {
				if err := load(); !errors.Is(err, outcomes[len(outcomes)-1]) {
					t.Errorf("%v: got %v", outcomes, err)
				}
				return nil
			})
			if loads != len(outcomes) {
				t.Errorf("%v: loaded %d times", outcomes, loads)
			}
		})
	}
}

func TestRetiredBuffersAreReusedUntilTheyProveUseful(t *testing.T) {
	c := New(100 * minMapped)
	for pass, want := range []int64{1, 4, 4} {
		for part := range int64(4) {
			touch(t, c, part, minMapped)
			c.Retire(Key{Part: part})
		}
		if used := c.Stats().Used; used != want*minMapped {
			t.Errorf("pass %d ends with %d buffers, want %d", pass, used/minMapped, want)
		}
	}
	if misses := c.Stats().Misses; misses != 8 {
		t.Errorf("%d misses, want none in the last pass", misses)
	}
}

func TestSpareBuffersGetAQuarterUntilTheyAreReleased(t *testing.T) {
	c := New(16 * minMapped)
	for range 2 {
		var lent []*Entry
		for e := c.Spare(minMapped); e != nil; e = c.Spare(minMapped) {
			lent = append(lent, e)
		}
		if len(lent) != 4 {
			t.Errorf("lent %d buffers of 16", len(lent))
		}
		for _, e := range lent {
			e.Retain()
			e.Release()
			e.Release()
		}
	}
}

func TestOneSourcesWorkHoldsUpNoOther(t *testing.T) {
	hung, cancelled := New(1<<20), make(chan struct{})
	close(cancelled)
	for hung.Work.BeginRead(cancelled) {
	}
	hung.Work.BeginDecode(1 << 40)
	other := hung.Share(false)
	other.Work.EndDecode(other.Work.BeginDecode(1 << 40)) // with a common limit, this would hang
	if !other.Work.BeginRead(cancelled) {
		t.Error("a read has to wait")
	}
}
