package arrays

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/progress"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/npy"
)

// A visitor is called with a node and its place in the tree.
type visitor func(path string, n node) error

// walkSource visits all of the source called name.
func (h hierarchy) walkSource(name string, root node, visit visitor) error {
	tops, err := h.tops(name, root)
	for i := 0; i < len(tops) && err == nil; i++ {
		err = h.walk(folderName+tops[i].name, tops[i].node, nil, visit)
	}
	return err
}

// walk visits n and all that is below it.
func (h hierarchy) walk(path string, n node, lineage []group, visit visitor) error {
	g, isGroup := n.(group)
	if err := visit(path, n); err != nil || !isGroup {
		return err
	}
	lineage = append(slices.Clip(lineage), g)
	l, err := h.list(lineage)
	if err != nil {
		return err
	}
	for i, name := range l.fileNames() {
		n, err = l.load(&l.members[i])
		if err == nil && n != nil {
			err = h.walk(path+"/"+name, n, lineage, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// summarise describes each array of a source, and each decoded form, even if
// those were not asked for.
func (h hierarchy) summarise(name string, root node) (summaries []tree.Summary, err error) {
	if h.forms == noForms {
		h.forms = knownForms
	}
	bar := progress.New("describing", "arrays", 0)
	defer bar.Finish()
	err = h.walkSource(name, root, func(path string, n node) error {
		if d, isDamaged := n.(damaged); isDamaged {
			h.Fail("cannot describe /"+path, d.cause)
			return nil
		}
		d, isArray := n.(dataset)
		if !isArray {
			return nil
		}
		facts, err := h.factsOf(d)
		bar.Add(1)
		summaries = append(summaries, tree.Summary{Path: path + arraySuffix, Facts: facts})
		return err
	})
	return summaries, err
}

// unsizedTypes names, by kind, the types whose size is unknown until all values are
// read.
var unsizedTypes = map[npy.Kind]string{0: "text", npy.Bytes: "bytes", npy.Structured: "records with text"}

func (h hierarchy) factsOf(d dataset) ([]tree.Fact, error) {
	about := d.describe()
	dtype := about.dtype.String()
	form, isForm := d.(*decodedForm)
	if about.dtype.Size == 0 {
		dtype = unsizedTypes[about.dtype.Kind]
		if isForm && form.typeFrom != "" {
			dtype = "that of its " + form.typeFrom
		}
	}
	facts := []tree.Fact{{Name: "shape", Value: about.shape}, {Name: "dtype", Value: dtype}}
	if isForm {
		facts = append(facts, tree.Fact{Name: "decoded_from", Value: form.encoding})
		if h.forms != servedForms {
			return append(facts, tree.Fact{Name: "needs", Value: "--with " + Decoded}), nil
		}
	} else if about.chunkShape != nil {
		facts = append(facts, tree.Fact{Name: "chunk_shape", Value: about.chunkShape})
	}
	packed, err := d.packedSize()
	if packed > 0 {
		facts = append(facts, tree.Fact{Name: "packed_bytes", Value: tree.Size(packed)})
	}
	if about.dtype.Size > 0 {
		facts = append(facts, tree.Fact{Name: "unpacked_bytes", Value: tree.Size(array.Count(about.shape) * int64(about.dtype.Size))})
	}
	return facts, err
}
