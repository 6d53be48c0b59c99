package omol

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/calc/rowwise"
	"github.com/shardfs/shardfs/internal/codec/blosc"
	"github.com/shardfs/shardfs/internal/format/npyfile"
	"github.com/shardfs/shardfs/internal/format/pyjson"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/npy"
)

// Pack format 2 can hold any calculation. The scalars and the list of files are JSON
// strings in the attributes, and the files' elements are concatenated in three
// arrays. docs/packing.md describes it.

// generalArrays are the arrays of pack format 2. Each groups data that is read
// together and compresses in the same way.
var generalArrays = []StoredArray{
	{Name: "shardfs_atoms", DType: array.Int16, Offsets: "shardfs_atoms_offsets", Shuffle: blosc.ByteShuffle},
	{Name: "shardfs_matrices", DType: array.Float64, Offsets: "shardfs_matrices_offsets", Shuffle: blosc.ByteShuffle},
	{Name: "shardfs_bytes", DType: rowwise.Byte, Offsets: "shardfs_bytes_offsets"},
}

// The positions in generalArrays.
const (
	atomsArray = iota
	matricesArray
	bytesArray
)

var generalLabels = []string{calc.CalcID.Name, "shardfs_scalars", "shardfs_files"}

// A generalFile is an entry of a calculation's list of files.
type generalFile struct {
	Path  string  `json:"path"`
	Array string  `json:"array"`
	DType string  `json:"dtype"`
	Shape []int64 `json:"shape"`
	compaction
}

// wholeFile is the dtype of a .npy file that is stored with its header, as bytes.
// That is for structured types, which have no short name.
const wholeFile = "npy"

// EncodeGeneral is like [Encoder.Encode], but always uses pack format 2. why becomes
// [Encoded.WhyGeneral]. It reads the matrices to choose a compaction for each.
func (e *Encoder) EncodeGeneral(c calc.Calc, quantities []calc.Quantity, dataset string, why error) (*Encoded, error) {
	return e.encodeGeneral(c, quantities, dataset, why, compactionOf)
}

func (e *Encoder) encodeGeneral(c calc.Calc, quantities []calc.Quantity, dataset string, why error, compact func(npy.Array) (compaction, error)) (*Encoded, error) {
	all, err := e.openContents(c, quantities)
	if err != nil {
		return nil, err
	}
	id, _, err := c.Value(calc.CalcID)
	if err != nil {
		return nil, err
	}
	files, parts, rows := []generalFile{}, make([][]npy.Array, len(generalArrays)), make([]int64, len(generalArrays))
	for _, q := range quantities {
		a, isThere := all.arrays[q.Path]
		if !isThere {
			continue
		}
		if !utf8.ValidString(q.Path) {
			return nil, c.Errorf("has the file %q, whose name is not UTF-8, which a store needs; rename it", q.Path)
		}
		file, part, k := generalFile{Path: q.Path, DType: a.DType().String(), Shape: append([]int64{}, a.Shape()...)}, a.Array, bytesArray
		switch {
		case q.Path == calc.AtomicNumbers:
			k = atomsArray
		case q.Form == calc.Square:
			if file.compaction, err = compact(a); err != nil {
				return nil, err
			}
			k, part = matricesArray, file.apply(a)
		case a.DType().Kind == npy.Structured:
			whole := npy.NewFile(a)
			file.DType, file.Shape, part = wholeFile, []int64{whole.Size()}, rowwise.BytesOf(whole, whole.Size())
		default:
			part = rowwise.AsBytes(a)
		}
		file.Array = generalArrays[k].Name
		files, parts[k], rows[k] = append(files, file), append(parts[k], part), rows[k]+array.Count(part.Shape())
	}
	var list strings.Builder
	encoder := json.NewEncoder(&list)
	encoder.SetEscapeHTML(false) // a dtype such as <f8 must not be escaped
	_ = encoder.Encode(files)    // it holds only texts and integers
	shared := pyjson.Object{{Key: "schema", Value: generalSchema}, {Key: "dataset", Value: dataset}, {Key: "has_matrices", Value: all.layout.HasBasis}}
	return &Encoded{
		Template: e.templates.get(Template{Format: 2, Arrays: generalArrays, shared: rawMembers(shared), labels: generalLabels}),
		Labels:   []pyjson.Raw{rawOf(id.Texts[0]), rawOf(string(rawOf(all.scalars))), rawOf(strings.TrimSpace(list.String()))},
		Rows:     rows, Stamp: all.stamp.Text, Inputs: all.inputs, IsLoose: true, WhyGeneral: why,
		Read: func(k int, dst []byte, first int64) error { return readJoined(parts[k], dst, first) },
	}, nil
}

// readJoined reads from arrays of one type that are laid end to end.
func readJoined(parts []npy.Array, dst []byte, first int64) error {
	for _, part := range parts {
		count, size := array.Count(part.Shape()), int64(part.DType().Size)
		if n := min(int64(len(dst)), (count-first)*size); n > 0 {
			if err := part.Read(dst[:n], first); err != nil {
				return err
			}
			dst = dst[n:]
		}
		first = max(first-count, 0)
	}
	return nil
}

