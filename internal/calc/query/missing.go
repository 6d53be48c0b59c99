package query

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/vm/runtime"

	"github.com/shardfs/shardfs/internal/calc"
)

// While an expression runs, every missing number or flag is NaN, whatever the type of
// its column. So it stays missing through variables, lists and arithmetic, and makes ==
// and the ordering comparisons false. This file replaces the operations that would
// not treat NaN as missing.

// These names contain spaces, so they cannot clash with a column or a variable.
const (
	orNilFunction   = "nil if missing"
	orFalseFunction = "false if missing"
	differsFunction = "differs from"
	strictFunction  = "unless missing"
)

// missingFunctions are the functions that [keepMissing] calls.
var missingFunctions = []expr.Option{
	expr.Function(orNilFunction, func(args ...any) (any, error) {
		if isMissing(args[0]) {
			return nil, nil //nolint:nilnil // nil is the result
		}
		return args[0], nil
	}),
	expr.Function(orFalseFunction, func(args ...any) (any, error) { return args[0] == true, nil }),
	expr.Function(differsFunction, func(args ...any) (any, error) {
		return !holdsNaN(args) && !runtime.Equal(args[0], args[1]), nil
	}),
	expr.Function(strictFunction, func(args ...any) (any, error) {
		if holdsNaN(args[1:]) {
			return math.NaN(), nil
		}
		return strictOperations[args[0].(string)](args[1:]...)
	}),
}

// strictOperations are those that would turn NaN into a number, or fail because it
// is not an integer. They are wrapped to return NaN instead.
var strictOperations = func() map[string]func(args ...any) (any, error) {
	operations := map[string]func(...any) (any, error){
		"%":   func(args ...any) (any, error) { return runtime.Modulo(args[0], args[1]), nil },
		"int": func(args ...any) (any, error) { return builtin.Int(args[0]), nil },
	}
	for _, f := range builtin.Builtins {
		if f.Name == "max" || f.Name == "min" || f.Name == "median" || strings.HasPrefix(f.Name, "bit") {
			operations[f.Name] = f.Func
		}
	}
	return operations
}()

func isNaN(value any) bool {
	number, isFloat := value.(float64)
	return isFloat && math.IsNaN(number)
}

// isMissing reports whether a value is what a column has in a calculation that lacks it.
func isMissing(value any) bool {
	if vector, ok := value.([]float64); ok {
		return !slices.ContainsFunc(vector, func(element float64) bool { return !math.IsNaN(element) })
	}
	return value == "" || isNaN(value)
}

func holdsNaN(value any) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, holdsNaN)
	case []float64:
		return slices.ContainsFunc(value, math.IsNaN)
	}
	return isNaN(value)
}

// asShown returns the name of the variable that has a column's value as the served files
// show it, which is -1 for an integer that a calculation of OMol25 lacks.
func asShown(column string) string { return column + " as shown" }

// compareMinusOneAsShown makes `naux == -1` and `naux in [-1]` test the value as it is
// shown. It returns the names of the columns that are tested in that way.
func compareMinusOneAsShown(root *ast.Node, columns map[string]*calc.Column) map[string]bool {
	tested := make(map[string]bool)
	isMinusOne := func(number ast.Node) bool { return number.String() == strconv.Itoa(calc.MissingInt) }
	patch := func(name *ast.Node) {
		if column := columns[nameOf(*name)]; column != nil && (column.Kind == calc.Int || column.Kind == calc.Float) {
			tested[column.Name] = true
			ast.Patch(name, identifier(asShown(column.Name)))
		}
	}
	walk(root, func(node *ast.Node) {
		test, _ := (*node).(*ast.BinaryNode)
		switch {
		case test == nil:
		case test.Operator == "in":
			if list, ok := test.Right.(*ast.ArrayNode); ok && slices.ContainsFunc(list.Nodes, isMinusOne) {
				patch(&test.Left)
			}
		case test.Operator != "==" && test.Operator != "!=":
		case isMinusOne(test.Right):
			patch(&test.Left)
		case isMinusOne(test.Left):
			patch(&test.Right)
		}
	})
	return tested
}

// keepMissing rewrites a type-checked syntax tree so that its operations treat NaN
// as a missing value.
func keepMissing(root *ast.Node) {
	walk(root, func(node *ast.Node) {
		switch n := (*node).(type) {
		case *ast.BinaryNode:
			keepMissingIn(node, n)
		case *ast.BuiltinNode:
			if strictOperations[n.Name] != nil {
				patchCall(node, strictFunction, slices.Insert(n.Arguments, 0, ast.Node(&ast.StringNode{Value: n.Name}))...)
			}
		}
		// Expr compiles integer operations to special instructions, which cannot take
		// NaN. So erase the type.
		if _, isLiteral := (*node).(*ast.IntegerNode); !isLiteral && (*node).Type().Kind() == reflect.Int {
			(*node).SetType(reflect.TypeFor[any]())
		}
	})
}

// falseIfMissing makes a missing flag false wherever a truth value is needed, as in
// `!converged`. It stays missing where it is compared, or replaced with ??.
func falseIfMissing(root *ast.Node, env map[string]any) {
	compared := make(map[*ast.Node]bool)
	walk(root, func(node *ast.Node) {
		n, ok := (*node).(*ast.BinaryNode)
		if ok && slices.Contains([]string{"==", "!=", "in", "??"}, n.Operator) {
			compared[&n.Left], compared[&n.Right] = true, n.Operator != "??"
		}
	})
	walk(root, func(node *ast.Node) {
		if _, isFlag := env[nameOf(*node)].(bool); isFlag && !compared[node] {
			patchCall(node, orFalseFunction, *node)
		}
	})
}

func keepMissingIn(node *ast.Node, n *ast.BinaryNode) {
	isNil := func(operand ast.Node) bool { _, ok := operand.(*ast.NilNode); return ok }
	switch comparesEqual := n.Operator == "==" || n.Operator == "!="; {
	case n.Operator == "??", comparesEqual && isNil(n.Right):
		patchCall(&n.Left, orNilFunction, n.Left)
	case comparesEqual && isNil(n.Left):
		patchCall(&n.Right, orNilFunction, n.Right)
	case n.Operator == "!=" && n.Left.Type().Kind() != reflect.String:
		patchCall(node, differsFunction, n.Left, n.Right)
	case n.Operator == "%":
		patchCall(node, strictFunction, &ast.StringNode{Value: n.Operator}, n.Left, n.Right)
	}
}

func patchCall(node *ast.Node, function string, arguments ...ast.Node) {
	ast.Patch(node, &ast.CallNode{Callee: identifier(function), Arguments: arguments})
}
