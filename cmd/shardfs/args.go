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
			if len(rest) == 1 { // its value is missing, so leave it last for the parser to report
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

// findFlag returns the command's flag that has the name or alias, or nil.
func findFlag(command *cli.Command, name string) cli.Flag {
	for _, flag := range command.Flags {
		if slices.Contains(flag.Names(), name) {
			return flag
		}
	}
	return nil
}

func takesValue(command *cli.Command, name string) bool {
	flag, ok := findFlag(command, name).(cli.DocGenerationFlag)
	return ok && flag.TakesValue()
}

// warnOfReplacedValues warns if a flag that takes one value is given twice with different
// values. This is not an error, since scripts override their defaults that way. args must
// be in the order that flagsFirst returns.
func warnOfReplacedValues(app *cli.App, args []string) {
	if len(args) < 2 || app.Command(args[1]) == nil {
		return
	}
	command, values := app.Command(args[1]), make(map[string]string)
	for i := 2; i < len(args) && args[i] != "--"; i++ {
		name, value, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		if !takesValue(command, name) {
			continue
		}
		if !hasValue && i+1 < len(args) {
			i++
			value = args[i]
		}
		_, isRepeatable := findFlag(command, name).(*cli.StringSliceFlag)
		if earlier, given := values[name]; given && !isRepeatable && earlier != value {
			stderrLog().Warn("a flag that takes one value is repeated, and the last counts", "flag", "--"+name, "ignored", earlier, "used", value)
		}
		values[name] = value
	}
}

// A count is the value of a flag that takes a whole number. Unlike an IntFlag it reads 010
// as ten and not as octal, since `seq -w` pads numbers with zeros.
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
