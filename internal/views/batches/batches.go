// Package batches serves a source as training batches, both in order and in shuffled epochs.
// A batch is some rows of arrays, or some calculations of a store.
package batches

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/source/survey"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/views/arrays"
	"github.com/shardfs/shardfs/npy"
)

// Options say how a source is cut into batches. Fields tagged shapes:"no" only choose which
// files exist. The others can change a file's content, so they are part of every file's
// inputs.
type Options struct {
	// Size is the number of rows in a batch. With a Budget it is an upper limit, and 0 means no
	// limit.
	Size int64
	// Budget, unless it is 0, bounds the sum of nbas² in a batch of calculations.
	Budget int64
	// Arrays are paths in the source. Without any, the arrays directly in it are cut.
	Arrays []string `shapes:"no"`
	// Epochs is the number of shuffled epochs, whose seeds count up from Seed. An
	// epoch has its seed in its path.
	Epochs, Seed int64 `shapes:"no"`
	// DropRemainder leaves out a last batch that would be short.
	DropRemainder bool `shapes:"no"`
}

// AreAsked reports whether the options ask for batches.
func (o Options) AreAsked() bool { return o.Size != 0 || o.Budget != 0 }

// Check refuses options that are out of range.
func (o Options) Check() error {
	switch {
	case o.Budget < 0:
		return errors.New("--batch-budget must be at least 1")
	case o.Size < 0 || !o.AreAsked():
		return errors.New("--batch-size must be at least 1")
	case o.Epochs < 0:
		return errors.New("--epochs must not be negative")
	case o.Seed < 0 || o.Seed > math.MaxUint32 || o.Epochs > math.MaxUint32+1-o.Seed:
		return fmt.Errorf("every epoch's seed must be from 0 to %d, as in NumPy", math.MaxUint32)
	}
	return nil
}

// Open returns the batches of a source that [arrays.Open] accepts. It reads
// only metadata, and refuses arrays whose first axes differ.
func Open(log *omission.Log, name string, top *survey.Folder, opts Options, served arrays.Options) (*tree.View, error) {
	members, err := arrays.Members(log, name, top, opts.Arrays, served)
	if err != nil {
		return nil, err
	}
	info, err := top.Info()
	if err != nil {
		return nil, err
	}
	return OfArrays(log, Table{Name: name, Source: top.Path, Members: members, Inputs: info.Inputs()}, opts)
}

// A Table is arrays that are cut together, into /batches/<Name>.
type Table struct {
	Name    string
	Source  source.Path
	Members []arrays.Member
	// Inputs are the inputs that determine the table's rows.
	Inputs source.Inputs
	// IsUnchunked is true if reading a row alone is as cheap as reading it with others, so that
	// gathering many batches at once gains nothing.
	IsUnchunked bool
}

// MemberOf returns an array that is open already as a member of a [Table].
func MemberOf(name string, a npy.Array, inputs source.Inputs) arrays.Member {
	return arrays.Member{Name: name, Shape: a.Shape(), Open: func() (npy.Array, source.Inputs, error) { return a, inputs, nil }}
}

// OfArrays returns the batches of a table, and opens its members when their folder is first
// entered. The view is empty if opts.Size is 0, since opts.Budget applies only to
// calculations.
func OfArrays(log *omission.Log, table Table, opts Options) (*tree.View, error) {
	if opts.Size == 0 {
		return &tree.View{Summarise: func() ([]tree.Summary, error) { return nil, nil }}, nil
	}
	opts.Budget = 0
	if err := opts.Check(); err != nil {
		return nil, err
	}
	s := &batchedTable{log: log, cache: table.Source.Cache(), path: table.Source.String(), isUnchunked: table.IsUnchunked}
	if err := s.choose(table.Members, opts); err != nil {
		return nil, fmt.Errorf("%s: %w", table.Source, err)
	}
	s.cuts = table.Inputs.And(source.Shape(s.opts, s.rows))
	place := "batches/" + table.Name
	return &tree.View{
		Grafts: []tree.Graft{{Path: place, Node: tree.Lazy(table.Inputs.SourceTime(), s.load)}},
		Summarise: func() ([]tree.Summary, error) {
			return []tree.Summary{{Path: place, Facts: s.facts()}}, nil
		},
	}, nil
}

// A batchedTable is the members of a [Table] that are cut into batches, and their schedule.
type batchedTable struct {
	schedule
	log         *omission.Log
	cache       *cache.Cache
	path        string
	members     []arrays.Member
	cuts        source.Inputs // what decides which rows each batch has
	isUnchunked bool
}

func (s *batchedTable) choose(members []arrays.Member, opts Options) (err error) {
	for _, m := range members {
		switch {
		case slices.ContainsFunc(s.members, func(chosen arrays.Member) bool { return chosen.Name == m.Name }):
		case len(m.Shape) == 0 && len(opts.Arrays) == 0:
			s.log.Warn("left a scalar out of the batches", "source", s.path, "array", m.Name)
		case len(m.Shape) == 0:
			return fmt.Errorf("%q is a scalar, which has no rows to cut into batches", m.Name)
		case len(s.members) > 0 && m.Shape[0] != s.rows:
			return fmt.Errorf("the first axes differ: %q has %d rows and %q has %d; choose arrays with --batch-arrays",
				s.members[0].Name, s.rows, m.Name, m.Shape[0])
		default:
			s.members, s.rows = append(s.members, m), m.Shape[0]
		}
	}
	if len(s.members) == 0 {
		return errors.New("has no arrays directly in it to cut into batches; name some with --batch-arrays")
	}
	s.schedule, err = newSchedule(opts, s.rows, s.cache)
	return err
}

func (s *batchedTable) facts() []tree.Fact {
	names := make([]string, len(s.members))
	for i, m := range s.members {
		names[i] = m.Name
	}
	return append([]tree.Fact{{Name: "arrays", Value: strings.Join(names, ", ")}}, s.schedule.facts(s.even)...)
}
