package query

import (
	"math"
	"slices"

	"github.com/expr-lang/expr/vm"

	"github.com/shardfs/shardfs/internal/calc"
)

// unknown is the operand for a value that could not be read. A condition that uses one
// is false, since even a negation says something about the value.
type unknown struct{}

// operand returns value i in the Go type that Expr uses for such a literal, NaN if it
// is a missing number or flag, or [unknown].
func operand(values *calc.Values, i int) any {
	switch {
	case values.LeftOut != nil && values.LeftOut[i]:
		return unknown{}
	case values.IsMissing(i):
		return math.NaN()
	case values.Kind == calc.Int:
		return int(values.Ints[i])
	case values.Kind == calc.Flag:
		return values.Ints[i] != 0
	}
	return values.At(i)
}

// An evaluator applies a condition to the calculations of one run.
type evaluator struct {
	*condition
	dataset  *calc.Dataset
	run      calc.Run
	operands []func(i int) any // of each column
	isOMol25 func(i int) bool
	// hasSentinel has the columns of testedAsShown that OMol25 shows as -1 where they are missing.
	hasSentinel map[string]bool

	machine vm.VM
	steps   budget
	env     map[string]any
}

// filter is the condition's [filter].
func (c *condition) filter(dataset *calc.Dataset, run calc.Run, passed []bool) (err error) {
	e := &evaluator{
		condition: c, dataset: dataset, run: run, operands: make([]func(i int) any, len(c.columns)),
		isOMol25: run.IsOMol25(), machine: vm.VM{MemoryBudget: maxValues},
	}
	e.env = map[string]any{budgetVariable: &e.steps}
	for k, column := range c.columns {
		if e.operands[k], err = column.operands(dataset, run); err != nil {
			return err
		}
	}
	if e.hasSentinel, err = c.sentinelsOf(run); err != nil {
		return err
	}
	for i := range passed {
		if !e.bind(i) {
			passed[i] = false
			continue
		}
		if passed[i], err = e.evaluate(i); err != nil {
			return err
		}
		if err := e.checkImplied(i, passed[i]); err != nil {
			return err
		}
	}
	return nil
}

// sentinelsOf returns [evaluator.hasSentinel]. A column may have been found first in
// calculations of another sort, so it also asks the run's own shard.
func (c *condition) sentinelsOf(run calc.Run) (map[string]bool, error) {
	hasSentinel := make(map[string]bool)
	for _, column := range c.columns {
		if !c.testedAsShown[column.Name] {
			continue
		}
		layouts, err := run.Shard.Layouts()
		if err != nil {
			return nil, err
		}
		hasSentinel[column.Name] = column.HasSentinel || slices.ContainsFunc(layouts, func(l *calc.Layout) bool {
			own := l.Column(column.Name)
			return own != nil && own.HasSentinel
		})
	}
	return hasSentinel, nil
}

// bind sets the variables to the values of calculation i, and reports whether all are known.
func (e *evaluator) bind(i int) bool {
	for k, column := range e.columns {
		value := e.operands[k](i)
		if _, isUnknown := value.(unknown); isUnknown {
			return false
		}
		e.env[column.Name] = value
	}
	for name := range e.testedAsShown {
		shown := e.env[name]
		if isNaN(shown) && e.hasSentinel[name] && e.isOMol25(i) {
			shown = calc.MissingInt
		}
		e.env[asShown(name)] = shown
	}
	return true
}

// evaluate runs the expression on the variables, which are those of calculation i.
func (e *evaluator) evaluate(i int) (bool, error) {
	e.steps = maxSteps
	result, err := e.machine.Run(e.program, e.env)
	if err != nil {
		return false, Mistakef("--where fails on %s: %v", e.run.Shard.Location(e.run.Calc(i).Row), err)
	}
	return result == true, nil
}
