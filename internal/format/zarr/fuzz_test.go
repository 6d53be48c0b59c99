package zarr

import (
	"bytes"
	"strings"
	"testing"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
)

// uniformObjects has one document, and the same content under every other key.
type uniformObjects struct{ *memoryObjects }

func (s uniformObjects) Open(key string) (Object, error) {
	if key != v3Name && key != v2ArrayName {
		key = "chunk"
	}
	return s.memoryObjects.Open(key)
}

// firstChunks returns the document and the first chunk of each sample layout.
func firstChunks(t testing.TB) (documents, chunks [][]byte) {
	s, paths := layouts(t)
	for _, dir := range paths {
		var document, chunk []byte
		for key, content := range s.byKey {
			switch name, inside := strings.CutPrefix(key, dir+"/"); {
			case inside && (name == v3Name || name == v2ArrayName):
				document = content
			case inside && strings.Trim(name, "c0./") == "":
				chunk = content
			}
		}
		documents, chunks = append(documents, document), append(chunks, chunk)
	}
	// zarr-python cannot write this codec without a further package.
	cast := `{"name": "cast_value", "configuration": {"data_type": "float16", "scalar_map": {"decode": [["NaN", -1]]}}}, "bytes"`
	return append(documents, []byte(v3("[2]", "[2]", `"int32"`, "0", cast))), append(chunks, []byte(words[uint16](0x7e00, 0x4000)))
}

// exercise reads an array if it is small. Any error is fine, but not a panic,
// and not two answers for one element.
func exercise(t *testing.T, document, chunk []byte) {
	key := v3Name
	if bytes.Contains(document, []byte(`"compressor"`)) {
		key = v2ArrayName
	}
	s := uniformObjects{newObjects(key, string(document), "chunk", string(chunk))}
	_, _, _ = Attributes(s, "")
	node, err := Describe(s, "")
	size := int64(max(node.DType.Size, 64))
	if err != nil || !node.IsArray || array.Count(node.Shape) > 1<<21/size || array.Count(node.ChunkShape) > 1<<21/size {
		return
	}
	a, err := Open(s, "", scratch)
	if err == nil {
		err = readTwice(t, a)
	}
	if err != nil && (strings.Contains(err.Error(), "internal error") || !strings.HasPrefix(err.Error(), "memory/")) {
		t.Fatal(err)
	}
}

var scratch = cache.New(8 << 20)

func readTwice(t *testing.T, a *Array) error {
	count, size := min(array.Count(a.Shape()), 512), int64(a.DType().Size)
	whole, half := make([]byte, count*size), bytes.Repeat([]byte{1}, int((count-count/2)*size))
	if err := a.Read(whole, 0); err != nil {
		return err
	}
	if err := a.Read(half, count/2); err != nil || !bytes.HasSuffix(whole, half) {
		t.Fatalf("a second read differs; error %v", err)
	}
	return nil
}

func FuzzMetadata(f *testing.F) {
	documents, chunks := firstChunks(f)
	for i, document := range documents {
		f.Add(bytes.Join(bytes.Fields(document), nil), uint8(i))
	}
	f.Fuzz(func(t *testing.T, document []byte, i uint8) { exercise(t, document, chunks[int(i)%len(chunks)]) })
}

func FuzzChunk(f *testing.F) {
	documents, chunks := firstChunks(f)
	for i, chunk := range chunks {
		f.Add(uint8(i), chunk)
	}
	f.Fuzz(func(t *testing.T, i uint8, chunk []byte) { exercise(t, documents[int(i)%len(documents)], chunk) })
}
