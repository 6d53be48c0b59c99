package calctest

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/npy"
)

// Values are a loose calculation, as the keywords of np.savez. A value is an
// [npy.Array], a string, a bool, an int64 or a float64. A []byte is stored as it is.
type Values map[string]any

// With returns a copy of v with changes applied. A nil value removes its key.
func (v Values) With(changes Values) Values {
	changed := maps.Clone(v)
	maps.Copy(changed, changes)
	maps.DeleteFunc(changed, func(_ string, value any) bool { return value == nil })
	return changed
}

// Matrix returns a square matrix of float64.
func Matrix(elements []float64) npy.Array {
	n := int64(math.Sqrt(float64(len(elements))))
	return array.Of(array.Float64, []int64{n, n}, elements)
}

// Molecule returns a bent molecule of three elements. Its Fock matrix is a multiple
// of its overlap matrix, so the order of its basis functions can be detected.
func Molecule(t testing.TB, b *basis.Basis, order basis.Order) Values {
	t.Helper()
	numbers, coords := []int16{8, 1, 16}, []float64{0, 0, 0, 0.96, 0, 0, -0.4, 1.5, -0.3}
	geometry, geometryErr := basis.NewGeometry(numbers, coords, math.NaN())
	set, err := b.On(numbers)
	must(t, errors.Join(geometryErr, err))
	fock := make([]float64, set.Len()*set.Len())
	must(t, basis.Molecule{Geometry: geometry, Set: set}.Overlap(fock, 0, order))
	for i := range fock {
		fock[i] *= -8
	}
	return Values{
		"atomic_numbers": array.Of(array.Int64, []int64{3}, []int64{8, 1, 16}), "coords": array.Of(array.Float64, []int64{3, 3}, coords),
		"fock_a": Matrix(fock), "basis": b.Name, "order": order.String(),
	}
}

// fileOf returns the name and the content of a value's file.
func fileOf(t testing.TB, key string, value any) (string, []byte) {
	var a npy.Array
	switch value := value.(type) {
	case []byte:
		return key, value
	case string:
		a = array.Text(nil, func(int64) string { return value })
	case bool:
		a = array.Of(array.Bool, nil, []int8{map[bool]int8{true: 1}[value]})
	case int64:
		a = array.Of(array.Int64, nil, []int64{value})
	case float64:
		a = array.Of(array.Float64, nil, []float64{value})
	default:
		a = value.(npy.Array)
	}
	file := npy.NewFile(a)
	content, err := io.ReadAll(io.NewSectionReader(file, 0, file.Size()))
	must(t, err)
	return key + ".npy", content
}

// NPZ returns the values as np.savez writes them, or with zip.Deflate as np.savez_compressed does.
func (v Values) NPZ(t testing.TB, method uint16) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, key := range slices.Sorted(maps.Keys(v)) {
		name, content := fileOf(t, key, v[key])
		w, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: method})
		must(t, err)
		_, err = w.Write(content)
		must(t, err)
	}
	must(t, archive.Close())
	return out.Bytes()
}

// Save writes the values as a .npz file if path has that extension, and otherwise as
// a folder.
func (v Values) Save(t testing.TB, path string) {
	t.Helper()
	if filepath.Ext(path) == ".npz" {
		WriteFile(t, path, v.NPZ(t, zip.Store))
		return
	}
	scalars := pyjson.Object{}
	for _, key := range slices.Sorted(maps.Keys(v)) {
		switch v[key].(type) {
		case npy.Array, []byte:
			name, content := fileOf(t, key, v[key])
			WriteFile(t, filepath.Join(path, name), content)
		default:
			scalars = append(scalars, pyjson.Member{Key: key, Value: v[key]})
		}
	}
	WriteFile(t, filepath.Join(path, "scalars.json"), pyjson.Document(scalars))
}

// WriteFile writes a file, and the folders above it.
func WriteFile(t testing.TB, path string, content []byte) {
	t.Helper()
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)))
}

// Random returns numbers that f4 holds exactly.
func Random(rng *rand.Rand, count int) []float64 {
	values := make([]float64, count)
	for i := range values {
		values[i] = float64(float32(rng.NormFloat64()))
	}
	return values
}

// InAngstrom converts coordinates from bohr to Å, with the same arithmetic as the
// readers.
func InAngstrom(bohr []float64) []float64 {
	angstrom := make([]float64, len(bohr))
	for i, value := range bohr {
		angstrom[i] = value / basis.BohrPerAngstrom
	}
	return angstrom
}
