package npyfile

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// A tuple is a Python tuple. It is distinct from a list, which is a []any, because a
// shape must be a tuple.
type tuple []any

// maxNesting is far above that of any structured type.
const maxNesting = 64

var errLiteral = errors.New("is no Python literal")

// parseLiteral parses the subset of Python's literals that a header can contain. It
// returns a string, an int64, a bool, or a tuple, []any or map[string]any of those.
func parseLiteral(text string) (any, error) {
	p := literalParser{rest: text}
	value := p.value(0)
	p.skipSpace()
	if p.failed || p.rest != "" {
		return nil, errLiteral
	}
	return value, nil
}

type literalParser struct {
	rest   string
	failed bool
}

// Python 2 wrote a u before some strings, and an L after some integers.
var (
	spacePattern   = regexp.MustCompile(`^(?:\s|#.*|\\\r?\n)*`)
	stringPattern  = regexp.MustCompile(`^[uU]?('(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")`)
	integerPattern = regexp.MustCompile(`^([-+]?(?:0[xXoObB][[:xdigit:]_]+|[1-9][\d_]*|0+))L?`)
)

func (p *literalParser) skipSpace() { p.rest = p.rest[len(spacePattern.FindString(p.rest)):] }

// take consumes token if it comes next, and reports whether it did.
func (p *literalParser) take(token string) (found bool) {
	p.skipSpace()
	p.rest, found = strings.CutPrefix(p.rest, token)
	return found
}

// match consumes pattern if it comes next, and returns its first group, or else "".
func (p *literalParser) match(pattern *regexp.Regexp) string {
	p.skipSpace()
	parts := pattern.FindStringSubmatch(p.rest)
	if parts == nil {
		return ""
	}
	p.rest = p.rest[len(parts[0]):]
	return parts[1]
}

func (p *literalParser) require(holds bool) { p.failed = p.failed || !holds }

func (p *literalParser) value(depth int) any {
	var items []any
	appendItem := func() { items = append(items, p.value(depth+1)) }
	p.require(depth < maxNesting)
	switch {
	case p.failed:
		return nil
	case p.take("True"):
		return true
	case p.take("False"):
		return false
	case p.take("{"):
		return p.dict(depth)
	case p.take("["):
		p.sequence("]", appendItem)
		return items
	case p.take("("):
		if commas := p.sequence(")", appendItem); commas == 0 && len(items) == 1 {
			return items[0]
		}
		return tuple(items)
	}
	if quoted := p.match(stringPattern); quoted != "" {
		return p.unquote(quoted)
	}
	number, err := strconv.ParseInt(p.match(integerPattern), 0, 64)
	p.require(err == nil)
	return number
}

// sequence calls item for each item up to the closing bracket, and counts the commas.
func (p *literalParser) sequence(closing string, item func()) (commas int) {
	for ; !p.failed && !p.take(closing); commas++ {
		item()
		if !p.take(",") {
			p.require(p.take(closing))
			break
		}
	}
	return commas
}

func (p *literalParser) dict(depth int) map[string]any {
	members := make(map[string]any)
	p.sequence("}", func() {
		key, isString := p.value(depth + 1).(string)
		p.require(isString && p.take(":"))
		members[key] = p.value(depth + 1)
	})
	return members
}

func (p *literalParser) unquote(quoted string) string {
	var text []rune
	for rest := quoted[1 : len(quoted)-1]; rest != "" && !p.failed; {
		char, _, tail, err := strconv.UnquoteChar(rest, quoted[0])
		p.require(err == nil)
		text, rest = append(text, char), tail
	}
	return string(text)
}
