package cells

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/format/h5ad"
	"github.com/shardfs/shardfs/npy"
)

const (
	// fitBatch is about how many counts one goroutine takes at a time.
	fitBatch = 1 << 20
	// umiTolerance is by how much a cell's counts may exceed its recorded total.
	umiTolerance = 1e-4
)

// A fitter finds the genes whose expression varies most among the admitted cells. It
// also checks the counts of every cell.
type fitter struct {
	cache         *cache.Cache
	librarySize   float64
	namesAllCells bool
}

// moments are sums, over some cells, of each gene's expression and its square.
type moments struct {
	cells         int
	sums, squares []float64
}

func newMoments(genes int) *moments {
	return &moments{sums: make([]float64, genes), squares: make([]float64, genes)}
}

// take adds other to m, and clears other.
func (m *moments) take(other *moments) {
	for gene := range m.sums {
		m.sums[gene] += other.sums[gene]
		m.squares[gene] += other.squares[gene]
	}
	m.cells, other.cells = m.cells+other.cells, 0
	clear(other.sums)
	clear(other.squares)
}

// mostVariable returns the count genes of highest variance, in ascending order of
// index. In a tie the lower index wins.
func (m *moments) mostVariable(count int) []int {
	genes, variances := make([]int, len(m.sums)), make([]float64, len(m.sums))
	for gene := range genes {
		mean := m.sums[gene] / float64(m.cells)
		genes[gene], variances[gene] = gene, m.squares[gene]/float64(m.cells)-float64(mean*mean)
	}
	slices.SortStableFunc(genes, func(a, b int) int { return cmp.Compare(variances[b], variances[a]) })
	return slices.Sorted(slices.Values(genes[:min(count, len(genes))]))
}

// variableGenes returns the ids of the genes, and the number of admitted cells.
func (f *fitter) variableGenes(screens []*screen, count int) ([]string, int, error) {
	candidates, cells := commonGenes(screens), 0
	if len(candidates) == 0 {
		return nil, 0, fmt.Errorf("%s: shares no gene with all the other raw files", screens[0].path)
	}
	for _, s := range screens {
		if err := s.selectGenes(candidates); err != nil {
			return nil, 0, err
		}
		cells += s.X.Cells
	}
	total, bar := newMoments(len(candidates)), progress.New("fitting genes", "cells", int64(cells))
	defer bar.Finish()
	for _, s := range screens {
		if err := f.addScreen(total, s, bar); err != nil {
			return nil, 0, err
		}
	}
	if total.cells == 0 {
		return nil, 0, fmt.Errorf("no cell is admitted: there are no %q cells in a context %s or %s, and no training targets",
			controlTarget, trainingContext, inferenceContext)
	}
	var ids []string
	for _, gene := range total.mostVariable(count) {
		ids = append(ids, candidates[gene])
	}
	return ids, total.cells, nil
}

// addScreen adds the admitted cells of a screen to total. It adds its batches in
// order, so that the rounding does not depend on the number of cores.
func (f *fitter) addScreen(total *moments, s *screen, bar *progress.Bar) error {
	limits, err := countLimits(s)
	if err != nil {
		return err
	}
	// NumPy keeps float32 counts in that precision, and takes integers to float64.
	addBatch := addCells[float64]
	if dtype := s.X.DType(); dtype.Kind == npy.Float && dtype != array.Float64 {
		addBatch = addCells[float32]
	}
	partial := make([]*moments, parallel.Cores)
	for i := range partial {
		partial[i] = newMoments(len(total.sums))
	}
	rows := max(fitBatch/s.X.Genes, 1)
	for start := 0; start < len(limits); start += rows * len(partial) {
		err := parallel.For(len(partial), len(partial), func(i int) error {
			first, end := min(start+i*rows, len(limits)), min(start+(i+1)*rows, len(limits))
			return addBatch(f, partial[i], cell{s, first}, limits[first:end])
		})
		if err != nil {
			return err
		}
		for _, p := range partial {
			total.take(p)
		}
		bar.Add(int64(min(rows*len(partial), len(limits)-start)))
	}
	return nil
}

// countLimits returns the most that each cell's counts may sum to. They may sum
// to less, since the published files lack the rarely seen genes.
func countLimits(s *screen) ([]float64, error) {
	recorded, err := s.Obs.Column("UMI_count")
	if err != nil {
		return nil, err
	}
	limits := make([]float64, len(recorded.Values))
	for row, text := range recorded.Values {
		total, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return nil, fmt.Errorf("%s: obs/UMI_count does not hold numbers", s.path)
		}
		limits[row] = total + umiTolerance
		if recorded.DType == array.Float32 {
			limits[row] = float64(float32(total) + umiTolerance)
		}
	}
	return limits, nil
}

// addCells checks len(limits) cells, starting at c, and adds the admitted ones to m.
func addCells[T float](f *fitter, m *moments, c cell, limits []float64) error {
	size := len(limits) * c.X.Genes
	scratch, err := f.cache.Scratch(size * array.Float64.Size)
	if err != nil {
		return err
	}
	defer scratch.Release()
	batch := array.As[T](scratch.Bytes())[:size]
	if err := h5ad.ReadRows(c.X, batch, c.row); err != nil {
		return err
	}
	for i, limit := range limits {
		counts, admitted := batch[i*c.X.Genes:][:c.X.Genes], c.roles[c.row].admitted()
		total, err := checkCounts(counts, limit, admitted)
		switch {
		case err != nil && (admitted || f.namesAllCells):
			return fmt.Errorf("%s: cell %q, in row %d: %w", c.path, c.id(), c.row, err)
		case err != nil:
			return fmt.Errorf("%s: a sealed or excluded cell, which --all-roles names: %w", c.path, err)
		case admitted:
			addExpression(m, counts, c.columns, T(f.librarySize)/total)
		}
		c.row++
	}
	return nil
}

// checkCounts returns the sum of a cell's counts. Its errors give no figures,
// since the cell may be sealed.
func checkCounts[T float](counts []T, limit float64, admitted bool) (T, error) {
	for _, count := range counts {
		if wide := float64(count); wide < 0 || wide > math.MaxFloat64 || wide != math.Floor(wide) {
			return 0, errors.New("it has a count that is negative, fractional or not finite; X must hold raw counts")
		}
	}
	switch total := pairwiseSum(counts); {
	case float64(total) > limit || math.IsNaN(limit):
		return 0, errors.New("its counts sum to more than its obs/UMI_count")
	case total == 0 && admitted:
		return 0, errNoCounts
	default:
		return total, nil
	}
}

func addExpression[T float](m *moments, counts []T, columns []int32, scale T) {
	var common [32]T // most counts are small, so their logarithms are worked out once
	for count := range common {
		common[count] = logExpression(T(count), scale)
	}
	sums, squares := m.sums[:len(columns)], m.squares[:len(columns)]
	for gene, column := range columns {
		var value T
		if count := counts[column]; count < T(len(common)) {
			value = common[int(count)]
		} else {
			value = logExpression(count, scale)
		}
		sums[gene] += float64(value)
		squares[gene] += float64(value * value)
	}
	m.cells++
}
