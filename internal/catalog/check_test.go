package catalog

import "testing"

func TestOnlyAClassIsNegatedAsInTheShell(t *testing.T) {
	for glob, want := range map[string]string{
		`fock_[!a].npy`: `fock_[^a].npy`, `[!a][!\]]`: `[^a][^\]]`, `\\[!a]`: `\\[^a]`,
		`\[!a]`: `\[!a]`, `[a[!]`: `[a[!]`, `[^!]`: `[^!]`,
	} {
		if got := fromShell(glob); got != want {
			t.Errorf("%s becomes %s, want %s", glob, got, want)
		}
	}
}
