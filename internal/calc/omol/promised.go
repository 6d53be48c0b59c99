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

// A promise is what the manifest of a packed tier says is at one path: a shard,
// or a folder of further promises. Only this shows that a whole shard is lost.
// A nil value means that the folder has no manifest.
type promise struct {
	shardID string
	inside  map[string]*promise
}

func (p *promise) at(names ...string) *promise {
	for i := 0; i < len(names) && p != nil; i++ {
		p = p.inside[names[i]]
	}
	return p
}

func promisesOf(m *manifest.Manifest) *promise {
	tier := &promise{}
	for _, listed := range m.Shards {
		p := tier
		for name := range strings.SplitSeq(listed.Path, "/") {
			if p.inside == nil {
				p.inside = make(map[string]*promise)
			}
			if p.inside[name] == nil {
				p.inside[name] = &promise{}
			}
			p = p.inside[name]
		}
		p.shardID = listed.ID
	}
	return tier
}

// readManifest sets what is promised of a folder.
func (s *store) readManifest(f *folder) error {
	file, err := f.dir.Follow(strings.Repeat("../", len(f.below)) + manifest.Name)
	if err != nil {
		return nil //nolint:nilerr // a remote source ends at its root
	}
	text, _, err := file.ReadFile(manifest.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		var m *manifest.Manifest
		if m, err = manifest.Parse(text); err == nil {
			f.promised, f.hasManifest = promisesOf(m).at(f.below...), true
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

// withPromised adds to the entries of a folder those that only its manifest has.
// They then fail as any shard or dataset does that cannot be opened.
func (f folder) withPromised(entries []source.Entry) []source.Entry {
	if f.promised == nil {
		return entries
	}
	absent := maps.Clone(f.promised.inside)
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

// explainAbsence replaces the reason why a shard of f did not open, if the
// manifest lists that shard and it is not there at all.
func (f folder) explainAbsence(shard source.Path, cause error) error {
	if f.promised.at(shard.Base()) == nil || source.IsTemporary(cause) {
		return cause
	}
	if _, err := shard.Stat(); errors.Is(err, fs.ErrNotExist) {
		return lostPart(shard)
	}
	return cause
}

// checkAgainstManifest returns why a shard of f is not known to belong there. A
// stranger is one that is known not to.
func (f folder) checkAgainstManifest(s *shard) (isStranger bool, err error) {
	switch promised := f.promised.at(s.name); {
	case promised != nil && promised.shardID != s.packID:
		return true, notAsPacked(s, "is not the shard that the manifest lists here, but one of another store")
	case promised == nil && f.hasManifest:
		return true, notAsPacked(s, "is not listed in the manifest, so it belongs to another store")
	case promised == nil && f.inWholeTier && s.layout.hasChecksums():
		return false, notAsPacked(s, "its tier has no "+manifest.Name+", so nothing shows whether the store is whole")
	}
	return false, nil
}

func notAsPacked(s *shard, reason string) error {
	return fmt.Errorf("the packed store %w: %s: %s. Copy the store again, and keep other shards out of it", omission.ErrIncomplete, s.dir, reason)
}
