package query

import (
	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/shardfs/shardfs/internal/omol"
)

// maxExpression is the length of the longest expression, in bytes.
const maxExpression = 64 << 10

// A condition is a compiled --where expression.
type condition struct {
	program *vm.Program
	columns []*omol.Column // those that it names
}

// CheckSyntax returns a [Mistake] if an expression cannot be parsed.
func CheckSyntax(code string) error {
	_, err := parse(code)
	return err
}

func parse(code string) (*parser.Tree, error) {
	if len(code) > maxExpression {
		return nil, Mistakef("--where has %d bytes, over the limit of %d; list many ids with --ids", len(code), maxExpression)
	}
	parsed, err := parser.Parse(code)
	if err != nil {
		return nil, Mistakef("--where: %v", err)
	}
	return parsed, nil
}

func compile(code string, schema Schema) (*condition, error) {
	parsed, err := parse(code)
	if err != nil {
		return nil, err
	}
	ast.Walk(&parsed.Node, dottedNames{})
	found := names{bound: make(map[string]ast.Node)}
	ast.Walk(&parsed.Node, &found)

	c, env := &condition{}, make(map[string]any)
	missing := missingValues{columns: make(map[string]*omol.Column), bound: found.bound}
	for _, name := range found.used {
		if found.bound[name] != nil || missing.columns[name] != nil {
			continue
		}
		column, err := schema.Column(name)
		if err != nil {
			return nil, err
		}
		example := column.Missing(1)
		c.columns, missing.columns[name], env[name] = append(c.columns, column), column, operand(&example, 0)
	}
	if c.program, err = expr.Compile(code, expr.Env(env), expr.AsBool(), expr.Patch(dottedNames{}), expr.Patch(missing)); err != nil {
		return nil, Mistakef("--where: %v", err)
	}
	return c, nil
}

// operand returns a value in the type that expr's literals have.
func operand(values *omol.Values, i int) any {
	if values.Kind == omol.Int {
		return int(values.Ints[i])
	}
	return values.At(i)
}

func (c *condition) filter(_ *omol.Dataset, run omol.Run, passed []bool) (err error) {
	values := make([]omol.Values, len(c.columns))
	for k, column := range c.columns {
		if values[k], err = run.Values(column); err != nil {
			return err
		}
	}
	var machine vm.VM
	env := make(map[string]any, len(c.columns))
	for i := range passed {
		for k, column := range c.columns {
			env[column.Name] = operand(&values[k], i)
		}
		result, err := machine.Run(c.program, env)
		if err != nil {
			return Mistakef("--where fails on a calculation of %s: %v", run.Shard.Dir(), err)
		}
		passed[i] = result == true
	}
	return nil
}

// dottedNames turns mo.flags.mo_ok into one identifier, as its column is named.
type dottedNames struct{}

func (dottedNames) Visit(node *ast.Node) {
	member, ok := (*node).(*ast.MemberNode)
	if !ok {
		return
	}
	object, isName := member.Node.(*ast.IdentifierNode)
	key, isKey := member.Property.(*ast.StringNode)
	if isName && isKey && (object.Value+"." == omol.OrbitalPrefix || object.Value+"." == omol.OrbitalFlagPrefix) {
		ast.Patch(node, &ast.IdentifierNode{Value: object.Value + "." + key.Value})
	}
}

// names collects the identifiers that an expression uses, and those that `let` binds.
type names struct {
	used  []string
	bound map[string]ast.Node
}

func (n *names) Visit(node *ast.Node) {
	switch node := (*node).(type) {
	case *ast.IdentifierNode:
		n.used = append(n.used, node.Value)
	case *ast.VariableDeclaratorNode:
		n.bound[node.Name] = node.Value
	}
}
