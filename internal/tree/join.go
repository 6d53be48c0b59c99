package tree

import "slices"

// Join returns a view with the grafts and summaries of both a and b. It keeps only a's Scan,
// so b must be derived from the same data as a.
func Join(a, b *View) *View {
	return &View{
		Grafts: slices.Concat(a.Grafts, b.Grafts),
		Scan:   a.Scan,
		Summarise: func() ([]Summary, error) {
			first, err := a.Summarise()
			if err != nil {
				return nil, err
			}
			second, err := b.Summarise()
			return append(first, second...), err
		},
	}
}
