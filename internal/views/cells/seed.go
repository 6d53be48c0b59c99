package cells

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/shardfs/shardfs/internal/format/pyjson"
)

// A seed makes every random choice of an experiment reproducible. It is hashed as
// the text that Python prints for it, so 7, 7.0 and "07" are three different seeds.
type seed struct {
	text   string
	number bool
}

// newSeed takes a value from YAML or from JSON.
func newSeed(value any) (seed, bool) {
	switch v := value.(type) {
	case string:
		return seed{text: v}, true
	case *big.Int:
		return seed{v.String(), true}, true
	case float64:
		return seed{string(pyjson.AppendFloat(nil, v)), true}, true
	case json.Number:
		if integer, ok := new(big.Int).SetString(v.String(), 10); ok {
			return newSeed(integer)
		}
		if number, err := v.Float64(); err == nil {
			return newSeed(number)
		}
	}
	return seed{}, false
}

func (s seed) jsonValue() any {
	if s.number {
		return json.Number(s.text)
	}
	return s.text
}

func (s seed) digest(parts ...string) [sha256.Size]byte {
	return sha256.Sum256([]byte(s.text + "\x00" + strings.Join(parts, "\x00")))
}

// masking returns the seed with which a cell is masked in an epoch.
func (s seed) masking(epoch int, cellID string) uint64 {
	digest := s.digest(strconv.Itoa(epoch), cellID)
	return binary.LittleEndian.Uint64(digest[:])
}

// shuffle sorts items by their digests, and keeps the order of equal ones.
func shuffle[T any](items []T, digest func(T) [sha256.Size]byte) {
	type ranked struct {
		item   T
		place  int
		digest [sha256.Size]byte
	}
	ranks := make([]*ranked, len(items))
	for i, item := range items {
		ranks[i] = &ranked{item, i, digest(item)}
	}
	slices.SortFunc(ranks, func(a, b *ranked) int {
		if order := bytes.Compare(a.digest[:], b.digest[:]); order != 0 {
			return order
		}
		return a.place - b.place
	})
	for i, r := range ranks {
		items[i] = r.item
	}
}
