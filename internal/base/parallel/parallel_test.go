package parallel

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnceTriesAgainAfterAFailure(t *testing.T) {
	calls := 0
	load := Once(func() (int, error) {
		if calls++; calls == 1 {
			return 0, errors.New("not yet")
		}
		return calls, nil
	})
	_, first := load()
	second, _ := load()
	third, _ := load()
	if first == nil || second != 2 || third != 2 {
		t.Errorf("got %v, %d, %d", first, second, third)
	}
}

func TestThoseWhoWaitForAFailingLoadTryAgainUnlessItWasSlow(t *testing.T) {
	outage := errors.New("outage")
	for _, try := range []struct {
		takes    time.Duration
		outcomes []error
	}{
		{RetryWithin * 3 / 4, []error{outage, nil}},
		{RetryWithin * 3 / 4, []error{outage, errors.New("still away")}},
		{time.Millisecond, []error{outage, errors.New("still away")}},
		{RetryWithin, []error{outage}},
	} {
		outcomes := try.outcomes
		synctest.Test(t, func(t *testing.T) {
			loads := 0
			load := Once(func() (int, error) {
				loads++
				time.Sleep(try.takes)
				return 0, outcomes[min(loads, len(outcomes))-1]
			})
			go func() { _, _ = load() }()
			synctest.Wait()
			_ = For(8, 8, func(int) error {
				if _, err := load(); !errors.Is(err, outcomes[len(outcomes)-1]) {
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

func TestAGateLetsOneInWhateverIsScarce(t *testing.T) {
	scarce, cancelled := false, make(chan struct{})
	close(cancelled)
	g := Gate{Limit: 3, Scarce: func() bool { return scarce }}
	if !g.Enter(2, cancelled) || g.Enter(2, cancelled) || !g.Enter(1, cancelled) {
		t.Error("the limit of 3 does not hold")
	}
	g.Leave(3)
	scarce = true
	if !g.Enter(5, cancelled) {
		t.Error("an empty gate is closed")
	}
	admitted := make(chan bool)
	go func() { admitted <- g.Enter(1, nil) }()
	if g.Leave(5); !<-admitted || g.Enter(1, cancelled) {
		t.Error("in a scarcity, it does not let in exactly one")
	}
}
