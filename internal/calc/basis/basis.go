// Package basis describes Gaussian basis sets: their exponents and coefficients, the orders
// in which programs list their functions, and their overlap integrals. It reads no files.
//
// A primitive is one Gaussian. A shell is a fixed sum of primitives with one
// angular momentum l, and it gives 2l+1 basis functions, for m = −l to l. An
// effective core potential (ECP) stands in for the inner electrons of a heavy
// element, which then have no orbitals.
package basis

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// A Basis has the functions of some elements. It is safe for concurrent use.
type Basis struct {
	// Name is what the basis is called in messages.
	Name string
	// elements are parsed when they are first needed, since a file may have a
	// hundred. An entry is nil if the basis lacks that atomic number.
	elements [MaxNumber + 1]func() (*Element, error)
	tables   atomic.Pointer[radialTables]
}

// OMol25 is the name of def2-TZVPD as OMol25 gave it to ORCA.
const OMol25 = "omol25"

// BuiltInNames are the names of the basis sets that need no file.
var BuiltInNames = []string{OMol25, "def2-svp", "def2-tzvp"}

// builtin/README.md says where these numbers come from.
//
//go:embed builtin/*.json
var builtInFiles embed.FS

var builtIn = func() map[string]func() *Basis {
	all := make(map[string]func() *Basis)
	for _, name := range BuiltInNames {
		all[name] = sync.OnceValue(func() *Basis {
			text, _ := builtInFiles.ReadFile("builtin/" + name + ".json") // if this fails, Parse rejects the empty text
			b, err := Parse(name, text)
			if err != nil {
				panic(err)
			}
			return b
		})
	}
	return all
}()

// Spell returns the usual spelling of a built-in basis's name, which may be in any
// letter case and may lack its dash. It leaves any other name as it is.
func Spell(name string) string {
	for _, usual := range BuiltInNames {
		if strings.EqualFold(name, usual) || strings.EqualFold(name, strings.ReplaceAll(usual, "-", "")) {
			return usual
		}
	}
	return name
}

// BuiltIn returns the built-in basis of that name, or nil.
func BuiltIn(name string) *Basis {
	if load := builtIn[Spell(name)]; load != nil {
		return load()
	}
	return nil
}

// Parse reads a JSON object whose "basis" and "ecp" are PySCF's mol._basis and mol._ecp.
func Parse(name string, text []byte) (*Basis, error) {
	var file struct{ Basis, ECP map[string]json.RawMessage }
	if err := json.Unmarshal(text, &file); err != nil {
		return nil, fmt.Errorf(`want {"basis": mol._basis, "ecp": mol._ecp}: %w`, err)
	}
	if len(file.Basis) == 0 {
		return nil, errors.New(`has no elements under "basis"`)
	}
	for _, byElement := range []map[string]json.RawMessage{file.Basis, file.ECP} {
		for symbol := range byElement {
			if !slices.Contains(Symbols[1:], symbol) {
				return nil, fmt.Errorf("has an entry for %q, but all atoms of an element must have one basis, under its plain symbol", symbol)
			}
		}
	}
	b := &Basis{Name: name}
	for symbol, shells := range file.Basis {
		number := int16(slices.Index(Symbols, symbol))
		b.elements[number] = sync.OnceValues(func() (*Element, error) { return parseElement(number, shells, file.ECP[symbol]) })
	}
	return b, nil
}

// Element returns the functions of the element with an atomic number.
func (b *Basis) Element(number int16) (*Element, error) {
	if number < 1 || number > MaxNumber || b.elements[number] == nil {
		return nil, fmt.Errorf("%s has no functions for the atomic number %d", b.Name, number)
	}
	e, err := b.elements[number]()
	if err != nil {
		return nil, fmt.Errorf("%s in %s %w", Symbol(number), b.Name, err)
	}
	return e, nil
}
