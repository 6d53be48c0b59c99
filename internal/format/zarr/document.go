package zarr

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"

	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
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

// A document is a metadata file.
type document struct {
	key    string // one of the names above
	name   string // its location, for messages
	inputs source.Inputs
	text   []byte
	stored section
}

// readDocument reads the first of the named documents that exists at path.
func readDocument(objects Objects, path string, keys ...string) (*document, error) {
	var missing error
	for _, key := range keys {
		object, err := objects.Open(join(path, key))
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
		return &document{key, object.Name(), inputsOf(object), text, sectionOf(object)}, nil
	}
	return nil, missing
}

// fields are the members of a JSON object, with numbers as [json.Number].
// Parsing once and picking from the result takes a third of the time that
// unmarshalling each nested configuration would, and a lookup opens many arrays.
type fields map[string]any

// fields parses the document, except for the members that may be huge.
func (d *document) fields() (fields, error) {
	decoder, f := json.NewDecoder(bytes.NewReader(pyjson.Quoted(d.text))), fields{}
	decoder.UseNumber()
	token, err := decoder.Token()
	if token != json.Delim('{') {
		return nil, errors.New("is not a JSON object")
	}
	for err == nil {
		token, err = decoder.Token()
		if token == json.Delim('}') {
			if decoder.More() {
				return nil, errors.New("has more after its JSON object")
			}
			return f, nil
		}
		var value any
		if name, isName := token.(string); name == "attributes" || name == "consolidated_metadata" {
			err = decoder.Decode(new(json.RawMessage))
		} else if isName {
			err = decoder.Decode(&value)
			f[name] = value
		}
	}
	return nil, fmt.Errorf("is not valid JSON at byte %d: %w", decoder.InputOffset(), err)
}

// optional stores a member in what target points to, unless it is missing or null.
func (f fields) optional(name string, target any) error {
	if f[name] != nil && !assign(target, f[name]) {
		return fmt.Errorf("%q cannot be %s", name, excerpt(f[name]))
	}
	return nil
}

func (f fields) required(name string, target any) error {
	if f[name] == nil {
		return fmt.Errorf("%q is missing", name)
	}
	return f.optional(name, target)
}

// only refuses any member that is not among names, since it might change the meaning.
func (f fields) only(names ...string) error {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if !slices.Contains(names, name) {
			return fmt.Errorf("the setting %q is %w", name, errUnsupported)
		}
	}
	return nil
}

// excerpt returns the start of a value's JSON, for messages.
func excerpt(value any) string {
	text, _ := json.Marshal(value) // cannot fail, since value was parsed from JSON
	return fmt.Sprintf("%.80s", text)
}

// assign stores value in what target points to, and reports whether it fits.
func assign(target, value any) (ok bool) {
	var err error
	number, ok := value.(json.Number)
	switch t := target.(type) {
	case *int:
		*t, err = strconv.Atoi(number.String())
	case *int64:
		*t, err = number.Int64()
	case *float64:
		*t, err = number.Float64()
	case *string:
		*t, ok = value.(string)
	case *fields:
		*t, ok = value.(map[string]any)
	case *extension:
		ok = t.assign(value)
	case *[]int:
		ok = assignList(t, value)
	case *[]int64:
		ok = assignList(t, value)
	case *[]fields:
		ok = assignList(t, value)
	case *[]extension:
		ok = assignList(t, value)
	default:
		panic(fmt.Sprintf("zarr: cannot assign to a %T", target))
	}
	return ok && err == nil
}

func assignList[T any](target *[]T, value any) bool {
	values, ok := value.([]any)
	*target = make([]T, len(values))
	for i := 0; i < len(values) && ok; i++ {
		ok = assign(&(*target)[i], values[i])
	}
	return ok
}
