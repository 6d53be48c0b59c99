package chemfile

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/npy"
)

// A Molden is a file in the Molden format, safe for concurrent use. Every number
// of an orbital has a fixed width, so the size is known without reading any, and
// a byte range needs only the orbitals in it.
type Molden struct {
	header []byte
	spins  []moldenSpin
	size   int64

	functions   int
	indexWidth  int
	permutation func() (from []int32, negated []bool)
}

// SpinOrbitals gives access to the stored orbitals of one spin, one at a time.
type SpinOrbitals struct {
	Beta  bool
	Count int
	// DType is the type of the stored coefficients.
	DType npy.DType
	// Read fills dst with an orbital's coefficients.
	Read func(dst []float64, orbital int) error
	// Level returns an orbital's energy and occupation.
	Level func(orbital int) (energy, occupation float64, err error)
}

type moldenSpin struct {
	SpinOrbitals
	start int64 // in the file
	// digits is the number of decimals of a coefficient, enough to recover it exactly.
	// width is the length of its text.
	digits, width int
}

// orbitalHeader has a fixed length, since "Alpha" and "Beta " do and %24.16e fits
// every float64.
const orbitalHeader = " Sym= A\n Ene= %24.16e\n Spin= %-5s\n Occup= %24.16e\n"

var orbitalHeaderSize = int64(len(fmt.Sprintf(orbitalHeader, 0.0, "", 0.0)))

// NewMolden returns the Molden file of a molecule and its orbitals. stored is the
// order of the basis functions in those orbitals.
func NewMolden(m basis.Molecule, stored basis.Order, spins []SpinOrbitals) *Molden {
	f := &Molden{
		header: moldenHeader(m), functions: m.Len(), indexWidth: len(strconv.Itoa(m.Len())) + 1,
		permutation: sync.OnceValues(func() ([]int32, []bool) { return m.Permutation(stored, basis.Molden) }),
	}
	f.size = int64(len(f.header))
	for _, orbitals := range spins {
		spin := moldenSpin{SpinOrbitals: orbitals, start: f.size, digits: 8, width: len(" -1.23456789e-38")}
		if orbitals.DType.Size > 4 {
			spin.digits, spin.width = 16, len(" -1.2345678901234567e-308")
		}
		f.spins = append(f.spins, spin)
		f.size += int64(spin.Count) * f.orbitalSize(&spin)
	}
	return f
}

func moldenHeader(m basis.Molecule) []byte {
	text := []byte("[Molden Format]\n[Atoms] AU\n")
	for i, number := range m.Numbers {
		// Readers take the element from the symbol. They take the third column for the
		// nuclear charge minus the electrons that an ECP replaces.
		r, charge := m.Bohr[i], m.Elements[i].Charge()
		text = fmt.Appendf(text, "%-2s %5d %3d %20.12f %20.12f %20.12f\n", basis.Symbol(number), i+1, charge, r[0], r[1], r[2])
	}
	text = append(text, "[GTO]\n"...)
	var cores []byte
	shells := make(map[*basis.Element][]byte)
	for i, e := range m.Elements {
		if shells[e] == nil {
			shells[e] = moldenShells(e)
		}
		text = fmt.Appendf(text, "%d 0\n%s\n", i+1, shells[e])
		if e.CoreElectrons > 0 {
			cores = fmt.Appendf(cores, "%d : %d\n", i+1, e.CoreElectrons)
		}
	}
	text = append(text, "[5D]\n[7F]\n[9G]\n"...)
	if cores != nil { // an extension that PySCF reads, for the electrons that an ECP replaces
		text = fmt.Appendf(text, "[core]\n%s", cores)
	}
	return append(text, "[MO]\n"...)
}

// moldenShells writes normalised contractions, since not every reader normalises them.
func moldenShells(e *basis.Element) (text []byte) {
	for _, s := range e.ShellsIn(basis.Molden) {
		text = fmt.Appendf(text, " %c %3d 1.00\n", basis.ShellLetters[s.L], len(s.Primitives))
		norm := s.Norm()
		for _, p := range s.Primitives {
			text = fmt.Appendf(text, " %21.14e %21.14e\n", p.Exponent, p.Coefficient/norm)
		}
	}
	return text
}

func (f *Molden) lineSize(spin *moldenSpin) int64 { return int64(f.indexWidth + spin.width + 1) }

func (f *Molden) orbitalSize(spin *moldenSpin) int64 {
	return orbitalHeaderSize + int64(f.functions)*f.lineSize(spin)
}

// Size returns the file's length in bytes.
func (f *Molden) Size() int64 { return f.size }

// ReadAt implements [io.ReaderAt].
func (f *Molden) ReadAt(dst []byte, off int64) (int, error) {
	if off < 0 {
		return 0, fmt.Errorf("negative offset %d", off)
	}
	n := copy(dst, f.header[min(off, int64(len(f.header))):])
	coefficients := make([]float64, f.functions)
	for i := range f.spins {
		spin := &f.spins[i]
		for size := f.orbitalSize(spin); n < len(dst); {
			at := off + int64(n) - spin.start
			if at >= int64(spin.Count)*size {
				break
			}
			written, err := f.writeOrbital(dst[n:], spin, int(at/size), at%size, coefficients)
			if err != nil {
				return 0, err
			}
			n += written
		}
	}
	if n < len(dst) {
		return n, io.EOF
	}
	return n, nil
}

// writeOrbital writes as much as fits of an orbital's text, from byte skip on.
func (f *Molden) writeOrbital(dst []byte, spin *moldenSpin, orbital int, skip int64, coefficients []float64) (n int, err error) {
	if skip < orbitalHeaderSize {
		energy, occupation, err := spin.Level(orbital)
		if err != nil {
			return 0, err
		}
		name := "Alpha"
		if spin.Beta {
			name = "Beta"
		}
		n, skip = copy(dst, fmt.Sprintf(orbitalHeader, energy, name, occupation)[skip:]), orbitalHeaderSize
	}
	if err := spin.Read(coefficients, orbital); err != nil {
		return 0, err
	}
	from, negated := f.permutation()
	size := f.lineSize(spin)
	blank := append(bytes.Repeat([]byte{' '}, int(size)-1), '\n')
	line, number := make([]byte, size), make([]byte, 0, size)
	skip -= orbitalHeaderSize
	for i, skip := int(skip/size), skip%size; i < f.functions && n < len(dst); i, skip = i+1, 0 {
		value := coefficients[from[i]]
		if negated[i] {
			value = -value
		}
		copy(line, blank)
		number = strconv.AppendInt(number[:0], int64(i+1), 10)
		copy(line[f.indexWidth-len(number):], number)
		number = strconv.AppendFloat(number[:0], value, 'e', spin.digits, 64)
		copy(line[len(line)-1-len(number):], number)
		n += copy(dst[n:], line[skip:])
	}
	return n, nil
}
