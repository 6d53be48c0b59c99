package e2e

import (
	"strings"
	"testing"
)

func TestBashCompletion(t *testing.T) {
	t.Parallel()
	const script = `source <("$0" completion bash); COMP_WORDS=(shardfs "$@"); COMP_CWORD=$#; _shardfs; echo "${COMPREPLY[@]}"`
	for line, want := range map[string]string{
		"refr":                 "refresh",
		"mount store --cache":  "--cache-size",
		"completion z":         "zsh",
		"mount sto":            "", // left to file names
		"run a b -- ls --page": "",
	} {
		args := append([]string{"-c", script, executable}, strings.Fields(line)...)
		if got := finish(t, command(t, "bash", args...)).succeeded(t); got != want+"\n" {
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
	shardfs(t, "completion", "csh").failed(t, 2, "bash, zsh or fish")
}

func TestManualsNameTheFlags(t *testing.T) {
	t.Parallel()
	for call, want := range map[string]string{
		"man":             `.B \-\-cache\-size SIZE`,
		"completion zsh":  `'--no-namespace:`,
		"completion fish": `-l cache-size -r`,
	} {
		if got := shardfs(t, strings.Fields(call)...).succeeded(t); !strings.Contains(got, want) {
			t.Errorf("%s lacks %s", call, want)
		}
	}
}
