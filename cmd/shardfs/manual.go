package main

import (
	"embed"
	"os"
	"slices"
	"strings"
	"text/template"

	"github.com/urfave/cli/v2"
)

// The man page and the completions are made from the commands themselves, so
// they cannot fall behind.
//
//go:embed templates
var templates embed.FS

func manCommand() *cli.Command {
	return &cli.Command{
		Name:  "man",
		Usage: "print the man page",
		Description: `Example:
  shardfs man | man -l -`,
		Action: func(c *cli.Context) error {
			if len(operands(c)) > 0 {
				return usagef(c, "man takes no arguments")
			}
			return render(c.App, "man")
		},
	}
}

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print the completion script of a shell",
		ArgsUsage: "bash|zsh|fish",
		Description: `Examples:
  source <(shardfs completion bash)
  shardfs completion zsh > ~/.zfunc/_shardfs
  shardfs completion fish | source`,
		Action: func(c *cli.Context) error {
			args := operands(c)
			if len(args) != 1 || !slices.Contains([]string{"bash", "zsh", "fish"}, args[0]) {
				return usagef(c, "name one shell: bash, zsh or fish")
			}
			return render(c.App, args[0])
		},
	}
}

func render(app *cli.App, name string) error {
	return template.Must(template.New(name+".tmpl").Funcs(template.FuncMap{
		"flags": describeFlags,
		"quote": func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" },
		"roff":  strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "\n.", "\n\\&.").Replace,
	}).ParseFS(templates, "templates/"+name+".tmpl")).Execute(os.Stdout, app)
}

// A flagDescription has the parts of a flag's line in --help, for the templates.
type flagDescription struct {
	Name, Synopsis, Usage string
	TakesValue            bool
}

func describeFlags(command *cli.Command) (flags []flagDescription) {
	for _, flag := range command.VisibleFlags() {
		synopsis, usage, _ := strings.Cut(flag.String(), "\t")
		name := flag.Names()[0]
		if name != "help" {
			flags = append(flags, flagDescription{name, synopsis, usage, takesValue(command, name)})
		}
	}
	return flags
}
