// Package storetest writes calculation stores for tests. Every value follows
// from the calculation's Seed, so a test can compute what it should read.
package storetest

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A Calc describes one calculation.
type Calc struct {
	ID     string
	Seed   uint64
	NBas   int
	Charge int64
	NAux   int64
	Energy float64
	Atoms  []int16
	UHF    bool
	// Orbitals is the number of stored alpha orbitals. Half of them, rounded up, are
	// occupied.
	Orbitals int
	// Scale multiplies the random Fock elements, which are otherwise up to a milli-Hartree.
	Scale int32

	solution *solution // set by [Solved]
}

// Calcs returns n calculations named prefix0, prefix1 and so on.
func Calcs(prefix string, n, nbas int) []Calc {
	calcs := make([]Calc, n)
	for i := range calcs {
		calcs[i] = Calc{ID: fmt.Sprint(prefix, i), Seed: uint64(i), NBas: nbas, Energy: -float64(i), Atoms: []int16{8, 1, 1}, Orbitals: 2}
	}
	return calcs
}

// Triangle returns the stored Fock elements of spin 0 or 1.
func (c Calc) Triangle(spin uint64) []int32 {
	if c.solution != nil {
		return c.solution.triangle
	}
	rng := rand.New(rand.NewPCG(c.Seed, spin))
	values := make([]int32, c.NBas*(c.NBas+1)/2)
	for i := range values {
		values[i] = (rng.Int32N(2001) - 1000) * max(c.Scale, 1)
	}
	return values
}

// Fock returns the matrix that the triangle of a spin stands for.
func (c Calc) Fock(spin uint64) []float64 {
	n, triangle := c.NBas, c.Triangle(spin)
	matrix := make([]float64, n*n)
	for i := range n {
		for j := i; j < n; j++ {
			matrix[i*n+j], triangle = float64(triangle[0])*1e-6, triangle[1:]
			matrix[j*n+i] = matrix[i*n+j]
		}
	}
	return matrix
}

// Coefficient returns the weight of a basis function in an orbital.
func (c Calc) Coefficient(function, orbital int) float32 {
	if c.solution != nil {
		return float32(c.solution.orbitals.At(orbital, function))
	}
	return float32(c.Seed) + float32(function) - float32(orbital)/4
}

// Coordinate returns where an atom is along an axis.
func (c Calc) Coordinate(atom, axis int) float64 { return float64(c.Seed) + float64(3*atom+axis)/8 }

// A Shard is a p2 shard to write. It has only a few columns, in another order than
// OMol25's.
type Shard struct {
	Calcs []Calc
	// Attributes override the default attributes.
	Attributes map[string]any
	// FockOffsets, if set, replace the correct offsets of fock_a.
	FockOffsets []int64
	// FockChunk, if set, is the length of the Fock chunks, which then have blocks of
	// the real size. FockChunksPerFile may spread those over several files.
	FockChunk, FockChunksPerFile int
}

// Write writes the shard at path, in place of any that is there.
func (s Shard) Write(t testing.TB, path string) {
	t.Helper()
	check(t, os.RemoveAll(path))
	writeJSON(t, filepath.Join(path, "zarr.json"), map[string]any{"zarr_format": 3, "node_type": "group", "attributes": s.attributes(path)})
	w := writer{t: t, dir: path, calcs: s.Calcs}
	writeRows(w, "scalar_f8", 1, func(c Calc) []float64 { return []float64{c.Energy} })
	writeRows(w, "scalar_i", 3, func(c Calc) []int64 { return []int64{c.NAux, int64(c.NBas), c.Charge} })
	writeRows(w, "flags", 1, func(c Calc) []int8 { return []int8{map[bool]int8{true: 1}[c.UHF]} })
	writeRows(w, "vec", 2, func(c Calc) []float64 { return []float64{2, c.Energy} })
	writeRows(w, "mo_i", 2, func(c Calc) []int64 { return []int64{0, int64(c.Orbitals+1) / 2} })
	writeRows(w, "mo_f8", 1, func(Calc) []float64 { return []float64{0.5} })
	writeRows(w, "mo_flags", 1, func(c Calc) []int8 { return []int8{int8(min(c.Orbitals, 1))} })

	writeArray(w, "atom_offsets", 0, writeRows(w, "atom_z", 0, func(c Calc) []int16 { return c.Atoms }))
	writeRows(w, "atom_f8", 7, func(c Calc) (values []float64) {
		for i := range c.Atoms {
			values = append(values, 9, c.Coordinate(i, 2), c.Coordinate(i, 1), c.Coordinate(i, 0), 1, 2, 3)
		}
		return values
	})
	writeRows(w, "atom_shell", 2, func(c Calc) []float32 { return make([]float32, 2*len(c.Atoms)) })
	writeRows(w, "pair_bond_index", 2, func(Calc) []int32 { return []int32{0, 1} })
	writeArray(w, "pair_bond_offsets", 0, writeRows(w, "pair_bond_value", 0, func(Calc) []float32 { return []float32{1} }))
	s.writeSpin(w, 0)
	s.writeSpin(w, 1)
}

