package calc

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/shardfs/shardfs/internal/base/nearest"
	"github.com/shardfs/shardfs/internal/calc/basis"
)

// elementNames is indexed by atomic number, like [basis.Symbols].
var elementNames = strings.Fields(`X
	hydrogen helium lithium beryllium boron carbon nitrogen oxygen fluorine neon sodium magnesium aluminium silicon
	phosphorus sulfur chlorine argon potassium calcium scandium titanium vanadium chromium manganese iron cobalt nickel
	copper zinc gallium germanium arsenic selenium bromine krypton rubidium strontium yttrium zirconium niobium
	molybdenum technetium ruthenium rhodium palladium silver cadmium indium tin antimony tellurium iodine xenon caesium
	barium lanthanum cerium praseodymium neodymium promethium samarium europium gadolinium terbium dysprosium holmium
	erbium thulium ytterbium lutetium hafnium tantalum tungsten rhenium osmium iridium platinum gold mercury thallium
	lead bismuth polonium astatine radon francium radium actinium thorium protactinium uranium neptunium plutonium
	americium curium berkelium californium einsteinium fermium mendelevium nobelium lawrencium rutherfordium dubnium
	seaborgium bohrium hassium meitnerium darmstadtium roentgenium copernicium nihonium flerovium moscovium livermorium
	tennessine oganesson`)

// SpellSymbol returns the element symbol that text most likely means. The text
// may be a symbol in any case, an element's name or its atomic number.
func SpellSymbol(text string) string {
	if slices.Contains(basis.Symbols, text) {
		return text
	}
	text = strings.TrimSpace(text)
	if number, err := strconv.Atoi(text); err == nil && number > 0 && number < len(basis.Symbols) {
		return basis.Symbols[number]
	}
	known := slices.Concat(basis.Symbols[1:], elementNames[1:])
	return basis.Symbols[1+slices.Index(known, nearest.Name(text, known))%(len(basis.Symbols)-1)]
}

// formulaPart matches letters or a closing bracket, each with its count, or an opening bracket.
var formulaPart = regexp.MustCompile(`^(?:([A-Za-z]+|[)\]])(\d{0,6})|[(\[])\s*`)

// commonName matches words such as "water", which is not meant as W, At and Er.
var commonName = regexp.MustCompile(`^[A-Za-z][a-z]{4,}$`)

// maxAtomCount keeps the counts of nested groups from overflowing.
const maxAtomCount = 1 << 30

// SpellFormula rewrites a formula such as CH3OH, Ca(OH)2 or h₂o in Hill order, as in
// the column [Formula]. It ignores a charge sign, and returns "" if text is not a
// formula.
func SpellFormula(text string) string {
	text = strings.Trim(norm.NFKC.String(text), " +-−")
	if commonName.MatchString(text) {
		return ""
	}
	groups := []map[string]int{{}} // atom counts: of the whole formula, then of each open bracket
	for text != "" {
		part := formulaPart.FindStringSubmatch(text)
		if part == nil {
			return ""
		}
		text = text[len(part[0]):]
		count, err := strconv.Atoi(part[2])
		if err != nil {
			count = 1
		}
		last := len(groups) - 1
		switch part[1] {
		case "":
			groups = append(groups, map[string]int{})
		case ")", "]":
			if last == 0 {
				return ""
			}
			for symbol, atoms := range groups[last] {
				groups[last-1][symbol] += min(atoms*count, maxAtomCount)
			}
			groups = groups[:last]
		default:
			run := splitSymbols(part[1])
			if run == nil {
				return ""
			}
			for _, symbol := range run {
				groups[last][symbol]++
			}
			groups[last][run[len(run)-1]] += count - 1
		}
	}
	if len(groups) > 1 {
		return ""
	}
	var parts []component
	for symbol, atoms := range groups[0] {
		parts = append(parts, component{symbol, atoms})
	}
	return formula(hillOrder(parts))
}

// splitSymbols splits letters into element symbols, or returns nil. It ignores case
// only if there is no exact match, and then prefers short symbols: co is C and O.
func splitSymbols(letters string) []string {
	exact := func(a, b string) bool { return a == b }
	for _, same := range []func(a, b string) bool{exact, strings.EqualFold} {
		// first[i] is the symbol at i, if all the letters from i on can be read.
		first := make([]string, len(letters))
		for i := len(letters) - 1; i >= 0; i-- {
			for _, symbol := range basis.Symbols {
				end := i + len(symbol)
				fits := end <= len(letters) && same(letters[i:end], symbol) && (end == len(letters) || first[end] != "")
				if fits && len(first[i]) != 1 {
					first[i] = symbol
				}
			}
		}
		var run []string
		for i := 0; i < len(letters) && first[i] != ""; i += len(first[i]) {
			run = append(run, first[i])
		}
		if run != nil {
			return run
		}
	}
	return nil
}

// InHillOrder sorts symbols and removes duplicates, as in the column [Elements].
func InHillOrder(symbols []string) []string {
	var parts []component
	for _, symbol := range slices.Compact(slices.Sorted(slices.Values(symbols))) {
		parts = append(parts, component{symbol, 1})
	}
	return elementsOf(hillOrder(parts))
}

// formulaPiece matches a substring of a formula, which may begin or end in the
// middle of a symbol.
var formulaPiece = regexp.MustCompile(`^[a-z]?\d*((` + strings.Join(basis.Symbols, "|") + `)\d*)*[A-Z]?$`)

// MayBeInFormula reports whether text could be a substring of a formula.
func MayBeInFormula(text string) bool { return formulaPiece.MatchString(text) }
