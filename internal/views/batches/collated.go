package batches

import (
	"bytes"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/tree"
	"github.com/shardfs/shardfs/internal/tree/readahead"
	"github.com/shardfs/shardfs/internal/views/calcs"
	"github.com/shardfs/shardfs/views"
)

// addFiles makes the table of the files that a batch may have.
func (c *collator) addFiles() {
	c.files.Add(indexName+".npy", item{open: indexFile})
	c.files.Add("paths.txt", item{open: pathsFile})
	c.files.Add("nbas.npy", item{open: (&series{collate: collateNBas}).file})
	if c.members.HasScalars {
		c.files.Add(calc.ScalarsName, item{open: (&series{collate: collateScalars}).file})
	}
	for _, path := range c.members.Arrays {
		s := &series{collate: func(b batch) (*collated, error) { return collateArray(b, path) }}
		// A store's names are arbitrary, so it may already have an array "x.offsets".
		stem := filename.Free(strings.TrimSuffix(path, ".npy")+".offsets", func(stem string) bool {
			return slices.Contains(c.members.Arrays, stem+".npy")
		})
		c.files.Add(path, item{s.file, path})
		c.files.Add(stem+".npy", item{s.offsetsFile, path})
	}
}

func indexFile(b batch) (views.File, error) {
	return tree.ArrayFile(nil, b.index(b.epoch, b.from, b.to), b.inputs), nil
}

func pathsFile(b batch) (views.File, error) {
	members, err := b.memberList()
	var lines []byte
	for _, member := range members {
		lines = append(append(lines, member.Path()...), '\n')
	}
	return tree.BytesFile(lines, b.inputs), err
}

// A collated is a file of a batch that joins the same file of all its members. Making one
// finds its size and time, but leaves most of the decoding until it is read.
type collated struct {
	file *tree.File // nil if no member has such a file
	// offsets is where each member's rows start, and where the last one's end.
	offsets []int64
	// heapSize is about how many bytes of the Go heap it keeps alive.
	heapSize int
	// Preparation.Size does not include heapSize. The method preparation adds it.
	readahead.Preparation
}

func (c *collated) preparation() readahead.Preparation {
	p := c.Preparation
	p.Size += int64(c.heapSize)
	return p
}

// A series makes and caches the files that have the same path in all batches.
type series struct {
	collate func(batch) (*collated, error)
	epochs  perEpoch[readahead.Lookahead]
}

func (s *series) get(b batch) (*collated, error) {
	key := cache.Key{Owner: s.epochs.of(b.epoch).owner, Part: b.number}
	return cache.Value(b.cache, key, func() (*collated, int, error) {
		made, err := s.collate(b)
		if err != nil {
			return nil, 0, err
		}
		return made, made.heapSize, nil
	})
}

func (s *series) present(b batch) (*collated, error) {
	made, err := s.get(b)
	if err == nil && made.file == nil {
		err = views.ErrNotFound
	}
	return made, err
}

func (s *series) file(b batch) (views.File, error) {
	made, err := s.present(b)
	if err != nil {
		return nil, err
	}
	file := *made.file
	file.OnOpen = func(<-chan struct{}) { s.epochs.of(b.epoch).readers.Opened(s.list(b), b.number, made.preparation()) }
	return &file, nil
}

// list returns the series' files in the epoch of b.
func (s *series) list(b batch) readahead.List {
	return readahead.List{Cache: b.cache, Len: b.count, IsEpoch: true, Preparation: func(number int64) (readahead.Preparation, error) {
		other, err := b.batch(b.epoch, number)
		if err != nil {
			return readahead.Preparation{}, err
		}
		made, err := s.get(other)
		if err != nil {
			return readahead.Preparation{}, err
		}
		return made.preparation(), nil
	}}
}

func (s *series) offsetsFile(b batch) (views.File, error) {
	made, err := s.present(b)
	if err != nil {
		return nil, err
	}
	return tree.ArrayFile(nil, array.Of(array.Int64, []int64{int64(len(made.offsets))}, made.offsets), made.file.From), nil
}

// valuesOf returns a value for each member, and the inputs of them all.
func valuesOf[T any](b batch, get func(calcs.Member) (T, source.Inputs, error)) ([]T, source.Inputs, error) {
	type result struct {
		value  T
		inputs source.Inputs
	}
	results, err := fromEach(b, func(m calcs.Member) (r result, err error) {
		r.value, r.inputs, err = get(m)
		return r, err
	})
	values, inputs := make([]T, len(results)), b.inputs
	for i, r := range results {
		values[i], inputs = r.value, inputs.And(r.inputs)
	}
	return values, inputs, err
}

func collateNBas(b batch) (*collated, error) {
	values, inputs, err := valuesOf(b, calcs.Member.NBas)
	return inMemory(b, tree.ArrayFile(nil, array.Of(array.Int64, []int64{int64(len(values))}, values), inputs)), err
}

func collateScalars(b batch) (*collated, error) {
	documents, inputs, err := valuesOf(b, calcs.Member.Scalars)
	for i := range documents {
		documents[i] = bytes.TrimSpace(documents[i])
	}
	list := slices.Concat([]byte("[\n"), bytes.Join(documents, []byte(",\n")), []byte("\n]\n"))
	return inMemory(b, tree.BytesFile(list, inputs)), err
}

// inMemory returns a file that is complete once it is collated.
func inMemory(b batch, file *tree.File) *collated {
	file.Cache, file.BandSize = b.cache, readahead.NoBands // without a cache, OnOpen is not called
	return &collated{file: file, heapSize: int(file.Size())}
}
