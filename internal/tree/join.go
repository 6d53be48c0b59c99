package tree

import "slices"

// Join returns the view that has all of a, and all of b, which is derived from a
// and so needs no scan of its own.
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
