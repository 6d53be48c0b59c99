package e2e

import (
	"os"
	"slices"
	"testing"
)

func TestRsyncSeesThatBoundsFollowTheUnitsOfTheirAxis(t *testing.T) {
	t.Parallel()
	group, copied := t.TempDir(), t.TempDir()
	write := func(path, text string) { noError(t, os.WriteFile(group+"/"+path, []byte(text), 0o644)) }
	write(".zgroup", `{"zarr_format": 2}`)
	for _, name := range []string{"time", "edges"} {
		noError(t, os.Mkdir(group+"/"+name, 0o755))
		write(name+"/.zarray", `{"zarr_format": 2, "shape": [2], "chunks": [2], "dtype": "|u1", "order": "C", "fill_value": null, "compressor": null, "filters": null}`)
		write(name+"/0", "\x01\x02")
	}
	for _, year := range []string{"2036", "2037"} {
		write("time/.zattrs", `{"bounds": "edges", "units": "days since `+year+`-01-01"}`)
		finish(t, command(t, "touch", "-d", year+"-06-01", group+"/time/.zattrs")).succeeded(t)
		if sent := copyLikeRsync(t, mount(t, "--with", "decoded", "g="+group), copied); !slices.Contains(sent, "arrays/g/edges.decoded.npy") {
			t.Errorf("for %s only %q were sent", year, sent)
		}
	}
}
