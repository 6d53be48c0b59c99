package query

import (
	"fmt"

	"github.com/expr-lang/expr/ast"

	"github.com/shardfs/shardfs/internal/calc"
)

// hashFunction is what a call of hash is renamed to, which leaves the name free
// for a column or a variable.
const hashFunction = "hash()"

// walk visits every node under root, children before their parent.
func walk(root *ast.Node, visit func(*ast.Node)) { ast.Walk(root, visitor(visit)) }

type visitor func(*ast.Node)

func (v visitor) Visit(node *ast.Node) { v(node) }

// resolveNames gives each name one meaning throughout the expression, so that
// later passes need not track scopes: mo.flags.mo_ok becomes one identifier, as
// its column is named, and each variable of a `let` gets a number.
func resolveNames(root *ast.Node) {
	variables := 0
	walk(root, func(node *ast.Node) {
		switch n := (*node).(type) {
		case *ast.MemberNode:
			key, isKey := n.Property.(*ast.StringNode)
			if prefix := nameOf(n.Node) + "."; isKey && (prefix == calc.OrbitalPrefix || prefix == calc.OrbitalFlagPrefix) {
				ast.Patch(node, identifier(prefix+key.Value))
			}
		case *ast.CallNode:
			if nameOf(n.Callee) == "hash" {
				ast.Patch(&n.Callee, identifier(hashFunction))
			}
		case *ast.VariableDeclaratorNode:
			variables++
			numbered := fmt.Sprintf("%s#%d", n.Name, variables)
			walk(&n.Expr, func(use *ast.Node) {
				if nameOf(*use) == n.Name {
					ast.Patch(use, identifier(numbered))
				}
			})
			n.Name = numbered
		}
	})
}

// findNames returns the names that must be columns, and the value of each variable.
func findNames(root *ast.Node) (columns []string, bound map[string]ast.Node) {
	bound = make(map[string]ast.Node)
	walk(root, func(node *ast.Node) {
		if declaration, ok := (*node).(*ast.VariableDeclaratorNode); ok {
			bound[declaration.Name] = declaration.Value
		}
	})
	walk(root, func(node *ast.Node) {
		if name := nameOf(*node); name != "" && name != hashFunction && bound[name] == nil {
			columns = append(columns, name)
		}
	})
	return columns, bound
}

// nameOf returns the name of an identifier, and "" for any other node.
func nameOf(node ast.Node) string {
	if name, ok := node.(*ast.IdentifierNode); ok {
		return name.Value
	}
	return ""
}

func identifier(name string) ast.Node { return &ast.IdentifierNode{Value: name} }

func infix(left ast.Node, op string, right ast.Node) ast.Node {
	return &ast.BinaryNode{Operator: op, Left: left, Right: right}
}

// asInfix returns node if it applies the operator, and otherwise nil.
func asInfix(node ast.Node, op string) *ast.BinaryNode {
	if binary, ok := node.(*ast.BinaryNode); ok && binary.Operator == op {
		return binary
	}
	return nil
}

// predicateOf returns the closure that a builtin such as `any` applies to each
// item of its first argument, or nil.
func predicateOf(call *ast.BuiltinNode) *ast.PredicateNode {
	if len(call.Arguments) < 2 {
		return nil
	}
	predicate, _ := call.Arguments[1].(*ast.PredicateNode)
	return predicate
}
