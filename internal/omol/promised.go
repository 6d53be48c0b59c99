package omol

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/omol/manifest"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// A promise is what the manifest of a packed tier says is at one path: a shard,
// or a folder of further promises. Only this shows that a whole shard is lost.
// The nil promise belongs to a folder of which no manifest speaks.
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
	for _, shard := range m.Shards {
		p := tier
		for name := range strings.SplitSeq(shard.Path, "/") {
			if p.inside == nil {
				p.inside = make(map[string]*promise)
			}
			if p.inside[name] == nil {
				p.inside[name] = &promise{}
			}
			p = p.inside[name]
		}
		p.shardID = shard.ID
	}
	return tier
}

// readManifest sets what is promised of the folder that a source adds to a tier.
func (s *Store) readManifest(f *folder) error {
	file, err := f.dir.Follow(strings.Repeat("../", len(f.below)) + manifest.Name)
	if err != nil || !f.mayBePacked {
		return nil //nolint:nilerr // a remote source ends at its root
	}
	text, _, err := file.ReadFile(manifest.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		var m *manifest.Manifest
		if m, err = manifest.Parse(text); err == nil {
			f.promised = promisesOf(m).at(f.below...)
			return nil
		}
		err = fmt.Errorf("%s: %w", file, err)
	}
	if errors.Is(err, manifest.ErrOtherFormat) {
		return err
	}
	return s.log.LeaveOut("the manifest of a packed store", err)
}

// missPromised reports what the manifest lists in a folder, but the folder lacks.
func (s *Store) missPromised(f folder, entries []source.Entry) error {
	if f.promised == nil {
		return nil
	}
	absent := maps.Clone(f.promised.inside)
	for _, entry := range entries {
		delete(absent, entry.Name)
	}
	if len(absent) == 0 {
		return nil
	}
	const maxNamed = 20
	names := slices.Sorted(maps.Keys(absent))
	if len(names) > maxNamed {
		names = append(names[:maxNamed], fmt.Sprintf("%d more", len(names)-maxNamed))
	}
	return s.log.LeaveOut("part of a packed store", fmt.Errorf("%s %w: it lacks %s, which its manifest lists. Either pack or a copy has not finished, or they were lost",
		f.dir, omission.ErrIncomplete, strings.Join(names, ", ")))
}

// VerifyPacked returns all the ways in which a shard of d is not what `shardfs
// pack` wrote. It reads every byte of a packed shard, and none of any other.
func (d *Dataset) VerifyPacked(s *Shard) []error {
	c, err := d.contents()
	if err != nil {
		return []error{err}
	}
	in := c.shardsIn
	promised, isPacked := in.promised.at(s.name), s.Layout.hasChecksums()
	var faults []error
	if isPacked {
		faults = s.verifyFiles()
	}
	switch {
	case len(faults) > 0:
	case promised != nil:
		if err := s.checkID(promised.shardID); err != nil {
			faults = append(faults, err)
		}
	case in.promised != nil || isPacked && in.inWholeTier:
		faults = append(faults, fmt.Errorf("%s: is not listed in a %s in its tier's folder, so nothing shows whether the store is whole", s.dir, manifest.Name))
	}
	return faults
}

func (s *Shard) checkID(want string) error {
	type marked struct {
		Mark manifest.Mark `json:"shardfs"`
	}
	found, _, err := readGroup[marked](s.dir)
	if err == nil && found.Mark.ID != want {
		return s.Damaged(metadataName, "has been changed, or is not of the shard that the manifest lists here")
	}
	return err
}
