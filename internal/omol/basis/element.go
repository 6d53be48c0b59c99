// Package basis knows the basis set of OMol25, def2-TZVPD as it was given to
// ORCA: its numbers, the orders in which programs list its functions, and their
// overlap integrals. It reads no files; package omol applies it to a store.
//
// A primitive is one Gaussian. A shell is a fixed sum of primitives with one
// angular momentum l, and it gives 2l+1 basis functions, for m = −l to l. An
// effective core potential (ECP) stands in for the inner electrons of a heavy
// element, which then have no orbitals.
package basis

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"math"
	"sync"
)

const (
	// Name is what the basis is called in messages.
	Name = "OMol25's def2-TZVPD"
	// ShellLetters holds the letter of each l.
	ShellLetters = "spdfg"

	maxL      = len(ShellLetters) - 1
	maxZ      = 86
	maxShells = 32 // of one element
)

// An Element is the basis of one chemical element. It must not be changed.
type Element struct {
	Number int16 `json:"z"`
	// Shells are in the order of the basis file, which is not sorted by l.
	Shells []Shell `json:"shells"`
	// ECP is nil up to krypton.
	ECP *ECP `json:"ecp,omitempty"`

	size    int // the number of basis functions
	layouts [orderCount]layout
}

// A Shell is a contraction of primitives.
type Shell struct {
	L          int         `json:"l"`
	Primitives []Primitive `json:"primitives"`

	first   int // its first function among those of the element, in ORCA's order
	norm    float64
	weights []float64 // of the primitives, in a [radialTable]
	place   int       // among the shells of the element, in ORCA's order
}

// A Primitive is a Gaussian of norm 1 and its coefficient in a shell.
type Primitive struct {
	Exponent    float64 `json:"exponent"`
	Coefficient float64 `json:"coefficient"`
}

// An ECP is an effective core potential.
type ECP struct {
	CoreElectrons int `json:"core_electrons"`
	// Channels holds the terms for l = 0, 1 and so on. The last channel is the
	// local one, which acts on every l.
	Channels [][]ECPTerm `json:"channels"`
}

// An ECPTerm is Coefficient · r^(Power−2) · exp(−Exponent · r²).
type ECPTerm struct {
	Power       int     `json:"power"`
	Exponent    float64 `json:"exponent"`
	Coefficient float64 `json:"coefficient"`
}

// embedded has one element on each line, from hydrogen on.
//
//go:embed def2-tzvpd.jsonl
var embedded []byte

// elements parses each element when it is first needed, as all of them would
// delay a mount's first matrix by several milliseconds.
var elements = sync.OnceValue(func() (all []func() *Element) {
	for line := range bytes.Lines(embedded) {
		all = append(all, sync.OnceValue(func() *Element { return parseElement(line) }))
	}
	return all
})

func parseElement(line []byte) *Element {
	e := &Element{}
	if err := json.Unmarshal(line, e); err != nil {
		panic("the embedded basis is not valid: " + err.Error())
	}
	for i := range e.Shells {
		s := &e.Shells[i]
		s.first, s.place, s.norm = e.size, i, contractionNorm(s)
		s.weights = weights(s)
		e.size += s.size()
	}
	for order := range orderCount {
		e.layouts[order] = newLayout(e, order)
	}
	return e
}

// lookup returns the element with an atomic number, or nil if the basis lacks it.
func lookup(number int16) *Element {
	if number < 1 || number > maxZ {
		return nil
	}
	return elements()[number-1]()
}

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
