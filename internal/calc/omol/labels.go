package omol

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/source"
)

// textColumns are the columns whose values are in the attributes.
var textColumns = []*column{
	labelColumn(calc.CalcID, func(l *labels) []string { return l.CalcIDs }),
	labelColumn(calc.RelPath, func(l *labels) []string { return l.RelPaths }),
	labelColumn(calc.HFType, func(l *labels) []string { return l.HFTypes }),
	{Column: *calc.DatasetName, derive: func(s *shard, _, count int) (calc.Values, error) {
		return calc.Values{Column: *calc.DatasetName, Texts: slices.Repeat([]string{s.layout.schema.Dataset}, count)}, nil
	}},
}

func labelColumn(of *calc.Column, pick func(*labels) []string) *column {
	return &column{Column: *of, derive: func(s *shard, first, count int) (calc.Values, error) {
		l, err := s.labels()
		if err != nil {
			return calc.Values{}, err
		}
		return calc.Values{Column: *of, Texts: pick(l)[first : first+count]}, nil
	}}
}

func (s *shard) labels() (*labels, error) {
	l, err := cache.Value(s.Cache(), cache.Key{Owner: s.owner, Part: labelsPart}, s.readLabels)
	return l, s.unlessRewritten(err)
}

// readLabels reads the attributes again, since the index keeps only the names. The
// pass that adds orbitals rewrites the attributes, so they are accepted in any
// version that has the same names.
func (s *shard) readLabels() (*labels, int, error) {
	text, err := s.readAttributes()
	if err != nil {
		return nil, 0, err
	}
	return s.parseLabels(text)
}

func (s *shard) parseLabels(text []byte) (*labels, int, error) {
	l, err := parseGroup[labels](text)
	if err != nil {
		return nil, 0, s.damaged(metadataName, "%v", err)
	}
	same := len(l.CalcIDs) == s.Len()
	for row := 0; same && row < s.Len(); row++ {
		same = filename.Of(l.CalcIDs[row]) == s.names.At(row)
	}
	if !same {
		return nil, 0, source.Stale(s.dir.Join(metadataName).String())
	}
	lists, names := [][]string{l.RelPaths, l.HFTypes}, labelAttributes
	if s.layout.isGeneral() {
		lists, names = [][]string{l.Scalars, l.Files}, generalLabels
	}
	if len(lists[0]) != s.Len() || len(lists[1]) != s.Len() {
		return nil, 0, s.damaged(metadataName, "has %d %s and %d %s for %d calculations", len(lists[0]), names[1], len(lists[1]), names[2], s.Len())
	}
	size := 0
	for _, text := range slices.Concat(l.CalcIDs, lists[0], lists[1]) {
		const stringOverhead = 24
		size += len(text) + stringOverhead
	}
	return l, size, nil
}
