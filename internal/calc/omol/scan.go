package omol

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/calc"
	"github.com/shardfs/shardfs/internal/format/checksum"
	"github.com/shardfs/shardfs/internal/source"
	"github.com/shardfs/shardfs/internal/source/omission"
)

// A shardRecord is what the index keeps of one version of a shard's attributes.
type shardRecord struct {
	layout  *layout
	name    string        // of the shard
	version source.Digest // of the attributes
	names   calc.Names    // of its calculations, before duplicates are renamed
	packID  string        // its id in the manifest, if it was packed
}

// index opens the shards at dirs, and saves the index if it has changed. It reads a
// shard's attributes only if neither earlier nor the saved index has them.
func (s *store) index(in folder, dirs []source.Path, earlier []calc.Finding) ([]calc.Finding, error) {
	var saved map[string]*shardRecord
	file, sound := s.IndexFile(in.dir.String()), make(map[source.Path]calc.Finding)
	file.Load(func(r io.Reader) { saved = readRecords(bufio.NewReaderSize(r, 1<<20), &s.layouts) })
	for _, f := range earlier {
		if f.Shard != nil && f.Fault == nil {
			sound[f.Shard.Dir] = f
		}
	}
	found, shards := make([]calc.Finding, len(dirs)), make([]*shard, len(dirs))
	err := parallel.For(len(dirs), parallel.IO, func(i int) (err error) {
		defer s.OnShard()
		found[i] = sound[dirs[i]]
		if found[i].Shard == nil {
			found[i], shards[i], err = s.examine(in, dirs[i], saved[dirs[i].Base()])
		}
		return err
	})
	shards = slices.DeleteFunc(shards, func(s *shard) bool { return s == nil })
	isOutdated := func(s *shard) bool { return saved[s.name] == nil || saved[s.name].version != s.version }
	if err == nil && earlier == nil && (len(saved) != len(shards) || slices.ContainsFunc(shards, isOutdated)) {
		file.Save(func(w io.Writer) error { return writeRecords(w, shards) })
	}
	return found, err
}

// examine opens one shard. It returns the shard too if the finding has one. Its
// error is a failure of the storage; any other problem goes into the finding.
func (s *store) examine(in folder, dir source.Path, saved *shardRecord) (calc.Finding, *shard, error) {
	opened, cause := s.openShard(dir, saved, in.expected != nil)
	if cause != nil {
		cause = in.explainAbsence(dir, cause)
		if source.IsTemporary(cause) {
			return calc.Finding{}, nil, cause
		}
		fault := s.Log.LeaveOut("this shard", cause)
		if fault == nil || opened == nil {
			return calc.Finding{Fault: fault}, nil, nil
		}
		served := opened.toModel()
		served.Fault = fault
		return calc.Finding{Shard: served, Fault: fault}, opened, nil
	}
	found := calc.Finding{Shard: opened.toModel()}
	if isForeign, cause := in.checkAgainstManifest(opened); cause != nil {
		found.Fault = s.Log.LeaveOut("this check", cause)
		if isForeign {
			found.Shard.Fault = found.Fault
		}
	}
	return found, opened, nil
}

var errOutdated = errors.New("its attributes are changing")

// openShard returns the shard at dir, or the reason why it cannot be served. For an
// incomplete shard whose calculations' names are known, it returns both.
func (s *store) openShard(dir source.Path, saved *shardRecord, likelyPacked bool) (*shard, error) {
	if archiveName.MatchString(dir.Base()) {
		return nil, errArchive(dir)
	}
	if saved != nil {
		isSaved := func(found source.Info) bool { return found.Inputs().Exact() == saved.version }
		if opened, err := s.newShard(dir, saved, isSaved); !errors.Is(err, errOutdated) {
			return opened, err
		}
	}
	fresh, read, err := s.readRecord(dir, likelyPacked)
	if err != nil {
		return nil, err
	}
	// Some filesystems change a file's inode number at any time, so the comparison is
	// looser here than for a saved record.
	return s.newShard(dir, fresh, func(found source.Info) bool { return read.Check(found.Version) == nil })
}

// newShard makes a shard from a record, if isSame confirms that the attributes are
// still the file that the record was made from. It stats that file after the
// markers, so that all of them come from one run of the writer.
func (s *store) newShard(dir source.Path, r *shardRecord, isSame func(attributes source.Info) bool) (*shard, error) {
	opened := &shard{shardRecord: *r, dir: dir, owner: cache.NewOwner()}
	markerErr := opened.setMarkers()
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
	opened.inputs = attributes.Inputs()
	switch complete := markerErr == nil && !opened.written.version.IsZero(); {
	case s.Partial && !complete: // use the attributes as the marker: a rerun replaces them too
		opened.written.file, opened.written.version, opened.writtenAs = dir.Join(metadataName), attributes.Version, opened.inputs
		opened.orbitals.file = source.Path{}
	case markerErr != nil:
		return opened, markerErr
	case !complete && r.layout.hasChecksums(): // pack renames a shard into place only when it is whole
		return opened, opened.lost(r.layout.last.name + "/" + metadataName)
	case !complete:
		return opened, fmt.Errorf("%s %w: its last array, %s, is not there. Let its writer or its copy finish, or give --partial if only some arrays were downloaded",
			dir, omission.ErrIncomplete, r.layout.last.name)
	}
	if s.Partial {
		if err := opened.findAbsent(); err != nil {
			return nil, err
		}
	}
	return opened, nil
}

func (s *shard) setMarkers() error {
	tasks := []func() error{func() error {
		written, err := s.written.set(s.dir.Join(s.layout.last.name).Join(metadataName))
		s.writtenAs = written.Inputs()
		return err
	}}
	if s.layout.hasOrbitals {
		tasks = append(tasks, func() error {
			_, err := s.orbitals.set(s.dir.Join(s.layout.spins[0].coefficients.array.name).Join(metadataName))
			return err
		})
	}
	return parallel.Do(tasks...)
}

// readRecord reads a shard's attributes, and verifies them if the shard is packed.
// With likelyPacked it reads the checksums in parallel, to save a round trip.
func (s *store) readRecord(dir source.Path, likelyPacked bool) (r *shardRecord, read source.Version, err error) {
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
	r = &shardRecord{name: dir.Base(), version: file.Inputs().Exact(), names: calc.NamesOf(attrs.CalcIDs)}
	r.layout, err = s.layouts.get(&attrs.schema)
	if err == nil && attrs.Count != len(attrs.CalcIDs) {
		err = fmt.Errorf("has n_calc %d but %d ids", attrs.Count, len(attrs.CalcIDs))
	}
	if err != nil {
		return nil, read, fmt.Errorf("%s: %w", dir.Join(metadataName), err)
	}
	if !r.layout.hasChecksums() {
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
