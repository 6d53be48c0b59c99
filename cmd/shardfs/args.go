package main

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"
)

// flagsFirst moves a command's flags before its arguments, where urfave/cli
// looks for them. The user's own "--" stays among the arguments, with all that
// follows it.
func flagsFirst(app *cli.App, args []string) []string {
	if len(args) < 3 {
		return args
	}
	command := app.Command(args[1])
	if command == nil {
		return args
	}
	var flags, operands []string
	for rest := args[2:]; len(rest) > 0; {
		n := 1
		switch arg := rest[0]; {
		case arg == "--":
			n = len(rest)
			operands = append(operands, rest...)
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			operands = append(operands, arg)
		case arg == "-h" || arg == "--help":
			return []string{args[0], args[1], arg}
		case takesValue(command, strings.TrimLeft(arg, "-")):
			if len(rest) == 1 { // left last, for the parser to refuse
				return slices.Concat(args[:2], flags, rest)
			}
			n = 2
			flags = append(flags, rest[:n]...)
		default:
			flags = append(flags, arg)
		}
		rest = rest[n:]
	}
	return slices.Concat(args[:2], flags, []string{"--"}, operands)
}

func takesValue(command *cli.Command, name string) bool {
	return slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool {
		documented, ok := flag.(cli.DocGenerationFlag)
		return ok && documented.TakesValue() && slices.Contains(flag.Names(), name)
	})
}

// A count is a flag's whole number. Unlike an IntFlag it reads 010 as ten, as
// `seq -w` means it.
type count uint64

func (n *count) String() string { return strconv.FormatUint(uint64(*n), 10) }

func (n *count) Set(text string) error {
	value, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return errors.New("want a whole number that is not negative")
	}
	*n = count(value)
	return nil
}

// operands returns a command's arguments without the "--" that lets them start
// with a dash.
func operands(c *cli.Context) []string {
	args := c.Args().Slice()
	if i := slices.Index(args, "--"); i >= 0 {
		return slices.Delete(args, i, i+1)
	}
	return args
}
