package omol

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/calc/omol/manifest"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// A manifestNode is what the manifest of a packed tier lists at one path: a shard,
// or a folder of further nodes. Only the manifest can show that a whole shard is
// lost. A nil node means that no manifest lists the path.
type manifestNode struct {
	shardID string
	inside  map[string]*manifestNode
}

func (p *manifestNode) at(names ...string) *manifestNode {
	for i := 0; i < len(names) && p != nil; i++ {
		p = p.inside[names[i]]
	}
	return p
}

func manifestTree(m *manifest.Manifest) *manifestNode {
	tier := &manifestNode{}
	for _, listed := range m.Shards {
		p := tier
		for name := range strings.SplitSeq(listed.Path, "/") {
			if p.inside == nil {
				p.inside = make(map[string]*manifestNode)
			}
			if p.inside[name] == nil {
				p.inside[name] = &manifestNode{}
			}
			p = p.inside[name]
		}
		p.shardID = listed.ID
	}
	return tier
}

// readManifest reads the manifest of f's tier, if there is one, and sets f.expected.
func (s *store) readManifest(f *folder) error {
	file, err := f.dir.Follow(strings.Repeat("../", len(f.below)) + manifest.Name)
	if err != nil {
		return nil //nolint:nilerr // a remote source has nothing above its root
	}
	text, _, err := file.ReadFile(manifest.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		var m *manifest.Manifest
		m, err = manifest.Parse(text)
		if err == nil {
			f.expected, f.hasManifest = manifestTree(m).at(f.below...), true
			f.packFormat = m.Format
			return nil
		}
		file.Forget()
		err = fmt.Errorf("%s: %w", file, err)
	}
	if errors.Is(err, manifest.ErrOtherFormat) {
		return err
	}
	f.inWholeTier = false // or each shard would report the manifest again
	return s.Log.LeaveOut("the manifest", err)
}

// withExpected adds to a folder's entries those that the manifest lists but that are
// missing. They then fail like any shard or dataset that cannot be opened.
func (f folder) withExpected(entries []source.Entry) []source.Entry {
	if f.expected == nil {
		return entries
	}
	absent := maps.Clone(f.expected.inside)
	for _, entry := range entries {
		delete(absent, entry.Name)
	}
	for name := range absent {
		entries = append(entries, source.Entry{Name: name, Err: lostPart(f.dir.Join(name))})
	}
	slices.SortFunc(entries, func(a, b source.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

func lostPart(dir source.Path) error {
	return fmt.Errorf("the packed store %w: it lacks %s, which its manifest lists. Run pack or the copy again", omission.ErrIncomplete, dir)
}

// explainAbsence returns a clearer error in place of cause if a shard of f failed to
// open because it is missing, although the manifest lists it.
func (f folder) explainAbsence(shard source.Path, cause error) error {
	if f.expected.at(shard.Base()) == nil || source.IsTemporary(cause) {
		return cause
	}
	if _, err := shard.Stat(); errors.Is(err, fs.ErrNotExist) {
		return lostPart(shard)
	}
	return cause
}

// checkAgainstManifest returns an error if the manifest does not confirm that a
// shard belongs in f. isForeign is set if the manifest shows that it does not.
func (f folder) checkAgainstManifest(s *shard) (isForeign bool, err error) {
	switch expected := f.expected.at(s.name); {
	case expected != nil && expected.shardID != s.packID:
		return true, notAsPacked(s, "is not the shard that the manifest lists here, but one of another store")
	case expected == nil && f.hasManifest:
		return true, notAsPacked(s, "is not listed in the manifest, so it belongs to another store")
	case expected == nil && f.inWholeTier && s.layout.hasChecksums():
		return false, notAsPacked(s, "its tier has no "+manifest.Name+", so nothing shows whether the store is whole")
	}
	return false, nil
}

func notAsPacked(s *shard, reason string) error {
	return fmt.Errorf("the packed store %w: %s: %s. Copy the store again, and keep other shards out of it", omission.ErrIncomplete, s.dir, reason)
}