func (s Shard) writeSpin(w writer, spin uint64) {
	suffix := []string{"_a", "_b"}[spin]
	present := func(c Calc) bool { return spin == 0 || c.UHF }
	twos := func(c Calc) (values []float64) {
		for i := 0; i < c.NBas && present(c); i++ {
			values = append(values, 2)
		}
		return values
	}
	writeRows(w, "occ"+suffix, 0, twos)
	for _, name := range []string{"eps", "gbw_eps", "gbw_occ"} {
		writeArray(w, name+suffix+"_offsets", 0, writeRows(w, name+suffix, 0, twos))
	}
	writeArray(w, "cmo"+suffix+"_offsets", 0, writeRows(w, "cmo"+suffix, 0, func(c Calc) (values []float32) {
		for i := 0; i < c.Orbitals*c.NBas && spin == 0; i++ {
			values = append(values, c.Coefficient(i%c.NBas, i/c.NBas))
		}
		return values
	}))
	fock := w
	if s.FockChunk > 0 {
		fock.chunkRows, fock.chunksPerFile, fock.blockSize = s.FockChunk, s.FockChunksPerFile, 1<<20
	}
	offsets := writeRows(fock, "fock"+suffix, 0, func(c Calc) []int32 {
		if !present(c) {
			return nil
		}
		return c.Triangle(spin)
	})
	if spin == 0 && s.FockOffsets != nil {
		offsets = s.FockOffsets
	}
	writeArray(w, "fock"+suffix+"_offsets", 0, offsets)
}

func (s Shard) attributes(path string) map[string]any {
	var ids, relPaths, types []string
	for _, c := range s.Calcs {
		ids, relPaths = append(ids, c.ID), append(relPaths, "raw/"+c.ID)
		types = append(types, map[bool]string{false: "RHF", true: "UHF"}[c.UHF])
	}
	attributes := map[string]any{
		"schema": "omol_elec/pass_a/2", "dataset": filepath.Base(filepath.Dir(path)), "has_matrices": true,
		"n_calc": len(s.Calcs), "calc_id": ids, "rel_path": relPaths, "hftyp": types,
	}
	for key, names := range map[string]string{
		"scalar_f8_cols": "e_total", "scalar_i_cols": "naux nbas charge", "flag_cols": "is_uhf", "vec_cols": "dipole_1 dipole_0",
		"atom_f8_cols": "q coords_z coords_y coords_x forces_x forces_y forces_z", "atom_shell_cols": "pop_s pop_p", "shells": "s p",
		"pair_names": "bond", "mo_i_cols": "nocc_b nocc_a", "mo_f8_cols": "deviation", "mo_flag_cols": "mo_ok",
	} {
		attributes[key] = strings.Fields(names)
	}
	maps.Copy(attributes, s.Attributes)
	return attributes
}

func writeJSON(t testing.TB, path string, value any) {
	text, err := json.Marshal(value)
	check(t, err)
	writeFile(t, path, text)
}

func writeFile(t testing.TB, path string, data []byte) {
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, data, 0o644))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
