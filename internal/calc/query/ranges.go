package query

import (
	"fmt"

	"github.com/expr-lang/expr/ast"
)

// expandRanges turns `x in a..b` into `a <= x && x <= b`. In Expr a range is a list
// of integers, so a float would almost never be in it.
func expandRanges(root *ast.Node) {
	walk(root, inlineAlias)
	walk(root, inlineRange)
	var e rangeExpander
	walk(root, func(node *ast.Node) {
		if test := asInfix(*node, "in"); test != nil {
			ast.Patch(node, e.expand(test))
		}
	})
}

// inlineAlias replaces the uses of s in `let s = r; …` by r, which may be a range.
func inlineAlias(node *ast.Node) {
	declaration, ok := (*node).(*ast.VariableDeclaratorNode)
	if !ok || nameOf(declaration.Value) == "" {
		return
	}
	walk(&declaration.Expr, func(use *ast.Node) {
		if nameOf(*use) == declaration.Name {
			ast.Patch(use, identifier(nameOf(declaration.Value)))
		}
	})
	*node = declaration.Expr
}

// inlineRange turns `let r = a..b; x in r` into `let from = a; let to = b; x in
// from..to`. It keeps r only if that is also used as a list.
func inlineRange(node *ast.Node) {
	declaration, ok := (*node).(*ast.VariableDeclaratorNode)
	if !ok {
		return
	}
	span := asInfix(declaration.Value, "..")
	if span == nil {
		return
	}
	name, usesAsList := declaration.Name, 0
	from, to := name+".from", name+".to"
	newSpan := func() ast.Node { return infix(identifier(from), "..", identifier(to)) }
	walk(&declaration.Expr, func(use *ast.Node) {
		if nameOf(*use) == name {
			usesAsList++
		} else if test := asInfix(*use, "in"); test != nil && nameOf(test.Right) == name {
			ast.Patch(&test.Right, newSpan())
			usesAsList--
		}
	})
	body := declaration.Expr
	if usesAsList > 0 {
		ast.Patch(&declaration.Value, newSpan())
		body = declaration
	}
	ast.Patch(node, let(from, span.Left, let(to, span.Right, body)))
}

func let(name string, value, body ast.Node) ast.Node {
	return &ast.VariableDeclaratorNode{Name: name, Value: value, Expr: body}
}

// A rangeExpander counts the variables that it has made, to name them.
type rangeExpander int

// expand rewrites test, an `in` operation, if its right side may be a range.
func (e *rangeExpander) expand(test *ast.BinaryNode) ast.Node {
	if !mayBeRange(test.Right) {
		return test
	}
	if name := nameOf(test.Left); name != "" {
		return within(name, test.Right)
	}
	// Bind the left side to a variable, so that it is evaluated only once.
	*e++
	name := fmt.Sprintf("#%d", *e)
	return let(name, test.Left, within(name, test.Right))
}

func mayBeRange(set ast.Node) bool {
	if choice, ok := set.(*ast.ConditionalNode); ok {
		return mayBeRange(choice.Exp1) || mayBeRange(choice.Exp2)
	}
	return asInfix(set, "..") != nil
}

// within returns the test of whether the named value is in set.
func within(name string, set ast.Node) ast.Node {
	if choice, ok := set.(*ast.ConditionalNode); ok {
		return &ast.ConditionalNode{Cond: choice.Cond, Exp1: within(name, choice.Exp1), Exp2: within(name, choice.Exp2)}
	}
	span := asInfix(set, "..")
	if span == nil {
		return infix(identifier(name), "in", set)
	}
	above, below := infix(span.Left, "<=", identifier(name)), infix(identifier(name), "<=", span.Right)
	above.SetLocation(span.Location())
	below.SetLocation(span.Location())
	return infix(above, "&&", below)
}