func newGeneralLayout(s *schema, text string) *layout {
	l := &layout{schema: *s, text: text}
	for _, a := range generalArrays {
		l.general = append(l.general, l.addVector(a.Name, a.DType, l.addOffsets(a.Name), nil))
	}
	l.last = l.general[bytesArray].array
	return l
}

func (l *layout) isGeneral() bool { return l.general != nil }

// A generalReader is a shard in pack format 2, as a [calc.Reader].
type generalReader struct {
	*rowwise.Reader
	shard *shard
}

func newGeneralReader(s *shard) generalReader {
	return generalReader{rowwise.New(generalFormat{s}, rowwise.Options{Names: s.names, Cache: s.Cache(), HasBasis: s.layout.schema.HasMatrices, Layouts: &s.layout.generalLayouts}), s}
}

func (r generalReader) Footprint() (source.Inputs, int64, error) { return r.shard.Footprint() }
func (r generalReader) VerifyFiles(bar *progress.Bar) []error    { return r.shard.VerifyFiles(bar) }

// generalFormat is the [rowwise.Format] of a shard in pack format 2.
type generalFormat struct{ *shard }

func (f generalFormat) Version(row int) (source.Inputs, int64, error) {
	return f.inputs.And(source.Shape(f.name, row)), 0, nil
}

func (f generalFormat) Record(row int) (*rowwise.Record, error) {
	labels, err := f.labels()
	if err != nil {
		return nil, err
	}
	r := &rowwise.Record{Inputs: f.inputs, MayLackAtoms: true, Stamp: func() (calc.Stamp, error) { return calc.Stamp{Text: f.stamp(row)}, nil }}
	var files []generalFile
	scalars, err := pyjson.Parse([]byte(labels.Scalars[row]))
	if err == nil {
		r.Scalars, err = scalars.Members()
	}
	if err := cmp.Or(err, json.Unmarshal([]byte(labels.Files[row]), &files)); err != nil {
		return nil, f.damaged(metadataName, "row %d: %v", row, err)
	}
	r.IsOMol25 = calc.HasOMol25Keys(r.Scalars)
	rest := make([]span, len(generalArrays))
	err = parallel.For(len(rest), len(rest), func(k int) (err error) {
		rest[k], err = member{f.shard, row}.span(f.layout.general[k])
		return err
	})
	for i := 0; i < len(files) && err == nil; i++ {
		var file rowwise.File
		file, err = f.takeFile(files[i], rest, row)
		r.Files = append(r.Files, file)
	}
	return r, f.unlessRewritten(err)
}

// takeFile returns the next file of a calculation. rest has the calculation's unused
// rows of each array, and takeFile removes the file's rows from its front.
func (f generalFormat) takeFile(listed generalFile, rest []span, row int) (rowwise.File, error) {
	k := slices.IndexFunc(generalArrays, func(a StoredArray) bool { return a.Name == listed.Array })
	dtype, _, err := npy.ParseDType(listed.DType)
	if listed.DType == wholeFile {
		dtype, err = rowwise.Byte, nil
	}
	if k < 0 || err != nil || !fs.ValidPath(listed.Path) || array.CheckShape(listed.Shape, dtype.Size) != nil || k != bytesArray && dtype != generalArrays[k].DType ||
		listed.compaction != (compaction{}) && (k != matricesArray || len(listed.Shape) != 2 || listed.Shape[0] != listed.Shape[1]) {
		return rowwise.File{}, f.damaged(metadataName, "row %d has the file %+v, which this version cannot read", row, listed)
	}
	units := int64(dtype.Size / generalArrays[k].DType.Size) // stored elements per element of the file
	s := span{rest[k].offsetTable, rest[k].first, array.Count(listed.storedShape(listed.Shape)) * units}
	if s.count > rest[k].count {
		return rowwise.File{}, f.damaged(listed.Array, "row %d is too short for %s", row, listed.Path)
	}
	rest[k].first, rest[k].count = s.first+s.count, rest[k].count-s.count
	inputs, err := s.files()
	if err != nil {
		return rowwise.File{}, err
	}
	read := func(start, units int64) func([]byte, int64) error {
		return func(dst []byte, first int64) error { return f.unlessRewritten(s.array.Read(dst, start+first*units)) }
	}
	a := listed.undo(f.Cache(), array.New(dtype, listed.storedShape(listed.Shape), read(s.first, units)), listed.Shape)
	if listed.DType == wholeFile {
		header, err := npyfile.ReadHeader(calc.Bytes{Array: array.New(dtype, []int64{s.count}, a.Read)}, s.count)
		if err != nil {
			return rowwise.File{}, err
		}
		a = array.New(header.DType, header.Shape, read(s.first+header.DataOffset, int64(header.DType.Size)))
	}
	file := rowwise.File{Path: listed.Path, Array: a, Inputs: inputs}
	if listed.Triangle {
		file.WorkingSet = 8 * s.count
	}
	return file, nil
}
