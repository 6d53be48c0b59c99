package parallel

import "errors"

// ErrGaveUp matches the failure of a load that kept trying until it ran out of tries or time.
var ErrGaveUp = errors.New("gave up after several tries")

// ShouldRetry reports whether a caller that joined a load in progress should try once more
// after the load has ended with err. The load began first, perhaps as readahead, so it may
// have failed in an outage that was over when the caller came.
//
// That does not apply to [ErrGaveUp]. Such a load was still trying while the caller waited,
// and each layer that tried again would add a whole timeout to the wait for a dead server.
func ShouldRetry(err error) bool { return err != nil && !errors.Is(err, ErrGaveUp) }
