package query

import (
	"fmt"
	"reflect"

	"github.com/expr-lang/expr/ast"
)

// The limits of an expression. Expr itself enforces maxValues, but it has no
// limit on time.
const (
	// maxSteps is about how many operations one calculation may take.
	maxSteps = 1_000_000
	// maxValues is how many list items and bytes of text it may create.
	maxValues = 1_000_000
	// maxNodes is far more than fit in maxExpression bytes, unless they are shared.
	maxNodes = 100_000
	// bytesPerStep is how much of a text counts as one step.
	bytesPerStep = 8
)

// These are not identifiers, so no user's name can clash with them.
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
			binary.Left, binary.Right = nil, nil // a walk cannot be stopped, only cut short
		}
	})
	if nodes > maxNodes {
		return Mistakef("--where nests chains of comparisons too deeply: written out, it has over %d parts", maxNodes)
	}
	return nil
}

// countSteps makes an expression pay, before each operation whose time depends
// on an operand, for the size of that operand. A loop pays for each item with
// the length of its body. Numbers, literals and columns are of bounded size, so
// an ordinary expression is left as it is and costs nothing more.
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
		if nameOf(n.Callee) == chargeFunction { // paid for already
			return true
		}
	}
	kind, name := node.Type().Kind(), nameOf(node)
	return kind == reflect.Bool || kind == reflect.Int || kind == reflect.Float64 || columns[name] != nil || name == budgetVariable
}

// length returns the steps of one pass through an expression.
func length(root *ast.Node) (steps int) {
	walk(root, func(node *ast.Node) {
		steps++
		if text, ok := (*node).(*ast.StringNode); ok {
			steps += len(text.Value) / bytesPerStep
		}
	})
	return steps
}

// A price says how the steps of an operation follow from an operand. By default
// they are its size. The fields are exported because Expr's optimizer compares
// constants by their JSON.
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

// A budget is the steps that are left for one calculation.
type budget int

// charge takes a budget, a price and a value. It pays for the value and returns it.
func charge(args ...any) (any, error) {
	left, p, value := args[0].(*budget), args[1].(price), args[2]
	if *left -= budget(p.of(reflect.ValueOf(value), int(*left))); *left < 0 {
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
