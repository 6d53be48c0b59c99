package derive

import (
	"strings"
	"testing"
)

func TestComputedTextsMayDifferOnlyInRounding(t *testing.T) {
	const want = "2\nwater\nH 0.529177210903 0 0\n"
	for found, isSame := range map[string]bool{
		"2\r\nwater\r\nH  0.52917721 0.0 0\r\n": true,
		"2\nwater\nH 0.53 0 0\n":                false,
		"2\nwater\nO 0.529177210903 0 0\n":      false,
		"2\nwater\n":                            false,
		want + "H 0 0 0\n":                      false,
	} {
		if err := compareTexts("geometry.extxyz", strings.NewReader(want), strings.NewReader(found)); (err == nil) != isSame {
			t.Errorf("%q: got %v", found, err)
		}
	}
}
