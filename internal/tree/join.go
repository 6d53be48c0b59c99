package tree

import "slices"

// Join returns the view that has all of two views.
func Join(a, b *View) *View {
	return &View{
		Grafts: slices.Concat(a.Grafts, b.Grafts),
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
