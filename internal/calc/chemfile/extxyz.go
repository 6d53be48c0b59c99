package chemfile

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/format/pyjson"
)

// electronvoltsPerHartree is the value of CODATA 2018.
const electronvoltsPerHartree = 27.211386245988

// A Structure is the data of a calculation that goes into an extended XYZ file.
type Structure struct {
	*basis.Geometry
	ID string
	// Energy is in Hartree, and NaN if it is missing.
	Energy float64
	// Forces are in Hartree/bohr, three for each atom, and NaN if they are missing.
	Forces []float64
	// Charge is nil if it is missing.
	Charge *int64
	// Multiplicity is below 1 if it is missing.
	Multiplicity int64
}

// ExtXYZ returns the structure in ASE's units, eV and Å. Missing values are left
// out, so that ASE raises an error for them instead of returning NaN.
func (s Structure) ExtXYZ() []byte {
	hasForces := slices.ContainsFunc(s.Forces, func(f float64) bool { return !math.IsNaN(f) })
	text := fmt.Appendf(nil, "%d\nProperties=species:S:1:pos:R:3", len(s.Numbers))
	if hasForces {
		text = append(text, ":forces:R:3"...)
	}
	switch energy := s.Energy * electronvoltsPerHartree; {
	case math.IsInf(energy, 0):
		text = fmt.Appendf(text, " energy=%v", energy)
	case !math.IsNaN(energy):
		text = pyjson.AppendFloat(append(text, " energy="...), energy) // with a point, or ASE takes it for an integer
	}
	if s.Charge != nil {
		text = fmt.Appendf(text, " charge=%d", *s.Charge)
	}
	if s.Multiplicity >= 1 {
		text = fmt.Appendf(text, " spin=%d", s.Multiplicity)
	}
	text = fmt.Appendf(text, " calc_id=%s pbc=\"F F F\"\n", extxyzText(s.ID))
	for i, number := range s.Numbers {
		text = fmt.Appendf(text, "%-2s", basis.Symbol(number))
		for _, value := range s.Angstrom[i] {
			text = fmt.Appendf(text, " %24s", strconv.FormatFloat(value, 'g', -1, 64))
		}
		for axis := 0; axis < 3 && hasForces; axis++ {
			force := s.Forces[3*i+axis] * electronvoltsPerHartree * basis.BohrPerAngstrom
			text = fmt.Appendf(text, " %24s", strconv.FormatFloat(force, 'g', -1, 64))
		}
		text = append(text, '\n')
	}
	return text
}

var (
	word = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.+-]*$`)
	// notText are the words that ASE turns into a bool or a float.
	notText = regexp.MustCompile(`^(?i:t|f|true|false|nan|inf|infinity)$`)
	escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

// extxyzText quotes a string so that ASE reads it back unchanged. Plain quotes are
// not enough, since ASE turns "12" into a number, but it leaves a JSON string alone.
func extxyzText(text string) string {
	if word.MatchString(text) && !notText.MatchString(text) {
		return text
	}
	return `"_JSON ` + escaper.Replace(string(pyjson.Append(nil, text))) + `"`
}
