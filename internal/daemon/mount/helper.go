package mount

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/shardfs/shardfs/internal/daemon/child"
)

var errNoHelper = errors.New("fusermount3 is not installed")

// findHelper returns the path of fusermount3, the setuid program that mounts for
// ordinary users. It also looks outside PATH, which a batch job may have emptied.
func findHelper() (string, error) {
	for _, name := range []string{"fusermount3", "fusermount"} {
		for _, dir := range []string{"", "/usr/bin/", "/bin/"} {
			if path, err := exec.LookPath(dir + name); err == nil {
				return path, nil
			}
		}
	}
	return "", errNoHelper
}

// A helperError is what fusermount3 printed before it failed.
type helperError string

func (e helperError) Error() string { return string(e) }

func helperSaid(err error, words string) bool {
	said, ok := errors.AsType[helperError](err)
	return ok && strings.Contains(string(said), words)
}

// runHelper runs fusermount3. When it mounts, it sends the FUSE descriptor to socket.
func runHelper(socket *os.File, args ...string) error {
	path, err := findHelper()
	if err != nil {
		return err
	}
	cmd := exec.Command(path, args...)
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), "_FUSE_COMMFD=3", "LC_ALL=C"), []*os.File{socket}
	output, err := cmd.CombinedOutput()
	if err != nil && len(output) > 0 {
		return helperError(strings.TrimSpace(string(output)))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

var optionEscaper = strings.NewReplacer(`\`, `\\`, `,`, `\,`)

func throughHelper(point string, opts Options) (int, error) {
	ours, theirs, err := child.NewLinks()
	if err != nil {
		return 0, err
	}
	defer ours.Close()
	options := "ro,nosuid,nodev,subtype=" + subtype + ",fsname=" + optionEscaper.Replace(opts.Source)
	if opts.AllowOther {
		options += ",allow_other"
	}
	err = runHelper(theirs.File, "-o", options, "--", point)
	_ = theirs.Close()
	if err != nil {
		return 0, err
	}
	return ours.ReceiveFD()
}
