package hdf5

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/shardfs/shardfs/internal/base/array"
	"github.com/shardfs/shardfs/internal/base/cache"
	"github.com/shardfs/shardfs/internal/codec"
)

// A faultySource fails one read.
type faultySource struct {
	memory
	failAt int64 // counts from 1
	err    error
}

func (s *faultySource) ReadAt(dst []byte, off int64) (int, error) {
	if s.reads.Add(1) == s.failAt {
		return 0, s.err
	}
	return s.Reader.ReadAt(dst, off)
}

func (s *faultySource) failRead(k int64) {
	s.reads.Store(0)
	s.failAt = k
}

type operation func(root *Object) (any, error)

func at(path string, use operation) operation {
	return func(root *Object) (any, error) {
		o, err := root.Get(path)
		if err != nil {
			return nil, err
		}
		return use(o)
	}
}

func firstElements(o *Object) (any, error) {
	d, err := o.Dataset()
	if err != nil {
		return nil, err
	}
	a, err := d.Array()
	if err != nil {
		return nil, err
	}
	data := make([]byte, min(array.Count(a.Shape()), 8)*int64(a.DType().Size))
	return data, a.Read(data, 0)
}

func pathOfTarget(root *Object) (any, error) {
	target, err := root.Attribute("target")
	if err != nil {
		return nil, err
	}
	paths, err := root.Paths()
	if err != nil {
		return nil, err
	}
	return paths.Of(target.(Reference))
}

func TestAFailedReadIsReportedAndForgotten(t *testing.T) {
	names := func(o *Object) (any, error) { return o.Names() }
	attributes := func(o *Object) (any, error) {
		all, err := o.Attributes()
		return len(all), err
	}
	structure := []operation{
		attributes, pathOfTarget, at("many", names), at("many", attributes), at("a/soft", firstElements),
		at("many", func(o *Object) (any, error) { return o.Attribute("n11") }),
	}
	layouts := []operation{
		at("compact", firstElements), at("fixed", firstElements), at("growing", firstElements),
		at("growing_twice", firstElements), at("paged", firstElements), at("thick", firstElements),
	}
	for name, operations := range map[string][]operation{
		"structure_earliest.h5": structure, "structure_latest.h5": structure,
		"layouts_earliest.h5": layouts, "layouts_latest.h5": layouts,
		"types_latest.h5":    {at("text", firstElements), at("committed", firstElements)},
		"filters_latest.h5":  {at("checksum_first", firstElements)},
		"quirks_earliest.h5": {at("same_fill", firstElements), at("same_fill", attributes)},
	} {
		t.Run(name, func(t *testing.T) {
			for _, run := range operations {
				failEachRead(t, sample(t, name), run)
			}
		})
	}
}

func failEachRead(t *testing.T, data []byte, run operation) {
	// This errno matches errors.ErrUnsupported, as a feature that we lack does.
	source := &faultySource{memory: memory{Reader: bytes.NewReader(data)}, err: syscall.EOPNOTSUPP}
	noCache := cache.New(0) // so that each structure takes a read
	want := must(run(must(Open(source, noCache))))
	// The long runs of reads are loops over a group's members, so thin them out.
	for k, reads := int64(0), source.reads.Load(); k < reads; k += 1 + k*k/1000 {
		source.failRead(k + 1)
		var got any
		root, err := Open(source, noCache)
		if err == nil {
			got, err = run(root)
		}
		if source.reads.Load() <= k { // parallel reads of one page were merged
			continue
		}
		if !errors.Is(err, source.err) || isUnsupported(err) || errors.Is(err, ErrNotFound) {
			t.Fatalf("when read %d fails, the result is %v and the error %v", k+1, got, err)
		}
		if root == nil {
			continue
		}
		source.failRead(0)
		if got, err := run(root); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("after read %d failed, the result is %v and the error %v; want %v", k+1, got, err, want)
		}
	}
}

