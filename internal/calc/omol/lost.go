package omol

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
)

// Zarr stores no data file for an array of zeros. So when a data file is
// absent, only the rest of the shard can tell whether it has been lost.

var errLost = errors.New("is missing from a complete shard; if only some arrays were downloaded, --partial serves those")

// A zeroTest reports whether an array of a shard may hold only zeros.
type zeroTest func(s *shard, a *arraySpec) (bool, error)

// openFile opens a file of one of the shard's arrays. It reports a file as
// absent only if the array may be all zeros there.
func (s *shard) openFile(a *arraySpec, key string) (*source.File, error) {
	file, absent := s.openKey(key, a.orbital)
	name := path.Base(key)
	if !errors.Is(absent, fs.ErrNotExist) || name == metadataName || strings.HasPrefix(name, ".") {
		return file, absent
	}
	lost, err := s.isLost(a, key)
	if lost {
		return nil, s.lost(key)
	}
	return nil, cmp.Or(err, absent)
}

func (s *shard) lost(key string) error { return fmt.Errorf("%s: %w", s.dir.Join(key), errLost) }

// isLost reports whether an absent data file of an array should have been there.
func (s *shard) isLost(a *arraySpec, key string) (bool, error) {
	if a.mayBeZero == nil {
		return true, nil
	}
	// Zarr creates a folder only to put a file in it, so an empty one shows a loss.
	entries, err := s.dir.Join(path.Dir(key)).List()
	switch {
	case err == nil && source.OnlyLitter(entries):
		return true, nil
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return false, err
	}
	possible, err := a.mayBeZero(s, a)
	return err == nil && !possible, err
}

func always(*shard, *arraySpec) (bool, error) { return true, nil }

// withoutGeometry is the test for atom_z. The writer stores zeros for a
// calculation that has no atomic numbers, and that has no coordinates either.
func withoutGeometry(s *shard, _ *arraySpec) (bool, error) {
	coords, err := s.open(s.layout.coords.array)
	if err != nil {
		return false, err
	}
	const batch = 4096
	for first, rows := int64(0), coords.Shape()[0]; first < rows; first += batch {
		xs := make([]float64, min(batch, rows-first))
		if err := s.gather(array.Bytes(xs), coords, s.layout.coords.columns[:1], first); err != nil || !allNaN(xs) {
			return false, err
		}
	}
	return true, nil
}

func allNaN(values []float64) bool {
	return !slices.ContainsFunc(values, func(value float64) bool { return !math.IsNaN(value) })
}

// withoutResults is the test for flags. A calculation that has an energy or a
// Fock matrix, or is unrestricted, has some flag set.
func withoutResults(s *shard, _ *arraySpec) (bool, error) {
	energies, err := s.valuesOrMissing("e_total", calc.Float)
	if err != nil || !allNaN(energies.Floats) {
		return false, err
	}
	types, err := s.valuesOrMissing(calc.HFType.Name, calc.Text)
	if err != nil || slices.Contains(types.Texts, "UHF") {
		return false, err
	}
	if len(s.layout.spins) == 0 {
		return true, nil
	}
	return s.isEmpty(s.layout.spins[0].fock.array)
}

// withoutBetaElectrons is the test for beta occupations. They are zero only for
// a calculation whose electrons are all unpaired, such as the hydrogen atom.
func withoutBetaElectrons(s *shard, a *arraySpec) (bool, error) {
	var rows offsetTable
	if err := s.readOffsets(&rows, a.offsets); err != nil {
		return false, err
	}
	electrons, err := s.valuesOrMissing("nelec", calc.Int)
	if err != nil {
		return false, err
	}
	multiplicities, err := s.valuesOrMissing("mult", calc.Int)
	if err != nil {
		return false, err
	}
	for i := range s.Len() {
		if rows.at[i+1] > rows.at[i] && electrons.Ints[i] != multiplicities.Ints[i]-1 {
			return false, nil
		}
	}
	return true, nil
}

// withoutOrbitals is the test for mo_i, which counts the occupied orbitals.
func withoutOrbitals(s *shard, _ *arraySpec) (bool, error) {
	return s.isEmpty(s.layout.spins[0].coefficients.array)
}

// withoutRows is the test for an array of offsets. The last offset is the length of
// the data array, so all are zero only if that array is empty.
func withoutRows(s *shard, offsets *arraySpec) (bool, error) {
	return s.isEmpty(s.layout.arrays[slices.IndexFunc(s.layout.arrays, func(a *arraySpec) bool { return a.offsets == offsets })])
}

func (s *shard) isEmpty(a *arraySpec) (bool, error) {
	opened, err := s.open(a)
	return err == nil && opened.Shape()[0] == 0, err
}
