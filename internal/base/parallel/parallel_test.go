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
