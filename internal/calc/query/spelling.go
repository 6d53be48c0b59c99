package query

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/basis"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// A speller knows how the values of a column are written.
type speller struct {
	column, values string
	// spell returns a valid value unchanged. For an invalid one it returns the value
	// that was probably meant, or "".
	spell func(string) string
}

// checkSpellings refuses a string that is compared with a column that can never have
// that value, since the comparison would hold for all calculations or for none.
// bound maps each variable to its value.
func checkSpellings(root *ast.Node, bound map[string]ast.Node, store *calc.Store, log *omission.Log) (err error) {
	datasets := datasetValues{store: store, known: make(map[string]bool), isRead: make(map[*calc.Dataset]bool)}
	spellers := []speller{
		{"elements", "element symbol", calc.SpellSymbol},
		{"formula", "formula in Hill order", calc.SpellFormula},
		{"hftyp", "type in capitals", strings.ToUpper},
		{calc.DatasetName.Name, "calculation's dataset", datasets.spell},
		{calc.BasisName.Name, "basis in its usual spelling", basis.Spell},
		{calc.OrderName.Name, "order in lower case", spellOrder},
	}
	flow := dataFlow{bound: bound, lists: findLists(root)}
	refuse := func(format string, args ...any) {
		err = cmp.Or(err, log.LeaveOut("this check", omission.Unmet(Mistakef(format, args...))))
	}
	walk(root, func(node *ast.Node) {
		n, ok := (*node).(*ast.BinaryNode)
		if !ok {
			return
		}
		switch left, right := flow.originsOf(n.Left), flow.originsOf(n.Right); n.Operator {
		case "==", "!=", "in":
			checkCompared(spellers, left.columns, right.texts, refuse)
			checkCompared(spellers, right.columns, left.texts, refuse)
			_, isList := n.Right.(*ast.ArrayNode)
			if sorted := calc.InHillOrder(right.texts); nameOf(n.Left) == "elements" && isList && !slices.Equal(sorted, right.texts) {
				refuse("--where compares elements with a list that is not in Hill order. Write %s", strings.ReplaceAll(fmt.Sprintf("%q", sorted), " ", ", "))
			}
		case "contains", "startsWith", "endsWith":
			for _, text := range right.texts {
				if nameOf(n.Left) == "formula" && !calc.MayBeInFormula(text) {
					refuse("--where looks for %q in formula, where symbols are spelt as in \"C10H10Fe\"", text)
				}
			}
		}
	})
	return cmp.Or(datasets.failure, err)
}

// spellOrder spells a known order as the column has it, and leaves any other name as it is.
func spellOrder(name string) string {
	if order, ok := basis.ParseOrder(name); ok {
		return order.String()
	}
	return name
}

func checkCompared(spellers []speller, columns, texts []string, refuse func(format string, args ...any)) {
	for _, speller := range spellers {
		if !slices.Contains(columns, speller.column) {
			continue
		}
		for _, text := range texts {
			right, advice := speller.spell(text), ""
			if right == text || text == "" {
				continue
			}
			if right != "" {
				advice = fmt.Sprintf(". Write %q", right)
			} else if speller.column == calc.DatasetName.Name {
				advice = ". To choose by the folder in the tree, use --dataset"
			}
			refuse("--where compares %s with %q, which is no %s%s", speller.column, text, speller.values, advice)
		}
	}
}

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
	bound map[string]ast.Node
	lists map[*ast.PointerNode]ast.Node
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