func TestAnEarlyEndOfFileIsNotTheEndOfAnArray(t *testing.T) {
	for file, path := range map[string]string{"types_latest.h5": "le_i2", "layouts_latest.h5": "thick"} {
		source := &faultySource{memory: memory{Reader: bytes.NewReader(sample(t, file))}, err: io.EOF}
		a := must(must(Open(source, sharedCache)).NumbersAt(path, 2))
		source.failRead(1)
		if err := a.Read(make([]byte, 8), 0); errors.Is(err, io.EOF) || !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%s gives %v", path, err)
		}
	}
}

func TestADamagedAttributeIsNotTakenForAnAbsentOne(t *testing.T) {
	data := sample(t, "structure_earliest.h5")
	const prefixSize = 8
	data[bytes.Index(data, []byte("largest\x00"))-prefixSize] = 0 // its version
	if value, err := must(get(data, "")).Attribute("largest"); err == nil {
		t.Errorf("got %v and no error", value)
	}
}

func TestAReferenceIntoADamagedGroupIsAnError(t *testing.T) {
	data := sample(t, "structure_latest.h5")
	root := must(get(data, ""))
	inner, elsewhere := must(root.Get("a/b")).Reference(), must(root.Get("many")).Reference()
	data[must(root.Get("a")).Reference()] ^= 0xff
	paths := must(must(get(data, "")).Paths())
	if path, err := paths.Of(inner); err == nil {
		t.Errorf("an object in the damaged group is at %q", path)
	}
	for reference, want := range map[Reference]string{elsewhere: "/many", root.Reference(): "/", 0: ""} {
		if path, err := paths.Of(reference); err != nil || path != want {
			t.Errorf("got %q and %v, want %q", path, err, want)
		}
	}
}

func TestAFilterThatPanicsLeavesNoBufferPinned(t *testing.T) {
	c := cache.New(0)
	f := must(Open(&memory{Reader: bytes.NewReader(sample(t, "filters_latest.h5"))}, c)).file
	var copies codec.Func = func(dst, src []byte) (int, error) { return copy(dst, src), nil }
	for broken := range 3 {
		filters := []filter{{undo: copies}, {undo: copies}, {undo: copies}}
		filters[broken].undo = func(_, _ []byte) (int, error) { panic("a bug") }
		func() {
			defer func() {
				if recover() == nil {
					t.Error("the filter was not called")
				}
			}()
			_ = f.decode(make([]byte, 100), storedChunk{size: 100}, filters)
		}()
		if used := c.Stats().Used; used != 0 {
			t.Fatalf("after filter %d panicked, %d bytes are still in use", broken, used)
		}
	}
}

func TestAListedGroupIsNotReadAgainForEachMember(t *testing.T) {
	source := &memory{Reader: bytes.NewReader(sample(t, "structure_latest.h5"))}
	group := must(must(Open(source, cache.New(0))).Get("many"))
	names := must(group.Names())
	source.reads.Store(0)
	must(group.Get(names[100]))
	if reads := source.reads.Load(); reads > 2 {
		t.Errorf("opening a member took %d reads, where its header takes 2", reads)
	}
}

func TestRefusesFilesWhoseContentIsElsewhere(t *testing.T) {
	for name, want := range map[string]string{"cache_image.h5": "cache image", "family0.h5": "several files", "split-m.h5": "several files"} {
		if _, err := get(sample(t, "refused/"+name), ""); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", name, err)
		}
	}
}

func TestSmallFilesWithLargeClaims(t *testing.T) {
	data := sample(t, "refused/claims.h5")
	for _, path := range []string{"many_chunks", "too_many_strings"} {
		if _, err := arrayAt(data, path); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "over the limit") {
			t.Errorf("%s gives %v", path, err)
		}
	}
	d := must(must(get(data, "many_strings")).Dataset())
	if _, err := d.Strings(); err == nil || !strings.Contains(err.Error(), "must all be in memory") {
		t.Errorf("loading 2²⁷ strings gives %v", err)
	}
	visits := 0
	if err := d.eachText(0, 1<<20, func(string, int) { visits++ }); err != nil || visits > 100 {
		t.Errorf("unwritten strings took %d visits; error %v", visits, err)
	}
}
