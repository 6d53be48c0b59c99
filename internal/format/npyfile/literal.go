package npyfile

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// A tuple is told from a list, which is a []any, because a shape must be one.
type tuple []any

// maxNesting is far above that of any structured type.
const maxNesting = 64

var errLiteral = errors.New("is no Python literal")

// parseLiteral reads the part of Python's literals that a header can be made of.
// It returns a string, an int64, a bool, or a tuple, []any or map[string]any of those.
func parseLiteral(text string) (any, error) {
	p := literalParser{rest: text}
	value := p.value(0)
	if p.skipSpace(); p.failed || p.rest != "" {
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

// take passes over a token if that comes next.
func (p *literalParser) take(token string) (found bool) {
	p.skipSpace()
	p.rest, found = strings.CutPrefix(p.rest, token)
	return found
}

// match passes over a pattern if that comes next, and returns its group or else "".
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
	switch p.require(depth < maxNesting); {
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
		if item(); !p.take(",") {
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
