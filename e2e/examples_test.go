package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/source/remote/remotetest"
)

// pythonVariable names the interpreter for the Python examples. Without it they are passed over.
const pythonVariable = "SHARDFS_TEST_PYTHON"

var (
	// An example is a fenced block of sh, python or fstab. A block of text with its exact
	// output may come after it.
	example = regexp.MustCompile("(?ms)^```(sh|python|fstab)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?")
	// A command outside such a block would escape the test.
	indentedCommand = regexp.MustCompile(`(?m)^\n    (bin/)?shardfs .*`)
	missingPackage  = regexp.MustCompile(`ModuleNotFoundError: .*`)
	link            = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading         = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor     = regexp.MustCompile(`[^\pL\pN _-]`)
)

func manualPages(t *testing.T) []string {
	pages, err := filepath.Glob("../docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("found %d pages: %v", len(pages), err)
	}
	return append(pages, "../README.md", "../CHANGELOG.md")
}

func TestTheManualsExamplesRun(t *testing.T) {
	t.Parallel()
	for _, page := range manualPages(t) {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			text, desk := string(contentOf(t, page)), newDesk(t)
			if stray := indentedCommand.FindString(text); stray != "" {
				t.Errorf("this belongs in a block of sh: %s", stray)
			}
			for _, match := range example.FindAllStringSubmatch(text, -1) {
				language, code, want := match[1], match[2], match[3]
				if got, ran := desk.run(t, language, code); ran && want != "" && got != want {
					t.Errorf("%sprints\n%sand the page says\n%s", code, got, want)
				}
			}
		})
	}
}

// A desk stands in for the root of the repository, /tmp and /etc, so that the
// examples of one page meet nobody else's files. Its bin folder has the stubs.
type desk struct{ root, tmp, bin string }

func newDesk(t *testing.T) desk {
	needFUSE(t)
	d := desk{t.TempDir(), t.TempDir(), t.TempDir()}
	for name, script := range stubs {
		noError(t, os.WriteFile(filepath.Join(d.bin, name), []byte("#!/usr/bin/env bash\nset -eu\n"+script+"\n"), 0o755))
	}
	noError(t, os.Symlink(sample("."), filepath.Join(d.root, "testdata")))
	t.Cleanup(func() {
		entries, _ := os.ReadDir(d.tmp)
		for _, entry := range entries {
			if point := filepath.Join(d.tmp, entry.Name()); isMounted(t, point) {
				t.Errorf("the page leaves /tmp/%s mounted", entry.Name())
				shardfs(t, "unmount", "--lazy", point)
			}
		}
	})
	return d
}

// localize points the paths of an example at the samples and at the desk.
func (d desk) localize(code string) string {
	return strings.NewReplacer(
		"/lustre/omol", sample("store"), "/lustre/acts", sample("acts"),
		"/tmp/", d.tmp+"/", "/scratch/", d.tmp+"/", "/mnt/", d.tmp+"/", "/etc/", d.tmp+"/",
	).Replace(code)
}

// withStandIns points the URLs of a shell example at servers on the loopback
// interface that have the samples. It also returns the variables that lead to them.
func withStandIns(t *testing.T, code string) (string, []string) {
	if !strings.Contains(code, "://") {
		return code, nil
	}
	store := remotetest.ReadFiles(t, sample("store"))
	hub, s3 := remotetest.NewHub(t, store), remotetest.NewS3(t, store)
	web := remotetest.NewWeb(t, remotetest.Files{"scgpt.h5": contentOf(t, sample("scgpt.h5"))})
	code = strings.NewReplacer(
		"hf://datasets/ericqu/OME/fullC", `"$HUB"`, "s3://lab/omol", `"$S3"`, "https://example.org", `"$WEB"`,
	).Replace(code)
	if strings.Contains(code, "://") {
		t.Fatalf("this example has a URL without a stand-in:\n%s", code)
	}
	return code, slices.Concat(hub.Env, s3.Env, web.Env, []string{"HUB=" + hub.URL, "S3=" + s3.URL, "WEB=" + web.URL})
}

// run reports false for an example whose tools are not installed, or that needs root.
func (d desk) run(t *testing.T, language, code string) (output string, ran bool) {
	needsRoot := language == "fstab" || strings.Contains(code, "apptainer") || strings.Contains(code, "systemctl")
	if needsRoot && os.Geteuid() != 0 {
		return "", false
	}
	code, serverVariables := withStandIns(t, code)
	script := filepath.Join(d.root, "example."+language)
	noError(t, os.WriteFile(script, []byte(d.localize(code)), 0o644))
	cmd := command(t, "bash", "-euo", "pipefail", script)
	switch language {
	case "python":
		if os.Getenv(pythonVariable) == "" {
			return "", false
		}
		cmd = command(t, os.Getenv(pythonVariable), script)
	case "fstab":
		cmd = command(t, "bash", "-euc", mountFstabLine, script)
	}
	for _, tool := range []string{"rsync", "curl", "make"} {
		if _, err := exec.LookPath(tool); err != nil && strings.Contains(code, tool) && os.Getenv("CI") != "true" {
			return "", false
		}
	}
	cmd.Dir = d.root
	cmd.Env = slices.Concat(os.Environ(), serverVariables, slurmVariables, []string{
		"PATH=" + filepath.Dir(executable) + ":" + d.bin + ":" + os.Getenv("PATH"),
		"SHARDFS_BINARY=" + executable, "PYTHONPATH=" + sample("../python"), "REPOSITORY=" + sample(".."), "ETC=" + d.tmp,
	})
	got := finish(t, cmd)
	if missing := missingPackage.FindString(got.stderr); missing != "" {
		t.Logf("passed over an example: %s", missing)
		return "", false
	}
	if got.status != 0 {
		t.Fatalf("%sends with status %d:\n%s%s", code, got.status, got.stdout, got.stderr)
	}
	return got.stdout, true
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	for _, page := range manualPages(t) {
		for _, match := range link.FindAllStringSubmatch(example.ReplaceAllString(string(contentOf(t, page)), ""), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			text, err := os.ReadFile(target)
			hasAnchor := slices.ContainsFunc(heading.FindAllStringSubmatch(string(text), -1), func(title []string) bool {
				return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-") == anchor
			})
			if err != nil || anchor != "" && !hasAnchor {
				t.Errorf("%s links to %s#%s, which is not there", page, match[1], anchor)
			}
		}
	}
}
