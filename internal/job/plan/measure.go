package plan

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/tree"
)

// Measure finds the sizes of the calculations' files without opening them. It calls take
// concurrently, each time with the paths of some calculations and the sizes of all entries
// below them. It returns a plan of the other items. That includes calculations that could
// not be measured, since only a walk shows which of their files fail.
func (p *Plan) Measure(take func(paths []string, below []tree.Measured)) (rest *Plan, err error) {
	left := make([][]span, len(p.spans))
	err = parallel.For(len(p.spans), parallel.IO, func(k int) error {
		s := p.spans[k]
		if s.measure == nil {
			left[k] = []span{s}
			return nil
		}
		for end := s.to; s.from < end; s.from = s.to {
			s.to = min(s.from+tree.MaxMeasured, end)
			if below, err := s.measure(s.from, s.to); err != nil {
				left[k] = append(left[k], s)
			} else {
				take(s.paths(), below)
			}
		}
		return nil
	})
	return &Plan{Dirs: p.Dirs, Part: p.Part, spans: slices.Concat(left...)}, err
}

func (s span) paths() []string {
	paths := make([]string, s.to-s.from)
	for i := range paths {
		entry, _ := s.dir.Entry(s.from + i) // the position of a calculation is never vacant
		paths[i] = s.path + "/" + entry.Name
	}
	return paths
}
