package parallel

import "fmt"

// MaxParts is above any job array's size.
const MaxParts = 1_000_000

// A Part is one of Count shares of a job, as a task of a job array does. Index counts from 0.
type Part struct{ Index, Count int }

func (part Part) String() string { return fmt.Sprintf("%d/%d", part.Index, part.Count) }
