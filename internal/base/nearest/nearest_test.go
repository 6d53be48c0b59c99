package nearest

import (
	"strings"
	"testing"
)

func TestName(t *testing.T) {
	known := strings.Fields("mount unmount cat --cache-size --batch-size --log nbas mo.nocc_a more/nested fock_a.npy fock_b.npy coords.npy")
	for typed, want := range map[string]string{
		"NBAS": "nbas", "umount": "unmount", "monut": "mount", "--cache": "--cache-size", "nocc_a": "mo.nocc_a",
		"nestd": "more/nested", "fock_b": "fock_b.npy", "cords.npy": "coords.npy", "fock.npy": "fock_a.npy",
	} {
		if got := Name(typed, known); got != want {
			t.Errorf("%q is nearest to %q, want %q", typed, got, want)
		}
	}
	if hint := Hint("x", nil); hint != "" {
		t.Errorf("with no names the hint is %q", hint)
	}
}
