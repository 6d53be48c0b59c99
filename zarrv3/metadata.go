package zarrv3

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/shardfs/shardfs/internal/array"
	"github.com/shardfs/shardfs/internal/cache"
	"github.com/shardfs/shardfs/internal/grid"
	"github.com/shardfs/shardfs/internal/pyjson"
	"github.com/shardfs/shardfs/npy"
)

// maxDocumentSize leaves room for the consolidated metadata of 50,000 arrays.
const maxDocumentSize = 64 << 20

// The names of the metadata documents.
const (
	v3Name           = "zarr.json"
	v2ArrayName      = ".zarray"
	v2GroupName      = ".zgroup"
	v2AttributesName = ".zattrs"
)

// metadata is what either format says about an array.
type metadata struct {
	shape      []int64
	chunkShape []int64
	dtype      npy.DType // textReference for variable-length text
	fill       json.RawMessage
	keys       keyEncoding
	codecs     []extension
}

// A keyEncoding spells the position of a stored object.
type keyEncoding struct{ prefix, separator string }

func (e keyEncoding) key(position []int64) string {
	key := []byte(e.prefix)
	for _, index := range position {
		if len(key) > 0 {
			key = append(key, e.separator...)
		}
		key = strconv.AppendInt(key, index, 10)
	}
	if len(key) == 0 {
		return "0"
	}
	return string(key)
}

// A document is a metadata file.
type document struct {
	key, name string // its base name, and its object's name
	modTime   time.Time
	text      []byte
}

// readDocument reads the first of the named documents that exists at path.
func readDocument(store Store, path string, keys ...string) (*document, error) {
	var missing error
	for _, key := range keys {
		object, err := store.Open(join(path, key))
		if errors.Is(err, fs.ErrNotExist) {
			if missing == nil {
				missing = err
			}
			continue
		}
		if err != nil {
			return nil, err
		}
		if object.Size() > maxDocumentSize {
			return nil, fmt.Errorf("%s: has %d bytes, over the limit of 64 MiB", object.Name(), object.Size())
		}
		text := make([]byte, object.Size())
		if _, err := sectionOf(object).ReadAt(text, 0); err != nil {
			return nil, err
		}
		return &document{key, object.Name(), object.ModTime(), bytes.TrimPrefix(text, []byte("\uFEFF"))}, nil
	}
	return nil, missing
}

// fields are the members of a JSON object.
type fields map[string]json.RawMessage

func (d *document) fields() (f fields, err error) {
	if err := json.Unmarshal(pyjson.Quoted(d.text), &f); err != nil {
		return nil, fmt.Errorf("not a JSON object: %w", err)
	}
	return f, nil
}

// optional decodes a member into value, unless it is missing or null.
func (f fields) optional(name string, value any) error {
	if f[name] == nil {
		return nil
	}
	if err := json.Unmarshal(f[name], value); err != nil {
		return fmt.Errorf("%q is invalid: %w", name, err)
	}
	return nil
}

func (f fields) required(name string, value any) error {
	if isNull(f[name]) {
		return fmt.Errorf("%q is missing", name)
	}
	return f.optional(name, value)
}

func isNull(value json.RawMessage) bool { return value == nil || string(value) == "null" }

// checkFormat refuses a document of another version of Zarr.
func (f fields) checkFormat(want int) error {
	var format int
	err := f.required("zarr_format", &format)
	if err == nil && format != want {
		return fmt.Errorf("zarr_format %d is %w here", format, errUnsupported)
	}
	return err
}

// errGroup is the answer of a group to being opened as an array.
var errGroup = errors.New("is a group, not an array")

// A plan is an array's metadata, checked and made ready for reading.
type plan struct {
	metadata
	pipeline *pipeline
	layout   grid.Layout // of the innermost chunks
	fillText string
}

// plan parses the document of an array. The plan borrows scratch from c.
func (d *document) plan(c *cache.Cache) (p *plan, err error) {
	f, err := d.fields()
	if err == nil {
		p = new(plan)
		if d.key == v3Name {
			err = p.parseV3(f)
		} else {
			err = p.parseV2(f)
		}
	}
	if err == nil {
		err = p.prepare(c)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.name, err)
	}
	return p, nil
}

func (p *plan) prepare(c *cache.Cache) (err error) {
	if len(p.chunkShape) != len(p.shape) {
		return fmt.Errorf("the shape %v and the chunk shape %v differ in rank", p.shape, p.chunkShape)
	}
	if err := array.CheckShape(p.chunkShape, p.dtype.Size); err != nil {
		return fmt.Errorf("chunk %w", err)
	}
	if p.pipeline, err = newBuilder(p.chunkShape, p.dtype, c).build(p.codecs); err != nil {
		return err
	}
	p.layout = grid.Layout{Shape: p.shape, ChunkShape: slices.Clone(p.pipeline.innermost().chunkShape), ElementSize: p.dtype.Size}
	for i, length := range p.shape {
		if length == 0 && p.layout.ChunkShape[i] == 0 { // as zarr-python has written empty arrays
			p.layout.ChunkShape[i] = 1
		}
	}
	if array.Count(p.shape) > 0 && slices.Contains(p.chunkShape, 0) {
		return fmt.Errorf("the chunk shape %v is empty", p.chunkShape)
	}
	if stages := p.pipeline.innermost().stages; slices.ContainsFunc(stages, stage.tooLarge) {
		return fmt.Errorf("a compressed chunk of shape %v is over the limit of 2 GiB, and so %w", p.layout.ChunkShape, errUnsupported)
	}
	if p.dtype == textReference {
		p.fillText, err = parseTextFill(p.fill)
	} else {
		p.layout.Fill, err = parseFill(p.fill, p.dtype)
	}
	if err != nil {
		return fmt.Errorf("fill_value %.80s: %w", p.fill, err)
	}
	return p.layout.Check()
}
