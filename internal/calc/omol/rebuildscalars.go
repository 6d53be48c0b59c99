package omol

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/format/pyjson"
)

// A table is one calculation's row of an array that has a row for each calculation.
type table struct {
	columns []string
	row     []byte
}

func (t *table) add(column string, value any) {
	t.columns = append(t.columns, column)
	t.row, _ = binary.Append(t.row, binary.LittleEndian, value) // it is a number or a bool
}

// tableArrays maps each array of scalars to the attribute that names its columns.
var tableArrays = map[string]string{
	"scalar_f8": "scalar_f8_cols", "scalar_i": "scalar_i_cols", "flags": "flag_cols", "vec": "vec_cols",
	"mo_f8": "mo_f8_cols", "mo_i": "mo_i_cols", "mo_flags": "mo_flag_cols",
}

// groupedScalars are a calculation's scalars, grouped by the array that holds them.
// A value's JSON text gives its type, since export writes every float with a point
// or an exponent, or as null.
type groupedScalars struct {
	tables      map[string]*table // by array
	labels      []pyjson.Raw      // in the order of labelAttributes
	dataset     string
	hasOrbitals bool
}

// groupScalars assigns each scalar to an array. Its errors are worded to follow "has
// scalars of which".
func groupScalars(members []pyjson.RawMember) (_ *groupedScalars, err error) {
	s := &groupedScalars{tables: make(map[string]*table), labels: make([]pyjson.Raw, len(labelAttributes))}
	for name := range tableArrays {
		s.tables[name] = &table{}
	}
	hasDataset := false
	for _, m := range members {
		switch label, isText := slices.Index(labelAttributes, m.Key), m.Value[0] == '"'; {
		case label >= 0 && isText:
			s.labels[label] = pyjson.Raw(strings.Clone(string(m.Value)))
		case m.Key == "dataset" && isText:
			hasDataset, err = true, json.Unmarshal([]byte(m.Value), &s.dataset)
		case m.Key == "mo":
			s.hasOrbitals, err = true, s.addOrbitals(m.Value)
		case strings.HasPrefix(m.Key, calc.OrbitalPrefix): // a shard would serve it inside "mo"
			err = noColumnFor(m)
		case m.Value[0] == '[':
			err = s.addVector(m)
		case isFlag(m.Value):
			s.tables["flags"].add(m.Key, m.Value == "true")
		default:
			err = s.addNumber(m, "scalar_i", "scalar_f8")
		}
		if err != nil {
			return nil, err
		}
	}
	if !hasDataset || slices.Contains(s.labels, "") {
		return nil, fmt.Errorf("one of the texts dataset, %s is missing", strings.Join(labelAttributes, ", "))
	}
	return s, nil
}

func isFlag(value pyjson.Raw) bool { return value == "true" || value == "false" }

func noColumnFor(m pyjson.RawMember) error {
	return fmt.Errorf("%q is %.60s", m.Key, m.Value)
}

func (s *groupedScalars) addNumber(m pyjson.RawMember, ints, floats string) error {
	// A layout of format 1 could not tell that an integer is too large for a column of floats.
	if integer, err := strconv.ParseInt(string(m.Value), 10, 64); err == nil && calc.FitsFloat(float64(integer)) {
		s.tables[ints].add(m.Key, integer)
		return nil
	}
	value, ok := parseFloat(m.Value)
	if !ok || m.Value.IsInteger() {
		return noColumnFor(m)
	}
	s.tables[floats].add(m.Key, value)
	return nil
}

// parseFloat refuses an infinity. A shard of format 1 gives null for it, so an export of the
// pack could not tell that it loses a value.
func parseFloat(text pyjson.Raw) (float64, bool) {
	if text == "null" || text == "NaN" {
		return array.NaN(), true
	}
	value, err := strconv.ParseFloat(string(text), 64)
	return value, err == nil && !math.IsInf(value, 0)
}

func (s *groupedScalars) addVector(m pyjson.RawMember) error {
	elements, _ := m.Value.Elements()
	if len(elements) == 0 {
		return noColumnFor(m)
	}
	for i, element := range elements {
		value, ok := parseFloat(element)
		if !ok || element.IsInteger() {
			return noColumnFor(m)
		}
		s.tables["vec"].add(m.Key+"_"+strconv.Itoa(i), value)
	}
	return nil
}

func (s *groupedScalars) addOrbitals(mo pyjson.Raw) error {
	members, err := mo.Members()
	if err != nil {
		return fmt.Errorf(`"mo" %w`, err)
	}
	for _, m := range members {
		if m.Key != "flags" {
			if err := s.addNumber(m, "mo_i", "mo_f8"); err != nil {
				return err
			}
			continue
		}
		flags, err := m.Value.Members()
		if err != nil {
			return noColumnFor(m)
		}
		for _, flag := range flags {
			if !isFlag(flag.Value) {
				return noColumnFor(flag)
			}
			s.tables["mo_flags"].add(flag.Key, flag.Value == "true")
		}
	}
	return nil
}

// integer returns a value of an array of int64, or [calc.MissingInt].
func (s *groupedScalars) integer(array, column string) int64 {
	t := s.tables[array]
	if i := slices.Index(t.columns, column); i >= 0 {
		return int64(binary.LittleEndian.Uint64(t.row[8*i:]))
	}
	return calc.MissingInt
}

func (s *groupedScalars) flag(array, column string) bool {
	t := s.tables[array]
	i := slices.Index(t.columns, column)
	return i >= 0 && t.row[i] != 0
}
