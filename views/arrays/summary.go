package arrays

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/source/omission"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/npy"
)

// walk visits n, whose place in the tree is path, and all that is below it.
func walk(log *omission.Log, path string, n node, line []group, visit func(path string, n node) error) error {
	if d, ok := n.(damaged); ok {
		return log.LeaveOut(aMember, d.cause)
	}
	g, isGroup := n.(group)
	if err := visit(path, n); err != nil || !isGroup {
		return err
	}
	line = append(slices.Clip(line), g)
	found, err := namedMembers(log, line)
	for i := 0; i < len(found) && err == nil; i++ {
		if n, err = found[i].load(); err == nil && n != nil {
			err = walk(log, path+"/"+found[i].name, n, line, visit)
		}
	}
	return err
}

// summarise describes each array at or below root, whose place in the tree is path.
func summarise(log *omission.Log, path string, root node) (summaries []tree.Summary, err error) {
	err = walk(log, path, root, nil, func(path string, n node) error {
		d, isArray := n.(dataset)
		if !isArray {
			return nil
		}
		facts, err := factsOf(d)
		summaries = append(summaries, tree.Summary{Path: path + arraySuffix, Facts: facts})
		return err
	})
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
