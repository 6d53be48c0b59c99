package omol

import (
	"slices"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/source"
)

// The columns that come from the attributes.
var (
	CalcID  = labelColumn("calc_id", func(l *labels) []string { return l.CalcIDs })
	RelPath = labelColumn("rel_path", func(l *labels) []string { return l.RelPaths })
	hfType  = labelColumn("hftyp", func(l *labels) []string { return l.HFTypes })

	textColumns = []*Column{
		CalcID,
		RelPath,
		hfType,
		{Name: "dataset", Kind: Text, derive: func(s *Shard, _, count int) (Values, error) {
			return Values{Kind: Text, Texts: repeated(s.Layout.schema.Dataset, count)}, nil
		}},
	}
)

func labelColumn(name string, pick func(*labels) []string) *Column {
	return &Column{Name: name, Kind: Text, derive: func(s *Shard, first, count int) (Values, error) {
		l, err := cache.Value(s.Cache(), cache.Key{Owner: s.owner, Part: labelsPart}, s.readLabels)
		if err != nil {
			return Values{}, s.UnlessRewritten(err)
		}
		return Values{Kind: Text, Texts: pick(l)[first : first+count]}, s.UnlessRewritten(nil)
	}}
}

// readLabels reads the attributes again, since the index keeps only names. The
// pass that adds orbitals rewrites them, which is harmless if the names are the same.
func (s *Shard) readLabels() (*labels, int, error) {
	text, err := s.readAttributes()
	if err != nil {
		return nil, 0, err
	}
	return s.parseLabels(text)
}

func (s *Shard) parseLabels(text []byte) (*labels, int, error) {
	l, err := parseGroup[labels](text)
	if err != nil {
		return nil, 0, s.Damaged(metadataName, "%v", err)
	}
	same := len(l.CalcIDs) == s.Len()
	for row := 0; same && row < s.Len(); row++ {
		same = filename.Of(l.CalcIDs[row]) == s.names.at(row)
	}
	if !same {
		return nil, 0, source.Stale(s.dir.Join(metadataName).String())
	}
	if len(l.RelPaths) != s.Len() || len(l.HFTypes) != s.Len() {
		return nil, 0, s.Damaged(metadataName, "has %d rel_path and %d hftyp for %d calculations", len(l.RelPaths), len(l.HFTypes), s.Len())
	}
	size := 0
	for _, text := range slices.Concat(l.CalcIDs, l.RelPaths, l.HFTypes) {
		const stringOverhead = 24
		size += len(text) + stringOverhead
	}
	return l, size, nil
}
