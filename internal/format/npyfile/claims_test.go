package npyfile

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func TestSmallFilesWithLargeClaims(t *testing.T) {
	header := func(descr, shape string) string {
		text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': %s, }\n", descr, shape)
		return "\x93NUMPY\x01\x00" + string([]byte{byte(len(text)), 0}) + text
	}
	padding := strings.Repeat(" ", 100)
	for name, file := range map[string]string{
		"a header of 64 KiB": "\x93NUMPY\x01\x00\xff\xff" + padding,
		"a header of 4 GiB":  "\x93NUMPY\x02\x00\xff\xff\xff\xff" + padding,
		"many elements":      header("<f2", "(1073741824, 4, 16)") + padding,
		"a wide element":     header("|S16000000", "(1,)") + padding,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := read([]byte(file))
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), "truncated") || allocated > 1<<20 {
			t.Errorf("%s: allocated %d bytes; error %v", name, allocated, err)
		}
	}
}
