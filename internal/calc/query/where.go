package query

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"regexp"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/checker"
	"github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/optimizer"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// maxExpression is the length of the longest expression, in bytes.
const maxExpression = 64 << 10

// A condition is a compiled --where expression.
type condition struct {
	program *vm.Program
	columns []*exprColumn // the columns that it uses
	// compared has the string literals that it compares each column with.
	compared map[string][]string
	// testedAsShown has the columns that it compares with -1.
	testedAsShown map[string]bool
	// implied has the labels of [calc.OMol25Labels] whose columns it uses. See [findImplied].
	implied []impliedLabel
	log     *omission.Log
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
		return nil, Mistakef("--where: %v%s", err, operatorHint(code))
	}
	return parsed, checkNesting(&parsed.Node)
}

// loneOperator matches the =, & and | of SQL and pandas, which must be doubled in
// Expr.
var loneOperator = regexp.MustCompile(`[^=!<>&|][=&|][^=&|]`)

// operatorHint returns the end of the message for an expression that cannot be parsed.
func operatorHint(code string) string {
	if !loneOperator.MatchString(code) {
		return ""
	}
	return "\nCompare with ==, and join conditions with && or ||."
}

// compile compiles a --where expression. It also refuses strings that can never
// equal the column that they are compared with.
func compile(code string, store *calc.Store, tiers []string, log *omission.Log) (*condition, error) {
	parsed, err := parse(code)
	if err != nil {
		return nil, err
	}
	root := &parsed.Node
	resolveNames(root)
	expandRanges(root)
	used, bound := findNames(root)

	c, env := &condition{log: log}, make(map[string]any)
	columns := make(map[string]*calc.Column)
	for _, name := range used {
		if columns[name] != nil {
			continue
		}
		column, err := findColumn(store, tiers, name)
		if err != nil {
			return nil, err
		}
		c.columns, columns[name], env[name] = append(c.columns, column), column.Column, example(column.Column)
	}
	flow := dataFlow{bound: bound, lists: findLists(root)}
	c.compared = flow.comparedTexts(root)
	if err := cmp.Or(c.checkSpellings(store), flow.checkElements(root, log)); err != nil {
		return nil, err
	}
	c.testedAsShown = compareMinusOneAsShown(root, columns)
	for name := range c.testedAsShown {
		env[asShown(name)] = env[name]
	}
	if c.program, err = assemble(parsed, env); err != nil {
		return nil, Mistakef("--where: %v", err)
	}
	return c, nil
}

// assemble is like [expr.Compile], but takes a syntax tree. After type checking it
// adds the counting of steps and the handling of missing values.
func assemble(parsed *parser.Tree, env map[string]any) (*vm.Program, error) {
	config := conf.New(env)
	expr.AsBool()(config)
	expr.Function(hashFunction, hash, new(func(string) float64))(config)
	expr.Function(chargeFunction, charge)(config)
	for _, add := range missingFunctions {
		add(config)
	}
	if _, err := checker.Check(parsed, config); err != nil {
		return nil, err
	}
	countSteps(&parsed.Node, env)
	falseIfMissing(&parsed.Node, env)
	keepMissing(&parsed.Node)
	if err := optimizer.Optimize(&parsed.Node, config); err != nil {
		return nil, err
	}
	return compiler.Compile(parsed, config)
}

// hash maps a text to [0, 1). Users' splits depend on it, so it can never change.
func hash(args ...any) (any, error) {
	digest := sha256.Sum256([]byte(args[0].(string)))
	return float64(binary.BigEndian.Uint64(digest[:])>>11) / (1 << 53), nil
}

// example returns a value of the type that a column has in an expression.
func example(column *calc.Column) any {
	if column.Kind == calc.Int {
		return 0
	}
	if column.Kind == calc.Flag {
		return false
	}
	values := column.Missing(1)
	return values.At(0)
}
