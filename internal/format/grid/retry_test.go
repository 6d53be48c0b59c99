package grid

import (
	"errors"
	"testing"

	"github.com/shardfs/shardfs/internal/source"
)

func TestDamageIsTriedAgainUntilItRepeats(t *testing.T) {
	index, header := errors.New("a bad index"), errors.New("a bad header")
	for _, outcomes := range [][]error{{nil}, {source.ErrUnavailable}, {index, header, nil}, {index, header, header}} {
		tries := 0
		err := untilDamageRepeats(func() error { tries++; return outcomes[tries-1] })
		if tries != len(outcomes) || !errors.Is(err, outcomes[tries-1]) {
			t.Errorf("%v: got %v after %d tries", outcomes, err, tries)
		}
	}
}
