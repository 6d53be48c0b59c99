package arrays

import (
	"slices"
	"time"

	"github.com/shardfs/shardfs/internal/base/filename"
	"github.com/shardfs/shardfs/internal/base/parallel"
	"github.com/shardfs/shardfs/internal/source"
)

// maxKept is how many members of a group keep their metadata in memory. The others
// are read again when they are used.
const maxKept = 4096

// A listing is the members of a group, as they were when it was entered.
type listing struct {
	hierarchy
	lineage []group // its ancestors, and last the group itself
	decoder *decoder
	members []member // decoded forms come last
}

// A member is a name in a group, or the decoded form of one.
type member struct {
	link
	isForm bool
	state  state
	// node is nil for members beyond maxKept. version and time then serve to check
	// that a member is unchanged when it is read again.
	node    node
	version source.Digest
	time    time.Time
}

// A state is what a member has turned out to be, and so which entries it has.
type state uint8

const (
	absent     state = iota // it holds no data, or is left out
	unanswered              // the storage failed, so its type is unknown
	unreadable              // see [damaged]
	subgroup
	bareArray
	arrayWithAttributes
)

func stateOf(n node) state {
	switch n.(type) {
	case nil:
		return absent
	case damaged:
		return unreadable
	case group:
		return subgroup
	}
	if n.hasAttributes() {
		return arrayWithAttributes
	}
	return bareArray
}

// allSuffixes are the suffixes of a group, of an array and of an array's attributes.
var allSuffixes = []string{"", arraySuffix, attributesSuffix}

// suffixes lists, by state, the suffixes of a member's entries in the tree.
var suffixes = [...][]string{
	unanswered: allSuffixes, unreadable: {arraySuffix}, subgroup: {""}, bareArray: {arraySuffix}, arrayWithAttributes: allSuffixes[1:],
}

// note records the result of reading the member. A temporary error makes it
// unanswered, and any other is returned.
func (m *member) note(n node, err error, keep bool) error {
	if source.IsTemporary(err) {
		m.state = unanswered
		return nil
	}
	if n != nil && err == nil {
		inputs := n.inputs()
		m.state, m.version, m.time = stateOf(n), inputs.Exact(), inputs.SourceTime()
	}
	if keep && err == nil {
		m.node = n
	}
	return err
}

// list reads the members of the last group in lineage.
func (h hierarchy) list(lineage []group) (*listing, error) {
	parent := lineage[len(lineage)-1]
	links, err := parent.links()
	if err != nil {
		return nil, err
	}
	l := &listing{hierarchy: h, lineage: lineage, decoder: newDecoder(parent), members: make([]member, len(links))}
	forms := make([]*member, len(links))
	err = parallel.For(len(links), parallel.IO, func(i int) error {
		m := &l.members[i]
		m.link = links[i]
		n, failure := h.loadMember(lineage, m.link)
		if err := m.note(n, failure, i < maxKept); err != nil || h.forms == noForms {
			return err
		}
		if failure == nil {
			n, failure = h.formOf(l.decoder, m.name, n)
		}
		if n == nil && failure == nil {
			return nil
		}
		forms[i] = &member{link: m.link, isForm: true}
		return forms[i].note(n, failure, i < maxKept)
	})
	for _, form := range forms {
		if form != nil {
			l.members = append(l.members, *form)
		}
	}
	return l, err
}

// label returns the name of a member before it is made a file name.
func (m *member) label() string {
	if m.isForm {
		return m.name + decodedSuffix
	}
	return m.name
}

// fileNames returns the name of each member in the tree, without its suffixes. Where
// names would clash, the later member gets a "~".
func (l *listing) fileNames() []string {
	parent := l.lineage[len(l.lineage)-1]
	names, taken := make([]string, len(l.members)), map[string]bool{groupAttributes: parent.hasAttributes()}
	for i := range l.members {
		own, suffixes := filename.Of(l.members[i].label()), suffixes[l.members[i].state]
		names[i] = filename.Free(own, func(name string) bool {
			return slices.ContainsFunc(suffixes, func(suffix string) bool { return taken[name+suffix] })
		})
		if names[i] != own {
			l.Warn("renamed, since its name is taken", "group", parent.origin(), "name", names[i]+suffixes[0])
		}
		for _, suffix := range suffixes {
			taken[names[i]+suffix] = true
		}
	}
	return names
}

// load returns the node of a member, or nil if it has none.
func (l *listing) load(m *member) (node, error) {
	if m.node != nil || m.state == absent {
		return m.node, nil
	}
	n, err := l.read(m)
	switch now := stateOf(n); {
	case err != nil, m.state == unanswered, now == unreadable:
		return n, err
	case now != m.state || n.inputs().Exact() != m.version:
		return nil, l.stale(m)
	}
	return n, nil
}

// read reads a member from the source again.
func (l *listing) read(m *member) (node, error) {
	n, err := l.loadMember(l.lineage, m.link)
	if _, isDamaged := n.(damaged); err != nil || !m.isForm || isDamaged && m.state != unanswered {
		return n, err
	}
	return l.formOf(l.decoder, m.name, n)
}

// retry reads an unreadable member again, and returns its array if that now works.
// The listing has only a .npy file for it, so if it needs any other entry, the error
// asks for a refresh.
func (l *listing) retry(m *member) (dataset, error) {
	n, err := l.read(m)
	if d, isDamaged := n.(damaged); isDamaged {
		return nil, d.cause
	}
	var form node
	if err == nil && l.forms == servedForms && !m.isForm {
		form, err = l.formOf(l.decoder, m.name, n)
	}
	if err != nil {
		return nil, err
	}
	if d, isArray := n.(dataset); isArray && !d.hasAttributes() && form == nil {
		return d, nil
	}
	return nil, l.stale(m)
}

func (l *listing) stale(m *member) error {
	return source.Stale(l.lineage[len(l.lineage)-1].origin() + ": its member " + m.name)
}
