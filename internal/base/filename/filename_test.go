package filename

import (
	"strings"
	"testing"
)

func TestOf(t *testing.T) {
	long := strings.Repeat("a", 202) + strings.Repeat("é", 10)
	for id, want := range map[string]string{
		"": "%", ".": "%2E", "..": "%2E%2E", "...": "...", "C/C=C\\C": "C%2FC=C\\C", "a\n\x7f": "a%0A%7F", "100%": "100%", "ü": "ü",
		long[:220]: long[:220],
		long:       long[:202] + "~d707a34bd7aec401",
	} {
		if got := Of(id); got != want {
			t.Errorf("Of(%q) = %q, want %q", id, got, want)
		}
	}
}
