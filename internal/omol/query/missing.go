package query

import (
	"maps"
	"slices"

	"github.com/expr-lang/expr/ast"

	"github.com/shardfs/shardfs/internal/omol"
)

// missingValues rewrites an expression so that nothing computed from a missing
// number satisfies an ordering comparison, and so that `== nil` finds one.
type missingValues struct {
	columns map[string]*omol.Column
	bound   map[string]ast.Node // by `let`
}

func (m missingValues) Visit(node *ast.Node) {
	comparison, ok := (*node).(*ast.BinaryNode)
	if !ok {
		return
	}
	switch op := comparison.Operator; op {
	case "<", "<=", ">", ">=":
		names := make(map[string]bool)
		m.operands(comparison, names)
		var guarded ast.Node = comparison
		for _, name := range slices.Sorted(maps.Keys(names)) {
			if present := m.nilTest(identifier(name), "!=", &ast.NilNode{}); present != nil {
				guarded = infix(present, "&&", guarded)
			}
		}
		ast.Patch(node, guarded)
	case "==", "!=":
		for _, test := range []ast.Node{m.nilTest(comparison.Left, op, comparison.Right), m.nilTest(comparison.Right, op, comparison.Left)} {
			if test != nil {
				ast.Patch(node, test)
			}
		}
	}
}

func mayBeMissingInt(column *omol.Column) bool {
	return column != nil && column.Kind == omol.Int && column.Name != "charge"
}

// operands adds the names that node computes its value from. It stays out of
// conditionals, where the user has dealt with missing values.
func (m missingValues) operands(node ast.Node, names map[string]bool) {
	switch node := node.(type) {
	case *ast.IdentifierNode:
		if !names[node.Value] {
			names[node.Value] = true
			m.operands(m.bound[node.Value], names)
		}
	case *ast.UnaryNode:
		m.operands(node.Node, names)
	case *ast.BinaryNode:
		m.operands(node.Left, names)
		m.operands(node.Right, names)
	case *ast.VariableDeclaratorNode:
		m.operands(node.Expr, names)
	case *ast.ArrayNode:
		for _, item := range node.Nodes {
			m.operands(item, names)
		}
	case *ast.BuiltinNode:
		for _, argument := range node.Arguments {
			m.operands(argument, names)
		}
	}
}

// nilTest returns what `column op nil` stands for, or nil for other comparisons.
func (m missingValues) nilTest(left ast.Node, op string, right ast.Node) ast.Node {
	name, isName := left.(*ast.IdentifierNode)
	if _, isNil := right.(*ast.NilNode); !isName || !isNil {
		return nil
	}
	switch column := m.columns[name.Value]; {
	case mayBeMissingInt(column):
		return infix(name, op, &ast.IntegerNode{Value: omol.MissingInt})
	case column == nil || column.Kind != omol.Float:
		return nil
	case op == "==": // only NaN differs from itself
		return infix(name, "!=", identifier(name.Value))
	default:
		return infix(name, "==", identifier(name.Value))
	}
}
