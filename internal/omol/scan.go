package omol

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/format/checksum"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// A record is what one version of a shard's attributes says.
type record struct {
	Layout  *Layout
	name    string        // of the shard
	version source.Digest // of the attributes
	names   names         // of its calculations, before duplicates are told apart
	packID  string        // its id in the manifest, if it was packed
}

// A finding is the outcome of looking at one shard of a dataset.
type finding struct {
	// shard is nil if there are no calculations to name. Together with a fault, it
	// only keeps their names from going to later calculations with the same ids.
	shard *Shard
	// fault is why the dataset cannot be listed.
	fault error
}

// index reads the attributes of the shards that the saved index does not cover.
// The listing has a fault if some are incomplete or damaged, but index fails if
// any cannot be read, because its result is kept until the next refresh.
func (d *Dataset) index() (*Listing, error) {
	c, err := d.contents()
	if err != nil {
		return nil, err
	}
	file := d.store.indexFile(c)
	saved := file.load()
	found := make([]finding, len(c.shards))
	err = parallel.For(len(found), parallel.IO, func(i int) (err error) {
		found[i], err = d.examine(c.shardsIn, c.shards[i], saved[c.shards[i].Base()])
		if d.store.OnShard != nil {
			d.store.OnShard()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	listing, err := d.newListing(c, found)
	if err != nil {
		return nil, err
	}
	if err := file.update(saved, shardsOf(found)); err != nil {
		d.store.cannotSave(err)
	}
	return listing, nil
}

// indexWhole is index for a dataset that must have no fault. After one, it looks
// at the folder again, since the writer or the copy may have finished meanwhile.
func (d *Dataset) indexWhole() (*Listing, error) {
	first, err := d.Available()
	if err != nil || first.fault == nil {
		return first, err
	}
	before, err := d.contents()
	if err != nil {
		return nil, err
	}
	now, err := d.list()
	if err != nil {
		return nil, err
	}
	sound := make(map[source.Path]finding)
	for i, f := range first.findings {
		if f.fault == nil {
			sound[before.shards[i]] = f
		}
	}
	found := make([]finding, len(now.shards))
	err = parallel.For(len(found), parallel.IO, func(i int) (err error) {
		found[i] = sound[now.shards[i]]
		if found[i].shard == nil {
			found[i], err = d.examine(now.shardsIn, now.shards[i], nil)
		}
		return err
	})
	if err := cmp.Or(err, faultOf(found)); err != nil {
		return nil, err
	}
	if !slices.EqualFunc(before.children, now.children, func(a, b *Dataset) bool { return a.Path == b.Path }) {
		return nil, source.Stale(before.shardsIn.dir.String())
	}
	return d.newListing(now, found)
}

// examine opens one shard. Its error is that of the storage.
func (d *Dataset) examine(in folder, dir source.Path, saved *record) (finding, error) {
	log := d.store.log
	shard, cause := d.store.openShard(dir, saved, in.promised != nil)
	if cause != nil {
		cause = in.explainAbsence(dir, cause)
		if source.IsTemporary(cause) {
			return finding{}, cause
		}
		fault := log.LeaveOut("this shard", cause)
		if fault == nil || shard == nil {
			return finding{fault: fault}, nil
		}
		shard.fault = fault
		return finding{shard, fault}, nil
	}
	isStranger, cause := in.checkAgainstManifest(shard)
	if cause == nil {
		return finding{shard: shard}, nil
	}
	fault := log.LeaveOut("this check", cause)
	if isStranger {
		shard.fault = fault
	}
	return finding{shard, fault}, nil
}

func (d *Dataset) newListing(c *contents, found []finding) (*Listing, error) {
	reserved := make(map[string]bool)
	for _, child := range c.children {
		reserved[child.Name()] = true
	}
	x, err := newIndex(shardsOf(found), reserved, d.store.log.Logger)
	if err != nil {
		return nil, err
	}
	return &Listing{index: x, all: true, findings: found, fault: faultOf(found)}, nil
}

func shardsOf(found []finding) (shards []*Shard) {
	for _, f := range found {
		if f.shard != nil {
			shards = append(shards, f.shard)
		}
	}
	return shards
}

// faultOf returns the first fault, and says how many more there are.
func faultOf(found []finding) error {
	faulty := slices.DeleteFunc(slices.Clone(found), func(f finding) bool { return f.fault == nil })
	switch len(faulty) {
	case 0:
		return nil
	case 1:
		return faulty[0].fault
	}
	return fmt.Errorf("%w (`shardfs verify` names all %d such shards)", faulty[0].fault, len(faulty))
}

var errOutdated = errors.New("its attributes are changing")

// openShard returns the shard at dir, or why it cannot be served. Of one that is
// incomplete it returns both, if the names of its calculations are known.
func (s *Store) openShard(dir source.Path, saved *record, likelyPacked bool) (*Shard, error) {
	if archiveName.MatchString(dir.Base()) {
		return nil, errArchive(dir)
	}
	if saved != nil {
		isSaved := func(found source.Info) bool { return found.Inputs().Exact() == saved.version }
		if shard, err := s.newShard(dir, saved, isSaved); !errors.Is(err, errOutdated) {
			return shard, err
		}
	}
	fresh, read, err := s.readRecord(dir, likelyPacked)
	if err != nil {
		return nil, err
	}
	// Some filesystems renumber a file at any time, which must not fail a shard.
	return s.newShard(dir, fresh, func(found source.Info) bool { return read.Check(found.Version) == nil })
}

// newShard trusts a record only for the very file that it was made from. It
// looks at that file after the markers, so that all come from one run of the writer.
func (s *Store) newShard(dir source.Path, r *record, isSame func(attributes source.Info) bool) (*Shard, error) {
	shard := &Shard{record: *r, dir: dir, owner: cache.NewOwner()}
	markerErr := shard.setMarkers()
	if source.IsTemporary(markerErr) {
		return nil, markerErr
	}
	attributes, err := dir.Join(metadataName).Stat()
	switch {
	case source.IsTemporary(err):
		return nil, err
	case err != nil || !isSame(attributes):
		return nil, fmt.Errorf("%s %w: %w", dir, omission.ErrIncomplete, errOutdated)
	}
	shard.inputs = attributes.Inputs()
	switch complete := markerErr == nil && !shard.written.version.IsZero(); {
	case s.Partial && !complete: // a rerun of the writer replaces the attributes too
		shard.written.file, shard.written.version, shard.writtenAs = dir.Join(metadataName), attributes.Version, shard.inputs
		shard.orbitals.file = source.Path{}
	case markerErr != nil:
		return shard, markerErr
	case !complete && r.Layout.hasChecksums(): // pack shows a shard only once it is whole
		return shard, shard.lost(r.Layout.last.name + "/" + metadataName)
	case !complete:
		return shard, fmt.Errorf("%s %w: its last array, %s, is not there. Let its writer or its copy finish, or give --partial if only some arrays were downloaded",
			dir, omission.ErrIncomplete, r.Layout.last.name)
	}
	if s.Partial {
		if err := shard.findAbsent(); err != nil {
			return nil, err
		}
	}
	return shard, nil
}

func (s *Shard) setMarkers() error {
	tasks := []func() error{func() error {
		written, err := s.written.set(s.dir.Join(s.Layout.last.name).Join(metadataName))
		s.writtenAs = written.Inputs()
		return err
	}}
	if s.Layout.HasOrbitals {
		tasks = append(tasks, func() error {
			_, err := s.orbitals.set(s.dir.Join(s.Layout.Spins[0].Coefficients.array.name).Join(metadataName))
			return err
		})
	}
	return parallel.Do(tasks...)
}

// readRecord reads the checksums beside the attributes if there are likely to be any.
func (s *Store) readRecord(dir source.Path, likelyPacked bool) (r *record, read source.Version, err error) {
	var (
		attrs *attributes
		file  groupFile
		list  checksum.List
	)
	tasks := []func() error{func() (err error) { attrs, file, err = readAttributesOf(dir); return err }}
	if likelyPacked {
		tasks = append(tasks, func() error { list, _, _ = readChecksums(dir, dir.OpenAt); return nil })
	}
	err = parallel.Do(tasks...)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, source.ErrStale) || err == nil && attrs.Schema == "" && attrs.CalcIDs == nil {
		return nil, read, fmt.Errorf("%s %w: %s has no attributes yet", dir, omission.ErrIncomplete, metadataName)
	}
	if err != nil {
		return nil, read, err
	}
	r = &record{name: dir.Base(), version: file.Inputs().Exact(), names: packNames(attrs.CalcIDs)}
	if r.Layout, err = s.layouts.get(&attrs.schema); err == nil && attrs.Count != len(attrs.CalcIDs) {
		err = fmt.Errorf("has n_calc %d but %d ids", attrs.Count, len(attrs.CalcIDs))
	}
	if err != nil {
		return nil, read, fmt.Errorf("%s: %w", dir.Join(metadataName), err)
	}
	if !r.Layout.hasChecksums() {
		return r, file.Version, nil
	}
	r.packID = attrs.Mark.ID
	if list != nil && checkAttributes(list, dir, file.text) == nil {
		return r, file.Version, nil
	}
	if list, _, err = readChecksums(dir, dir.OpenAt); err != nil {
		return nil, read, err
	}
	return r, file.Version, checkAttributes(list, dir, file.text)
}

func packNames(ids []string) names {
	packed, ends, size := make([]string, len(ids)), make([]uint32, len(ids)), 0
	for i, id := range ids {
		packed[i] = filename.Of(id)
		size += len(packed[i])
		ends[i] = uint32(size)
	}
	return names{text: strings.Join(packed, ""), ends: ends}
}
