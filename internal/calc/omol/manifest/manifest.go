// Package manifest defines what `shardfs pack` adds to a calculation store: a
// manifest in the tier's folder, and a mark and checksums in each shard.
// docs/packing.md describes the format.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/shardfs/shardfs/internal/format/checksum"
)

const (
	// LatestFormat is the highest version of a packed store. A manifest has the highest
	// format among its shards, so that a release which cannot read one refuses all.
	LatestFormat = 2

	// Name is the file name of the manifest in a tier's folder.
	Name = "shardfs-pack.json"
	// ChecksumsName is the file name of the [checksum.List] in a shard's folder.
	ChecksumsName = "shardfs-checksums"
	// MarkAttribute is the attribute of a shard that holds its [Mark].
	MarkAttribute = "shardfs"

	// MaxSize is the limit on either file. It allows a million shards, or a shard of 500 GiB.
	MaxSize = 256 << 20
)

// A Mark says that a shard was packed, and so must have checksums.
type Mark struct {
	Format int `json:"format"`
	// ID is the shard's [Shard.ID] in the manifest.
	ID string `json:"id"`
}

// ErrOtherFormat is wrapped by the error for a format that this version cannot read.
var ErrOtherFormat = errors.New("use a later version of shardfs")

// CheckFormat refuses a format that this version does not know.
func CheckFormat(format int) error {
	if format < 1 || format > LatestFormat {
		return fmt.Errorf("is in pack format %d, and this version reads only up to format %d; %w", format, LatestFormat, ErrOtherFormat)
	}
	return nil
}

// A Manifest lists the shards that a packed tier has once it is complete.
type Manifest struct {
	Format int `json:"format"`
	Provenance
	Shards []Shard `json:"shards"`
}

// Provenance says where a packed tier came from.
type Provenance struct {
	Version string   `json:"shardfs_version"`
	Sources []string `json:"sources"`
	// Selection is the flags that chose the calculations, as arguments.
	Selection []string `json:"selection"`
	// IDLists is a digest of the lists of ids that those flags name, if they name any.
	IDLists string `json:"id_lists,omitempty"`
}

// A Shard is an entry of a manifest.
type Shard struct {
	Path         string `json:"path"` // below the tier
	Calculations int    `json:"calculations"`
	// ID is a digest of which calculations the shard holds, and of the version
	// of the source that each comes from.
	ID string `json:"id"`
}

// withChecksum ends the text of a manifest with its last member, which is the
// checksum of all the text before it.
func withChecksum(text []byte) []byte {
	return fmt.Appendf(bytes.Clone(text), ",\n  \"crc32c\": \"%08x\"\n}\n", checksum.Sum(text))
}

// Bytes returns the manifest as it is stored.
func (m *Manifest) Bytes() []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // a selection is full of < and &
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(m) // it holds only strings and integers
	return withChecksum(bytes.TrimSuffix(text.Bytes(), []byte("\n}\n")))
}

// Parse is the inverse of [Manifest.Bytes].
func Parse(text []byte) (*Manifest, error) {
	// A later format may differ in anything but this member.
	var version struct{ Format *int }
	if json.Unmarshal(text, &version) == nil && version.Format != nil {
		if err := CheckFormat(*version.Format); err != nil {
			return nil, err
		}
	}
	if end := len(text) - len(withChecksum(nil)); end < 0 || !bytes.Equal(text, withChecksum(text[:end])) {
		return nil, fmt.Errorf("%w: it has been changed or cut since it was written", checksum.ErrMismatch)
	}
	var m Manifest
	if err := json.Unmarshal(text, &m); err != nil {
		return nil, err
	}
	for _, shard := range m.Shards {
		if !fs.ValidPath(shard.Path) {
			return nil, fmt.Errorf("lists a shard at %q, which is not a path below the tier", shard.Path)
		}
	}
	return &m, nil
}
