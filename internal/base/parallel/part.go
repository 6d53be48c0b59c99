package parallel

import "fmt"

// MaxParts limits Part.Count. It is larger than any cluster's job arrays.
const MaxParts = 1_000_000

// A Part is one of Count shares of a job, such as the share of one task in a cluster's job
// array. Index counts from 0.
type Part struct{ Index, Count int }

func (part Part) String() string { return fmt.Sprintf("%d/%d", part.Index, part.Count) }
