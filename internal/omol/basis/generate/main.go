// Command generate turns a basis file in the GAMESS-US format, as ORCA reads
// it, into the JSON lines that package basis embeds. ../README.md says how to run it.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/omol"
	"github.com/shardfs/shardfs/internal/omol/basis"
)

func main() {
	text, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	elements, err := parse(string(text))
	if err != nil {
		log.Fatal(err)
	}
	out := json.NewEncoder(os.Stdout)
	for _, element := range elements {
		if err := out.Encode(element); err != nil {
			log.Fatal(err)
		}
	}
}

// parse reads the $DATA group, which lists the elements from hydrogen on, and
// the $ECP groups that follow it.
func parse(text string) ([]*basis.Element, error) {
	_, text, found := strings.Cut(text, "$DATA")
	if !found {
		return nil, errors.New("the input has no $DATA group")
	}
	groups := strings.Split(text, "$ECP")
	elements, err := parseShells(groupLines(groups[0]))
	if err != nil {
		return nil, err
	}
	for _, group := range groups[1:] {
		if err := parseECP(groupLines(group), elements); err != nil {
			return nil, err
		}
	}
	return elements, nil
}

// groupLines returns the lines of a group that are not blank.
func groupLines(group string) []string {
	group, _, _ = strings.Cut(group, "$END")
	return slices.DeleteFunc(strings.Split(group, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
}

func parseShells(lines []string) ([]*basis.Element, error) {
	var elements []*basis.Element
	for len(lines) > 0 {
		if len(strings.Fields(lines[0])) == 1 { // an element's name
			elements, lines = append(elements, &basis.Element{Number: int16(len(elements) + 1)}), lines[1:]
			continue
		}
		var letter string
		var count int
		_, err := fmt.Sscan(lines[0], &letter, &count)
		shell := basis.Shell{L: strings.Index(basis.ShellLetters, strings.ToLower(letter))}
		if err != nil || shell.L < 0 || count < 1 || count >= len(lines) || elements == nil {
			return nil, fmt.Errorf("%q does not start a shell", lines[0])
		}
		for _, line := range lines[1 : 1+count] {
			var p basis.Primitive
			if _, err := fmt.Sscan(line, new(int), &p.Exponent, &p.Coefficient); err != nil {
				return nil, fmt.Errorf("%q is not a primitive: %w", line, err)
			}
			shell.Primitives = append(shell.Primitives, p)
		}
		element := elements[len(elements)-1]
		element.Shells, lines = append(element.Shells, shell), lines[1+count:]
	}
	return elements, nil
}

// parseECP reads one potential into its element. The channels come in the order
// s, p, d and so on, and the last is the local one.
func parseECP(lines []string, elements []*basis.Element) error {
	if len(lines) == 0 {
		return errors.New("an $ECP group is empty")
	}
	var name string
	var ecp basis.ECP
	var local int
	_, err := fmt.Sscan(strings.Replace(lines[0], "-ECP", " ", 1), &name, new(string), &ecp.CoreElectrons, &local)
	i := slices.IndexFunc(elements, func(e *basis.Element) bool { return strings.EqualFold(omol.Symbol(e.Number), name) })
	if err != nil || i < 0 {
		return fmt.Errorf("%q does not start the ECP of a listed element", lines[0])
	}
	for lines = lines[1:]; len(lines) > 0; {
		var count int
		var label string
		_, err := fmt.Sscan(lines[0], &count, new(string), &label)
		if l := len(ecp.Channels); err != nil || count < 1 || count >= len(lines) || strings.IndexByte("spdfgh", label[0]) != l {
			return fmt.Errorf("%q does not start channel %d of %s", lines[0], l, name)
		}
		terms := make([]basis.ECPTerm, count)
		for k, line := range lines[1 : 1+count] {
			if _, err := fmt.Sscan(line, &terms[k].Coefficient, &terms[k].Power, &terms[k].Exponent); err != nil {
				return fmt.Errorf("%q is not a term of an ECP: %w", line, err)
			}
		}
		ecp.Channels, lines = append(ecp.Channels, terms), lines[1+count:]
	}
	if len(ecp.Channels) != local+1 {
		return fmt.Errorf("the ECP of %s has %d channels, want %d", name, len(ecp.Channels), local+1)
	}
	elements[i].ECP = &ecp
	return nil
}
