package basis

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/shardfs/shardfs/internal/format/pyjson"
)

const (
	// ShellLetters holds the letter of each l.
	ShellLetters = "spdfg"
	maxL         = len(ShellLetters) - 1
	// The limits for one element. The largest usual basis sets have a third of these.
	maxShells, maxPrimitives = 100, 1000
)

// An Element is the basis of one chemical element. It must not be changed.
type Element struct {
	Number int16
	// Shells are in the order of the basis file, which need not be sorted by l.
	Shells []Shell
	// ECP is the effective core potential in PySCF's format, or empty. CoreElectrons is the
	// number of electrons that it replaces.
	ECP           pyjson.Raw
	CoreElectrons int

	size    int // the number of basis functions
	layouts [orderCount]layout
}

// A Shell is a contraction of primitives.
type Shell struct {
	L          int
	Primitives []Primitive

	first   int // the index of its first function in the element, in ORCA's order
	norm    float64
	weights []float64 // one for each primitive; see [weights]
	place   int       // its index among the element's shells, in ORCA's order
}

// A Primitive is a Gaussian of norm 1 and its coefficient in a shell.
type Primitive struct{ Exponent, Coefficient float64 }

// parseElement parses the shells and the ECP of one element. Its error messages have no
// subject, because the caller puts the element's name in front.
func parseElement(number int16, shells, ecp json.RawMessage) (*Element, error) {
	var contractions [][]json.RawMessage
	if json.Unmarshal(shells, &contractions) != nil || len(contractions) == 0 {
		return nil, errors.New("is no list of shells; a name must be spelt out, as in mol._basis")
	}
	e, primitives := &Element{Number: number}, 0
	for i, contraction := range contractions {
		columns, err := parseContraction(contraction)
		if err != nil {
			return nil, fmt.Errorf("has a shell %d that %w", i, err)
		}
		for _, s := range columns {
			s.first, s.place = e.size, len(e.Shells)
			e.Shells, e.size, primitives = append(e.Shells, s), e.size+s.size(), primitives+len(s.Primitives)
		}
		if len(e.Shells) > maxShells || primitives > maxPrimitives {
			return nil, fmt.Errorf("is over the limit of %d shells or %d primitives", maxShells, maxPrimitives)
		}
	}
	for i := range e.Shells {
		s := &e.Shells[i]
		s.norm = contractionNorm(s)
		if math.IsNaN(s.norm) || s.norm == 0 || math.IsInf(s.norm, 0) {
			return nil, fmt.Errorf("has a shell of the norm %v", s.norm)
		}
		s.weights = weights(s)
	}
	for order := range orderCount {
		e.layouts[order] = newLayout(e, order)
	}
	return e, e.setECP(ecp)
}

var errNoContraction = errors.New("is not [l, [exponent, coefficient, ...], ...]")

// parseContraction returns a shell for each column of coefficients.
func parseContraction(items []json.RawMessage) ([]Shell, error) {
	var l, kappa int
	if len(items) < 2 || json.Unmarshal(items[0], &l) != nil || l < 0 {
		return nil, errNoContraction
	}
	if l > maxL {
		return nil, fmt.Errorf("has l = %d, over the limit of %d", l, maxL)
	}
	rows := items[1:]
	if json.Unmarshal(rows[0], &kappa) == nil { // skip the optional kappa, which matters only for spinors
		rows = rows[1:]
	}
	var shells []Shell
	for _, text := range rows {
		var row []float64
		if json.Unmarshal(text, &row) != nil || len(row) < 2 || shells != nil && len(row) != len(shells)+1 {
			return nil, errNoContraction
		}
		const least, most = 1e-10, 1e15 // powers of these stay finite
		if row[0] < least || row[0] > most {
			return nil, fmt.Errorf("has the exponent %v", row[0])
		}
		if shells == nil {
			shells = slices.Repeat([]Shell{{L: l}}, len(row)-1)
		}
		for i, coefficient := range row[1:] {
			if coefficient != 0 {
				shells[i].Primitives = append(shells[i].Primitives, Primitive{row[0], coefficient})
			}
		}
	}
	if shells == nil {
		return nil, errNoContraction
	}
	return shells, nil
}

func (e *Element) setECP(text json.RawMessage) (err error) {
	var parts []json.RawMessage
	if text == nil || json.Unmarshal(text, &parts) == nil && len(parts) == 0 {
		return nil
	}
	if len(parts) != 2 || json.Unmarshal(parts[0], &e.CoreElectrons) != nil || e.CoreElectrons < 0 || e.CoreElectrons > int(e.Number) {
		return errors.New("has an ECP that is not [core electrons, channels]; a name must be spelt out, as in mol._ecp")
	}
	e.ECP, err = pyjson.Parse(text)
	return err
}

// Charge returns the nuclear charge, less the electrons that an ECP replaces.
func (e *Element) Charge() int { return int(e.Number) - e.CoreElectrons }

func (s *Shell) size() int { return 2*s.L + 1 }

// Norm returns the norm of the contraction as the basis file gives it. The
// basis functions are the contraction divided by it.
func (s *Shell) Norm() float64 { return s.norm }

func contractionNorm(s *Shell) float64 {
	square := 0.0
	for _, a := range s.Primitives {
		for _, b := range s.Primitives {
			overlap := math.Pow(2*math.Sqrt(a.Exponent*b.Exponent)/(a.Exponent+b.Exponent), float64(s.L)+1.5)
			square += a.Coefficient * b.Coefficient * overlap
		}
	}
	return math.Sqrt(square)
}
