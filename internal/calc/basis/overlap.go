package basis

import (
	"math"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/shardfs/shardfs/internal/base/parallel"
)

// minParallel is about the fewest matrix elements that are worth a goroutine of their own.
const minParallel = 1 << 15

// Overlap fills dst with the elements from flat index first of the overlap
// matrix, in an order. It computes only the shells whose rows are in that range,
// and an element has the same bits in any range.
func (m Molecule) Overlap(dst []float64, first int, order Order) error {
	if len(dst) == 0 {
		return nil
	}
	n, last := m.Len(), first+len(dst)-1
	top, bottom := m.atomOf(first/n), m.atomOf(last/n)+1
	left, right := 0, len(m.Elements)
	if first/n == last/n {
		left, right = m.atomOf(first%n), m.atomOf(last%n)+1
	}
	// Each task takes some columns of all rows, since there may be few rows.
	tasks := min(len(dst)/minParallel+1, right-left, 4*parallel.Cores)
	return parallel.For(tasks, parallel.Cores, func(task int) error {
		w := workspaces.Get().(*workspace)
		defer workspaces.Put(w)
		for a := top; a < bottom; a++ {
			for b := left + task*(right-left)/tasks; b < left+(task+1)*(right-left)/tasks; b++ {
				w.fillBlock(m, a, b, order, dst, first)
			}
		}
		return nil
	})
}

// A workspace holds what the shells of one pair of atoms share.
type workspace struct {
	harmonics   scaledHarmonics
	translation translation
	table       *radialTable
	radial      []float64
	// Only radial terms up to steepest count at the distance of the atoms. They
	// belong to the shells in left and right, and their k is at most depth.
	steepest    float32
	left, right []rankedShell
	depth       int
	// angular[i][l][k][j] is Σ_q T_i,kq·T_lj,kq for harmonic i and harmonic j of l.
	// It is computed when a pair of shells first needs it, which ready records.
	angular [harmonicCount][maxL + 1][maxL + 1][2*maxL + 1]float64
	ready   [maxL + 1][maxL + 1]bool
	// rows holds the overlap of one shell with one atom, in ORCA's order.
	rows [2*maxL + 1][]float64
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// start computes the translation and the radial factors of atoms a and b. It
// reports false if they are too far apart to overlap. If only is not nil, it computes
// just what that shell of atom a needs.
func (w *workspace) start(m Molecule, a, b int, level precision, only *Shell) bool {
	d := difference(m.Bohr[b], m.Bohr[a])
	w.table, w.steepest = m.Basis.tableOf(m.Elements[a], m.Elements[b], level), float32(1/squaredLength(d))
	var la, lb int
	w.left, la = within(w.table.left, w.steepest)
	if len(w.left) == 0 {
		return false
	}
	terms := w.table.terms
	if only != nil {
		terms, la = w.table.termsOf[only.place], min(la, only.L)
	}
	w.right, lb = within(w.table.right, w.steepest)
	w.depth = min(la, lb)
	w.translation.compute(&w.harmonics, d, max(la, lb), w.depth)
	w.radial = w.table.evaluate(w.radial, terms, squaredLength(d), w.steepest)
	return true
}

// fillBlock computes the block of the overlap with the rows of atom a and the columns of
// atom b. It writes only the part that lies in dst, which starts at flat index first.
func (w *workspace) fillBlock(m Molecule, a, b int, order Order, dst []float64, first int) {
	n, rows, columns := m.Len(), m.Elements[a].Functions(order), m.Elements[b].Functions(order)
	var only *Shell
	if row := first / n; (first+len(dst)-1)/n == row {
		only = m.Elements[a].ShellsIn(order)[rows[row-m.Offsets[a]].Shell]
	}
	near := w.start(m, a, b, exact, only)
	clear(w.ready[:])
	computed := -1 // the shell that w.rows holds
	for i, row := range rows {
		at := (m.Offsets[a]+i)*n + m.Offsets[b] - first
		from, to := max(at, 0), min(at+len(columns), len(dst))
		if from >= to {
			continue
		}
		line := dst[from:to]
		if !near {
			clear(line)
			continue
		}
		if row.Shell != computed {
			computed = row.Shell
			w.computeRows(m.Elements[a].ShellsIn(order)[computed], m.Elements[b])
		}
		stored, wanted := w.rows[orcaPlace(row.M)], columns[from-at:][:len(line)]
		for j := range line {
			value := stored[wanted[j].InORCA]
			if wanted[j].Negated != row.Negated {
				value = 0 - value // unlike −value, this keeps a zero positive
			}
			line[j] = value
		}
	}
}

// computeRows sets w.rows to the overlap of shell a with all shells of an element.
func (w *workspace) computeRows(a *Shell, e *Element) {
	for i := range a.size() {
		w.rows[i] = append(w.rows[i][:0], make([]float64, e.size)...)
	}
	for _, b := range w.right {
		factors := w.radial[w.table.slots[a.place*len(e.Shells)+b.place]:][:min(a.L, b.L)+1]
		if factors[0] == 0 { // the shells are cut off
			continue
		}
		if !w.ready[a.L][b.L] {
			w.computeAngular(a.L, b.L)
		}
		for i := range a.size() {
			line, angular := w.rows[i][b.first:][:b.size()], &w.angular[a.L*a.L+i][b.L]
			for k, factor := range factors {
				for j, value := range angular[k][:len(line)] {
					line[j] += factor * value
				}
			}
		}
	}
}

func (w *workspace) computeAngular(la, lb int) {
	w.ready[la][lb] = true
	for i := la * la; i < (la+1)*(la+1); i++ {
		for k := range min(la, lb) + 1 {
			left, out := w.translation[i][k*k:(k+1)*(k+1)], w.angular[i][lb][k][:2*lb+1]
			for j := range out {
				out[j] = dot(left, w.translation[lb*lb+j][k*k:])
			}
		}
	}
}

// dot returns the scalar product of a and the start of b.
func dot(a, b []float64) (sum float64) {
	b = b[:len(a)]
	for i, value := range a {
		sum += value * b[i]
	}
	return sum
}

// SameOverlap is the deviation below which a stored overlap counts as equal to the computed
// one. It allows for coordinates and elements that were stored as float32.
const SameOverlap = 1e-4

// OverlapDeviation returns the largest difference between some stored elements, from flat
// index first on, and those of the overlap in an order. It is infinite if one is NaN.
func (m Molecule) OverlapDeviation(stored []float64, first int, order Order) (float64, error) {
	if floats.HasNaN(stored) {
		return math.Inf(1), nil
	}
	computed := make([]float64, len(stored))
	err := m.Overlap(computed, first, order)
	return floats.Distance(stored, computed, math.Inf(1)), err
}
