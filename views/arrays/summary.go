package arrays

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/npy"
)

// summarise describes each array at or below root, whose place in the tree is path.
func summarise(env *source.Env, path string, root node) ([]tree.Summary, error) {
	var (
		summaries []tree.Summary
		walk      func(path string, n node, line []group) error
	)
	walk = func(path string, n node, line []group) error {
		if d, ok := n.(damaged); ok {
			logLeftOut(env, d.cause)
			return nil
		}
		if d, isArray := n.(dataset); isArray {
			facts, err := factsOf(d)
			summaries = append(summaries, tree.Summary{Path: path + arraySuffix, Facts: facts})
			return err
		}
		line = append(slices.Clip(line), n.(group))
		found, err := namedMembers(env, line)
		for i := 0; i < len(found) && err == nil; i++ {
			err = walk(path+"/"+found[i].name, found[i].node, line)
		}
		return err
	}
	err := walk(path, root, nil)
	return summaries, err
}

func factsOf(d dataset) ([]tree.Fact, error) {
	about := d.describe()
	isText, dtype := about.dtype == npy.DType{}, about.dtype.String()
	if isText { // its width, and so its size, would take reading all of it
		dtype = "text"
	}
	facts := []tree.Fact{{Name: "shape", Value: about.shape}, {Name: "dtype", Value: dtype}}
	if about.chunkShape != nil {
		facts = append(facts, tree.Fact{Name: "chunk_shape", Value: about.chunkShape})
	}
	packed, err := d.packedSize()
	if packed > 0 {
		facts = append(facts, tree.Fact{Name: "packed_bytes", Value: tree.Size(packed)})
	}
	if !isText {
		facts = append(facts, tree.Fact{Name: "unpacked_bytes", Value: tree.Size(array.Count(about.shape) * int64(about.dtype.Size))})
	}
	return facts, err
}
