package parallel

import (
	"errors"
	"testing"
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
