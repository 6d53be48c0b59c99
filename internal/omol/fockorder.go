package omol

import (
	"errors"
	"fmt"

	"github.com/shardfs/shardfs/internal/omol/basis"
	"github.com/shardfs/shardfs/internal/omol/matrix"
)

// FockFit tells which order of basis functions a spin's Fock matrix fits. It is
// not telling if there is no such matrix.
func (m *Molecule) FockFit(spin *Spin) (basis.FockFit, error) {
	c := m.calc
	if rows, err := c.Rows(spin.Fock); errors.Is(err, ErrNotDownloaded) || rows == 0 && err == nil {
		return basis.FockFit{}, nil
	}
	q, err := c.triangle(spin)
	if err != nil {
		return basis.FockFit{}, err
	}
	n := int(q.nbas)
	rows, err := m.TightestS(func(function int) (float64, error) {
		var element [1]float64
		err := q.readSymmetric(matrix.NewSymmetricPart(element[:], function*(n+1), n, MicroHartree))
		return element[0], err
	})
	if err != nil {
		return basis.FockFit{}, c.Shard.UnlessRewritten(err)
	}
	fock, parts := make([][]float64, len(rows)), make([]matrix.SymmetricPart, len(rows))
	for i, row := range rows {
		fock[i] = make([]float64, n)
		parts[i] = matrix.NewSymmetricPart(fock[i], row*n, n, MicroHartree)
	}
	if err := c.Shard.UnlessRewritten(q.readSymmetric(parts...)); err != nil {
		return basis.FockFit{}, err
	}
	return m.FitFock(rows, fock)
}

// checkFockOrder refuses a Fock matrix that is clearly not in ORCA's order.
func (m *Molecule) checkFockOrder(spin *Spin) error {
	fit, err := m.FockFit(spin)
	if _, isOther := fit.ClearlyOther(basis.ORCA); isOther {
		return m.Misfit(spin, fit)
	}
	return err
}

// Misfit returns the error for a Fock matrix that does not fit ORCA's order.
func (m *Molecule) Misfit(spin *Spin, fit basis.FockFit) error {
	if other, isOther := fit.ClearlyOther(basis.ORCA); isOther {
		return m.calc.refusal(fmt.Errorf("has a Fock matrix of spin %s in %s's order of basis functions, where a store has orca's (they fit with cosines of %.2f and %.2f). Read the plain file, or store the matrix in ORCA's order",
			spin.Name, other, fit.Cosines[other], fit.Cosines[basis.ORCA]))
	}
	return m.calc.refusal(fmt.Errorf("has a Fock matrix of spin %s that fits its geometry in no known order of basis functions (in orca's the cosine is %.2f)",
		spin.Name, fit.Cosines[basis.ORCA]))
}
