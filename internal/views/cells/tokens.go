package cells

import (
	"fmt"
	"sync"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/h5ad"
	"github.com/shardfs/shardfs/npy"
)

// A tokenField is one of the arrays that tokens are served as.
type tokenField struct {
	name  string
	dtype npy.DType
	// put fills dst from the start of t. padding is the gene of a padding token.
	put func(dst []byte, t tokens, padding int32)
}

var tokenFields = []tokenField{
	{"gene_ids", array.Int64, func(dst []byte, t tokens, _ int32) { array.Cast(array.As[int64](dst), t.genes) }},
	{"values", array.Float32, func(dst []byte, t tokens, _ int32) { copy(dst, array.Bytes(t.values)) }},
	{"padding_mask", array.Bool, func(dst []byte, t tokens, padding int32) {
		clear(dst)
		for i := len(dst) - 1; i >= 0 && t.genes[i] == padding; i-- {
			dst[i] = 1
		}
	}},
}

const (
	tokenSize = 4 + 4
	// blockSize is about how many bytes of tokens are made and cached together.
	blockSize = 128 << 10
	// failed is stored in a block as the first gene of a cell that could not be
	// tokenised.
	failed = -1
)

func (t tokens) from(i int64) tokens { return tokens{t.genes[i:], t.values[i:]} }

// A tokenSource tokenises the cells of an experiment, and is safe for concurrent use.
type tokenSource struct {
	cache      *cache.Cache
	width      int   // tokens in a cell
	padding    int32 // the size of the vocabulary
	workspaces sync.Pool
}

type workspace struct {
	*tokeniser
	counts []float32
}

func newTokenSource(c *cache.Cache, settings *config, vocabulary int) *tokenSource {
	s := &tokenSource{cache: c, width: settings.maxTokens, padding: int32(vocabulary)}
	s.workspaces.New = func() any { return &workspace{tokeniser: newTokeniser(vocabulary, settings.librarySize)} }
	return s
}

// tokensAt returns the tokens of the i-th cell in data, without copying them.
func (s *tokenSource) tokensAt(data []byte, i int) tokens {
	data = data[i*s.width*tokenSize:]
	return tokens{array.As[int32](data)[:s.width], array.As[float32](data)[s.width : 2*s.width]}
}

func (s *tokenSource) tokenise(dst tokens, c cell) error {
	w := s.workspaces.Get().(*workspace)
	defer s.workspaces.Put(w)
	if len(w.counts) < c.X.Genes {
		w.counts = make([]float32, c.X.Genes)
	}
	counts := w.counts[:c.X.Genes]
	if err := h5ad.ReadRows(c.X, counts, c.row); err != nil {
		return fmt.Errorf("cell %q: %w", c.id(), err)
	}
	if err := w.tokenise(dst, counts, c.columns); err != nil {
		return fmt.Errorf("%s: cell %q cannot be tokenised: %w", c.path, c.id(), err)
	}
	return nil
}

// single returns a field of one cell.
func (s *tokenSource) single(c cell, field tokenField) npy.Array {
	return array.New(field.dtype, []int64{int64(s.width)}, func(dst []byte, first int64) error {
		t := s.tokensAt(make([]byte, s.width*tokenSize), 0)
		if err := s.tokenise(t, c); err != nil {
			return err
		}
		field.put(dst, t.from(first), s.padding)
		return nil
	})
}

// A stack is the tokens of many cells. They are cached in blocks, so that the
// three fields share the work.
type stack struct {
	*tokenSource
	cells      []cell
	blockCells int
	owner      cache.Owner
}

func (s *tokenSource) stack(cells []cell) *stack {
	return &stack{s, cells, max(blockSize/(s.width*tokenSize), 1), cache.NewOwner()}
}

// field returns one field of all cells.
func (s *stack) field(field tokenField) npy.Array {
	size, blockTokens := int64(field.dtype.Size), int64(s.blockCells*s.width)
	return array.New(field.dtype, []int64{int64(len(s.cells)), int64(s.width)}, func(dst []byte, first int64) error {
		end, firstBlock := first+int64(len(dst))/size, first/blockTokens
		blocks := (end+blockTokens-1)/blockTokens - firstBlock
		return parallel.For(int(blocks), parallel.Cores, func(i int) error {
			block := firstBlock + int64(i)
			from, to := max(first, block*blockTokens), min(end, (block+1)*blockTokens)
			return s.readBlock(dst[(from-first)*size:(to-first)*size], field, int(block), from%blockTokens)
		})
	})
}

// readBlock fills dst with a field of a block, from its token first on.
func (s *stack) readBlock(dst []byte, field tokenField, block int, first int64) error {
	cells := s.cells[block*s.blockCells:]
	cells = cells[:min(len(cells), s.blockCells)]
	entry, err := s.cache.Bytes(cache.Key{Owner: s.owner, Part: int64(block)}, len(cells)*s.width*tokenSize, func(data []byte) error {
		for i, c := range cells {
			if t := s.tokensAt(data, i); s.tokenise(t, c) != nil {
				t.genes[0] = failed
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer entry.Release()
	return array.Rows(dst, first, int64(s.width), field.dtype.Size, func(part []byte, i, token int64) error {
		t := s.tokensAt(entry.Bytes(), int(i))
		if t.genes[0] == failed { // only reads of this cell fail, and each tries it again
			return s.single(cells[i], field).Read(part, token)
		}
		field.put(part, t.from(token), s.padding)
		return nil
	})
}
