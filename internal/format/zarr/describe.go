package zarr

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"unicode/utf8"

	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// A Node is what the metadata says about an array or a group.
type Node struct {
	IsArray bool
	Inputs  source.Inputs // of the metadata

	// The remaining fields are set only for an array.
	Shape []int64
	// ChunkShape is the shape of the innermost chunks.
	ChunkShape []int64
	// DType is zero for variable-length text, whose width only [Open] finds. For
	// variable-length bytes it has only its Kind.
	DType npy.DType
	// Encoded is false if the chunks hold their elements as they are.
	Encoded bool
	// Format is 2 or 3.
	Format int
	// FillValue is the metadata's fill_value, with numbers as [json.Number], and NaN and
	// infinities as text.
	FillValue any
}

// Describe reads and checks the metadata at path, and nothing else. The error
// wraps [io/fs.ErrNotExist] if there is none.
func Describe(objects Objects, path string) (Node, error) {
	doc, err := readDocument(objects, path, v3Name, v2ArrayName, v2GroupName)
	if err != nil {
		return Node{}, err
	}
	if doc.key == v2GroupName {
		return Node{Inputs: doc.inputs}, nil
	}
	p, err := doc.plan(nil)
	if errors.Is(err, errGroup) {
		return Node{Inputs: doc.inputs}, nil
	}
	if err != nil {
		return Node{}, err
	}
	node := Node{IsArray: true, Inputs: doc.inputs, Shape: p.shape, ChunkShape: p.layout.ChunkShape}
	node.Encoded = len(p.pipeline.innermost().stages) > 0
	node.Format, node.FillValue = 3, p.fill
	if doc.key != v3Name {
		node.Format = 2
	}
	if p.dtype == bytesReference {
		node.DType.Kind = npy.Bytes
	} else if p.dtype != textReference {
		node.DType = p.conversion.To
	}
	return node, nil
}

// Attributes returns the attributes of the array or group at path as a strict JSON
// object, or nil if it has none. It also returns the inputs of the file that holds them.
// Python's bare NaN and infinities become null.
func Attributes(objects Objects, path string) ([]byte, source.Inputs, error) {
	doc, err := readDocument(objects, path, v3Name, v2AttributesName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, source.Inputs{}, nil
	}
	if err != nil {
		return nil, source.Inputs{}, err
	}
	var members map[string]json.RawMessage
	text := pyjson.Strict(doc.text)
	err = json.Unmarshal(text, &members)
	if err == nil && doc.key == v3Name {
		text, members = members["attributes"], nil
		if text != nil {
			err = json.Unmarshal(text, &members)
		}
	}
	switch {
	case err != nil:
		return nil, source.Inputs{}, doc.stored.damage(fmt.Errorf("the attributes are no JSON object: %w", err))
	case !utf8.Valid(text):
		return nil, source.Inputs{}, fmt.Errorf("%s: is not UTF-8", doc.name)
	case len(members) == 0:
		text = nil
	}
	return text, doc.inputs, nil
}
