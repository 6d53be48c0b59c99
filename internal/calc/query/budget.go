package query

import (
	"fmt"
	"reflect"

	"github.com/expr-lang/expr/ast"
)

// These limit the cost of an expression. The Expr library enforces maxValues. It has
// no limit on time, so this file counts steps.
const (
	// maxSteps is about how many operations one calculation may take.
	maxSteps = 1_000_000
	// maxValues is how many list items and bytes of text it may create.
	maxValues = 1_000_000
	// maxNodes limits the nodes that a walk of the syntax tree visits. An expression
	// of maxExpression bytes reaches it only if subtrees are shared.
	maxNodes = 100_000
	// bytesPerStep is how many bytes of a string count as one step.
	bytesPerStep = 8
)

// These names contain spaces, so they cannot clash with a column or a variable.
const (
	chargeFunction = "charge steps"
	budgetVariable = "steps left"
)

var errTooManySteps = fmt.Errorf("it takes more than the limit of %d steps; use fewer or shorter nested loops", maxSteps)

// checkNesting refuses a tree that would take too long to walk. The parser makes
// `a < b < c` two comparisons that share b, so each level of such chains inside
// one another doubles the walk.
func checkNesting(root *ast.Node) error {
	nodes := 0
	walk(root, func(node *ast.Node) {
		nodes++
		if binary, ok := (*node).(*ast.BinaryNode); ok && nodes > maxNodes {
			binary.Left, binary.Right = nil, nil // ast.Walk cannot be stopped, so prune the tree
		}
	})
	if nodes > maxNodes {
		return Mistakef("--where nests chains of comparisons too deeply: written out, it has over %d parts", maxNodes)
	}
	return nil
}

// countSteps rewrites an expression so that it counts its steps. Before each
// operation whose time depends on an operand, it inserts a call of charge for the
// size of that operand. A loop is charged the length of its body for each item.
// Numbers, literals and columns have a bounded size and are not charged, so an
// ordinary expression is unchanged and runs no slower.
func countSteps(root *ast.Node, columns map[string]any) {
	meter := func(operand *ast.Node, quadratic bool) {
		if !isBounded(*operand, columns) {
			addCharge(operand, price{Quadratic: quadratic})
		}
	}
	walk(root, func(node *ast.Node) {
		switch n := (*node).(type) {
		case *ast.BinaryNode:
			meter(&n.Left, n.Operator == "matches")
			meter(&n.Right, n.Operator == "matches")
		case *ast.CallNode:
			for i := range n.Arguments {
				meter(&n.Arguments[i], false)
			}
		case *ast.BuiltinNode:
			if predicate := predicateOf(n); predicate != nil {
				addCharge(&n.Arguments[0], price{LoopBody: length(&predicate.Node)})
				return
			}
			for i := range n.Arguments {
				meter(&n.Arguments[i], n.Name == "uniq")
			}
		}
	})
}

// isBounded reports whether the size of node's value is bounded by the length of
// the expression or by the data.
func isBounded(node ast.Node, columns map[string]any) bool {
	switch n := node.(type) {
	case *ast.StringNode, *ast.NilNode, *ast.ConstantNode:
		return true
	case *ast.ArrayNode:
		for _, item := range n.Nodes {
			if !isBounded(item, columns) {
				return false
			}
		}
		return true
	case *ast.CallNode:
		if nameOf(n.Callee) == chargeFunction { // already charged
			return true
		}
	}
	kind, name := node.Type().Kind(), nameOf(node)
	return kind == reflect.Bool || kind == reflect.Int || kind == reflect.Float64 || columns[name] != nil || name == budgetVariable
}

// length returns the number of steps in one evaluation of an expression.
func length(root *ast.Node) (steps int) {
	walk(root, func(node *ast.Node) {
		steps++
		if text, ok := (*node).(*ast.StringNode); ok {
			steps += len(text.Value) / bytesPerStep
		}
	})
	return steps
}

// A price says how to compute the steps of an operation from its operand. By default
// they are the operand's size. The fields are exported because Expr's optimizer
// compares constants by their JSON.
type price struct {
	Quadratic bool
	LoopBody  int // the steps for each item, if the operation is a loop
}

func (p price) of(value reflect.Value, limit int) int {
	if kind := value.Kind(); p.LoopBody > 0 && (kind == reflect.Slice || kind == reflect.String) {
		return p.LoopBody * value.Len()
	}
	steps := size(value, limit)
	if p.Quadratic {
		return steps * steps
	}
	return steps
}

func addCharge(operand *ast.Node, p price) {
	call := &ast.CallNode{
		Callee:    identifier(chargeFunction),
		Arguments: []ast.Node{identifier(budgetVariable), &ast.ConstantNode{Value: p}, *operand},
	}
	call.SetNature(*(*operand).Nature())
	ast.Patch(operand, call)
}

// A budget is the number of steps that are left for one calculation.
type budget int

// charge is called by an expression with a budget, a price and a value. It subtracts
// the value's steps from the budget, and returns the value.
func charge(args ...any) (any, error) {
	left, p, value := args[0].(*budget), args[1].(price), args[2]
	*left -= budget(p.of(reflect.ValueOf(value), int(*left)))
	if *left < 0 {
		return nil, errTooManySteps
	}
	return value, nil
}

// size counts the items of a value at every depth. It stops soon after limit,
// since lists that share their items can be exponentially large.
func size(value reflect.Value, limit int) int {
	n := 1
	switch value.Kind() {
	case reflect.Interface:
		return size(value.Elem(), limit)
	case reflect.String:
		n += value.Len() / bytesPerStep
	case reflect.Slice, reflect.Array:
		for i := 0; i < value.Len() && n <= limit; i++ {
			n += size(value.Index(i), limit-n)
		}
	case reflect.Map:
		for entry := value.MapRange(); entry.Next() && n <= limit; {
			n += size(entry.Key(), limit-n) + size(entry.Value(), limit-n)
		}
	}
	return n
}
