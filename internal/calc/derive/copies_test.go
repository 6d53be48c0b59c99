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

func TestAMoldenFileMayDifferInItsNuclearCharges(t *testing.T) {
	const want = "[Molden Format]\n[Atoms] AU\nH 1 1 0 0 0\nI 2 25 0 0 3.04\n[GTO]\n1 0\n"
	for edit, isSame := range map[[2]string]bool{{"25", "53"}: true, {"3.04", "3.1"}: false, {"I 2", "F 2"}: false, {"\n1 0", "\n1 1"}: false} {
		found := strings.Replace(want, edit[0], edit[1], 1)
		if err := compareTexts("orbitals.molden", strings.NewReader(want), strings.NewReader(found)); (err == nil) != isSame {
			t.Errorf("%q: got %v", edit, err)
		}
	}
}
