package hdf5

import (
	"bytes"
	"encoding/binary"
	"path/filepath"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/codec"
)

// walkAll reads all metadata below o, and both ends of each dataset. It returns
// the errors that it met.
func walkAll(o *Object, seen map[Reference]bool) (failures []error) {
	if seen[o.Reference()] {
		return nil
	}
	seen[o.Reference()] = true
	_, attributesErr := o.Attributes()
	names, namesErr := o.Names()
	for _, name := range names {
		if child, err := o.Get(name); err == nil {
			failures = append(failures, walkAll(child, seen)...)
		}
	}
	return append(failures, attributesErr, namesErr, readEnds(o))
}

func readEnds(o *Object) error {
	const enough = 300
	d, err := o.Dataset()
	if err != nil || d.IsText() && array.Count(d.Shape()) > enough {
		return err
	}
	a, err := d.Array()
	if err != nil {
		return err
	}
	total := array.Count(a.Shape())
	count := min(total, int64(ceilDiv(enough, a.DType().Size)))
	buf := make([]byte, count*int64(a.DType().Size))
	for _, first := range []int64{0, total / 25 * 24, total - count} {
		if err := a.Read(buf, min(first, total-count)); err != nil {
			return err
		}
	}
	return nil
}

// A checksummed range of a sample is followed by its checksum.
type checksummed struct{ start, end int }

// findChecksums finds the checksums of the structures that start with a signature.
func findChecksums(data []byte) []checksummed {
	const longest = 2400
	signatures := strings.Fields("\x89HDF OHDR OCHK BTHD BTIN BTLF FRHP FHIB FAHD FADB EAHD EAIB EASB EADB SMTB")
	var checksums []checksummed
	for start := range len(data) - 4 {
		if !slices.Contains(signatures, string(data[start:start+4])) {
			continue
		}
		for end := start + 8; end <= min(start+longest, len(data)-checksumSize); end++ {
			if codec.Lookup3(data[start:end], 0) == binary.LittleEndian.Uint32(data[end:]) {
				checksums = append(checksums, checksummed{start, end})
				break
			}
		}
	}
	return checksums
}

// FuzzFile edits the samples and then mends their checksums, which would
// otherwise keep the fuzzer out of the newer structures. An edit is two bytes
// of position and one of value.
func FuzzFile(f *testing.F) {
	var files [][]byte
	var checksums [][]checksummed
	for i, path := range must(filepath.Glob(samples + "/*.h5")) {
		data := sample(f, filepath.Base(path))
		files, checksums = append(files, data), append(checksums, findChecksums(data))
		f.Add(uint8(i), []byte{})
		f.Add(uint8(i), []byte("some edits here and there"))
	}
	f.Fuzz(func(t *testing.T, which uint8, edits []byte) {
		i := int(which) % len(files)
		data := bytes.Clone(files[i])
		for ; len(edits) >= 3; edits = edits[3:] {
			data[int(binary.LittleEndian.Uint16(edits))%len(data)] = edits[2]
		}
		for _, s := range checksums[i] {
			binary.LittleEndian.PutUint32(data[s.end:], codec.Lookup3(data[s.start:s.end], 0))
		}
		defer limitAllocation(t)()
		root, err := get(data, "")
		if err != nil {
			return
		}
		for _, err := range walkAll(root, map[Reference]bool{}) {
			// A panic while chunks are read comes back as an error.
			if err != nil && (!strings.HasPrefix(err.Error(), "sample.h5: ") || strings.Contains(err.Error(), "internal error")) {
				t.Fatal(err)
			}
		}
	})
}

// limitAllocation returns a check that the heap has not run away since the call.
func limitAllocation(t *testing.T) func() {
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before := allocated()
	return func() {
		if grown := allocated() - before; grown > 2*maxValueBytes {
			t.Errorf("a small file made the reader allocate %d bytes", grown)
		}
	}
}

func FuzzLZF(f *testing.F) {
	f.Add([]byte("\x02abc\x20\x02\xe0\x10\x00"))
	f.Fuzz(func(t *testing.T, src []byte) {
		roomy := make([]byte, lzfRatio*len(src)+64)
		n, err := decodeLZF(roomy, src)
		if err != nil {
			return
		}
		// Without room to spare, the last copies take the careful path.
		tight := bytes.Repeat([]byte{0xAA}, n)
		if _, err := decodeLZF(tight, src); err != nil || !bytes.Equal(tight, roomy[:n]) {
			t.Fatalf("the output depends on the room; error %v", err)
		}
	})
}
