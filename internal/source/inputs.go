package source

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
)

// Inputs say what a node of the tree is made from: the versions of its source files, and
// the options that shape it. File times, exports, packs and the saved index all use them
// to decide whether a copy is up to date.
//
// Inputs is a small value that is cheap to combine. The zero value has no inputs. Users'
// copies depend on the digests. If the way of computing them changes, rsync sends every
// file that an option shapes again, and the parts of an export that two releases wrote
// no longer agree.
type Inputs struct {
	newest          time.Time
	exact, portable Digest
	shaped          bool // ModTime is shifted by the portable digest
	// separate is the portable digest of the last input that was marked with
	// [Inputs.Separate], or 0.
	separate Digest
}

// A Digest is a hash of [Inputs]. It guards against accidents, not forgery.
type Digest uint64

// mix hashes next into d, with the finalizer of SplitMix64. The order of calls matters.
func (d Digest) mix(next uint64) Digest {
	x := uint64(d)*0x9e3779b97f4a7c15 + next + 1
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return Digest(x ^ x>>31)
}

// Inputs returns the inputs of something that is made from this file alone. For a folder
// only the time counts, which changes when an entry is added or removed.
func (i Info) Inputs() Inputs {
	in := Inputs{newest: i.ModTime}
	if i.IsDir {
		return in
	}
	in.portable = in.portable.mix(uint64(i.Size)).mix(uint64(i.ModTime.Unix()))
	v := i.Version
	in.exact = in.portable.mix(uint64(v.content[0])).mix(uint64(v.content[1])).mix(uint64(v.inode)).mix(uint64(v.changed))
	return in
}

// TimeOnly returns the inputs of something that has a time but no source file.
func TimeOnly(t time.Time) Inputs { return Inputs{newest: t} }

// And returns the inputs of something that is made from all of these.
func (in Inputs) And(others ...Inputs) Inputs {
	for _, other := range others {
		if other == (Inputs{}) {
			continue
		}
		in.newest, in.shaped = Newest(in.newest, other.newest), in.shaped || other.shaped
		if other.separate != 0 {
			in.shaped = in.shaped || in.separate != 0 && in.separate != other.separate
			in.separate = other.separate
		}
		in.exact, in.portable = in.exact.mix(uint64(other.exact)), in.portable.mix(uint64(other.portable))
	}
	return in
}

// Separate marks the inputs of a file that users may replace on its own, perhaps with
// one that is older than its neighbours. The newest time among several such files would
// not show the replacement. So when [Inputs.And] combines different separate files,
// [Inputs.ModTime] of the result depends on the digest of all of them.
func (in Inputs) Separate() Inputs {
	in.separate = in.portable
	return in
}

// Shape returns the inputs for values other than source files, such as options or the
// rows that a selection has chosen. A value may be a bool, a number or a string, or be
// made of those with structs, slices and pointers.
//
// Every field of a struct counts unless it has the tag `shapes:"no"`, so a new option
// cannot be forgotten. Zero values are ignored, so a new option changes no file's time
// until it is used.
func Shape(values ...any) Inputs {
	var in Inputs
	for i, value := range values {
		if v := reflect.ValueOf(value); v.IsValid() {
			in = in.And(shapeOf(strconv.Itoa(i), v))
		}
	}
	return in
}

func shapeOf(name string, v reflect.Value) (in Inputs) {
	if v.IsZero() {
		return in
	}
	var digest uint64
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return shapeOf(name, v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Tag.Get("shapes") != "no" {
				in = in.And(shapeOf(name+"."+field.Name, value))
			}
		}
		return in
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			digest = xxhash.Sum64(v.Bytes())
			break
		}
		for i := range v.Len() {
			digest = uint64(Digest(digest).mix(uint64(shapeOf("", v.Index(i)).portable)))
		}
	case reflect.String:
		digest = xxhash.Sum64String(v.String())
	case reflect.Map, reflect.Func, reflect.Chan:
		panic("source: " + name + " cannot be digested")
	default:
		digest = xxhash.Sum64String(fmt.Sprint(v))
	}
	in.portable = Digest(xxhash.Sum64String(name)).mix(digest)
	in.exact, in.shaped = in.portable, true
	return in
}

// Unsure marks inputs as incomplete, because not all source files were examined. It
// makes the exact digest random, so that no copy is taken to be up to date.
func (in Inputs) Unsure() Inputs {
	in.exact = Digest(rand.Uint64())
	return in
}

// Exact returns a digest that changes with every write to a source file, even one
// whose time was set back. It also changes when the file is merely copied.
func (in Inputs) Exact() Digest { return in.exact }

// Portable returns a digest of the options, and of the files' sizes and times in whole
// seconds. It is the same for a copy of the sources that has kept their times.
func (in Inputs) Portable() Digest { return in.portable }

// SourceTime returns the time of the newest source file.
func (in Inputs) SourceTime() time.Time { return in.newest }

// maxShift is the most seconds by which a digest moves a time: 194 days. The chance that
// two digests give the same shift is one in 17 million.
const maxShift = 1 << 24

// ModTime returns the time of the node. Normally that is the time of the newest source
// file. If an option shapes the node, the time is moved back by a number of seconds that
// depends on the digest. Then rsync, which compares only sizes and times in whole
// seconds, notices a change of options.
func (in Inputs) ModTime() time.Time {
	if !in.shaped {
		return in.newest
	}
	return in.portable.Shift(in.newest)
}

// Shift moves a time back by a number of seconds that depends on the digest.
func (d Digest) Shift(t time.Time) time.Time {
	shift := time.Duration(1+d%maxShift) * time.Second
	if t.Unix() <= maxShift { // many tools cannot store a time before 1970
		return t.Add(shift)
	}
	return t.Add(-shift)
}
