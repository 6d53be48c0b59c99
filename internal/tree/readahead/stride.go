package readahead

import "slices"

const (
	// maxHistory is how many opens a strideDetector remembers.
	maxHistory = 128
	// minChain is how many evenly spaced files must precede an open to rule out chance.
	minChain = 4
	// maxOvertaking is how many opens other workers may be ahead of a late one.
	maxOvertaking = 16
)

// A strideDetector finds the stride at which the readers of a list go through it.
//
// An open does not say which reader made it. There may be one reader, or workers that each
// take every n-th file, or some of the ranks of a larger job. In each case the opened
// positions together repeat with some period. Adding that period to an opened position gives
// one that will be opened.
type strideDetector struct {
	opened  []int64 // the last files, oldest first
	guesses []int64 // for each of those, the file that was predicted to follow
}

// step records that file b was opened. It returns the likeliest stride, and whether b fits
// the earlier opens, which is rare under random access.
func (p *strideDetector) step(b int64) (stride int64, expected bool) {
	stride, length := p.chainTo(b)
	expected = length >= minChain || slices.Contains(p.guesses, b)
	if i := slices.Index(p.opened, b); i >= 0 {
		p.forget(i)
	} else if len(p.opened) == maxHistory {
		p.forget(0)
	}
	p.opened, p.guesses = append(p.opened, b), append(p.guesses, b+stride)
	return stride, expected
}

// justOpened reports whether file b was opened recently, as by a worker that is ahead.
func (p *strideDetector) justOpened(b int64) bool {
	return slices.Contains(p.opened[max(len(p.opened)-maxOvertaking, 0):], b)
}

func (p *strideDetector) forget(i int) {
	p.opened, p.guesses = slices.Delete(p.opened, i, i+1), slices.Delete(p.guesses, i, i+1)
}

// chainTo returns the stride and the length of the longest evenly spaced chain of
// opened files that leads to b. Of several, it takes the shortest stride.
func (p *strideDetector) chainTo(b int64) (best, longest int64) {
	sorted := slices.Sorted(slices.Values(p.opened))
	isOpened := func(b int64) bool { _, found := slices.BinarySearch(sorted, b); return found }
	best = 1
	for _, earlier := range slices.Backward(sorted) {
		stride, length := b-earlier, int64(1)
		if stride <= 0 {
			continue
		}
		if b-(longest+1)*stride < sorted[0] { // a longer chain would start before the first opened file
			break
		}
		for isOpened(b - (length+1)*stride) {
			length++
		}
		if length > longest {
			best, longest = stride, length
		}
	}
	return best, longest
}
