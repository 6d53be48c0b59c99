package parallel

import "time"

// RetryWithin decides what a caller does when it has joined another's load, and that load
// fails. The load began first, perhaps as readahead, so it may have failed in an outage
// that was over when the caller came. A caller that has waited for less than this therefore
// tries again itself.
//
// After a longer wait it takes the failure as its own. Loads are nested, so a source that
// fails slowly would otherwise take many timeouts to be reported.
const RetryWithin = time.Second
