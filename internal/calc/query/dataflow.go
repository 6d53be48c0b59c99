package query

import (
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
)

// findLists maps each `#` in a closure to the list whose items it stands for.
func findLists(root *ast.Node) map[*ast.PointerNode]ast.Node {
	lists := make(map[*ast.PointerNode]ast.Node)
	walk(root, func(node *ast.Node) {
		call, ok := (*node).(*ast.BuiltinNode)
		if !ok || predicateOf(call) == nil {
			return
		}
		// Inner closures were visited first, so their `#` nodes are already in lists.
		walk(&predicateOf(call).Node, func(inner *ast.Node) {
			if item, ok := (*inner).(*ast.PointerNode); ok && item.Name == "" && lists[item] == nil {
				lists[item] = call.Arguments[0]
			}
		})
	})
	return lists
}

// A dataFlow traces values back through the variables and closures of an expression.
type dataFlow struct {
	bound map[string]ast.Node // each variable's value
	lists map[*ast.PointerNode]ast.Node
}

// comparedTexts maps each column to the string literals that it is tested for equality with.
func (f dataFlow) comparedTexts(root *ast.Node) map[string][]string {
	compared := make(map[string][]string)
	note := func(columns, texts []string) {
		for _, column := range slices.Compact(slices.Sorted(slices.Values(columns))) {
			compared[column] = append(compared[column], texts...)
		}
	}
	walk(root, func(node *ast.Node) {
		if n, ok := (*node).(*ast.BinaryNode); ok && slices.Contains([]string{"==", "!=", "in"}, n.Operator) {
			left, right := f.originsOf(n.Left), f.originsOf(n.Right)
			note(left.columns, right.texts)
			note(right.columns, left.texts)
		}
	})
	return compared
}

// origins are the columns and string literals that a value, or an item of it, may be
// an unchanged copy of.
type origins struct{ columns, texts []string }

func (f dataFlow) originsOf(root ast.Node) (found origins) {
	seen := make(map[ast.Node]bool)
	for queue := []ast.Node{root}; len(queue) > 0; queue = queue[1:] {
		node := queue[0]
		if seen[node] {
			continue
		}
		seen[node] = true
		if name := nameOf(node); name != "" && f.bound[name] == nil {
			found.columns = append(found.columns, name)
		}
		found.texts = append(found.texts, literalTexts(node)...)
		queue = append(queue, f.inputs(node)...)
	}
	return found
}

// literalTexts returns the strings of a literal such as "Fe", or of a call such as
// split("Fe Co", " ").
func literalTexts(node ast.Node) []string {
	switch n := node.(type) {
	case *ast.StringNode:
		return []string{n.Value}
	case *ast.BuiltinNode:
		if n.Name == "split" && len(n.Arguments) == 2 {
			text, isText := n.Arguments[0].(*ast.StringNode)
			if separator, ok := n.Arguments[1].(*ast.StringNode); ok && isText {
				return strings.Split(text.Value, separator.Value)
			}
		}
	}
	return nil
}

// itemPickers are the builtins that return items of their first argument.
var itemPickers = strings.Fields("filter find findLast first last get take sort sortBy reverse uniq flatten")

// inputs returns the nodes whose values or items node passes on unchanged.
func (f dataFlow) inputs(node ast.Node) []ast.Node {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return []ast.Node{f.bound[n.Value]}
	case *ast.PointerNode:
		return []ast.Node{f.lists[n]}
	case *ast.ArrayNode:
		return n.Nodes
	case *ast.MapNode: // `in` looks at the keys
		return n.Pairs
	case *ast.PairNode:
		return []ast.Node{n.Key}
	case *ast.MemberNode:
		return f.itemsOf(n.Node)
	case *ast.SliceNode:
		return []ast.Node{n.Node}
	case *ast.ChainNode:
		return []ast.Node{n.Node}
	case *ast.ConditionalNode:
		return []ast.Node{n.Exp1, n.Exp2}
	case *ast.VariableDeclaratorNode:
		return []ast.Node{n.Expr}
	case *ast.BinaryNode:
		if n.Operator == "??" {
			return []ast.Node{n.Left, n.Right}
		}
	case *ast.BuiltinNode:
		switch {
		case n.Name == "concat":
			return n.Arguments
		case n.Name == "map" && predicateOf(n) != nil:
			return []ast.Node{predicateOf(n).Node}
		case slices.Contains(itemPickers, n.Name) && len(n.Arguments) > 0:
			return n.Arguments[:1]
		}
	}
	return nil
}

// itemsOf returns where the items of container[key] come from.
func (f dataFlow) itemsOf(container ast.Node) (items []ast.Node) {
	if value := f.bound[nameOf(container)]; value != nil {
		container = value
	}
	table, ok := container.(*ast.MapNode)
	if !ok {
		return []ast.Node{container}
	}
	for _, pair := range table.Pairs {
		items = append(items, pair.(*ast.PairNode).Value)
	}
	return items
}
