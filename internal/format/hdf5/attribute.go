package hdf5

import (
	"slices"
	"strings"
)

// An Attribute is a named value on an object.
type Attribute struct {
	Name string
	// Value is nil if the attribute is empty, or else a bool, an int64, a
	// uint64, a float64, a string, a [Reference], a []Attribute for a compound,
	// or a []any for an array or for the two parts of a complex number. A string
	// need not be UTF-8.
	Value any
	// Err is set instead of Value if the attribute's type or size is unsupported.
	Err error
}

// Attributes returns the attributes of o, sorted by name. It fails if one of
// them is damaged or cannot be read.
func (o *Object) Attributes() ([]Attribute, error) {
	attributes, err := o.attributes(func(string) bool { return true })
	slices.SortStableFunc(attributes, func(a, b Attribute) int { return strings.Compare(a.Name, b.Name) })
	return attributes, err
}

// Attribute returns the value of one attribute, or nil if there is none.
func (o *Object) Attribute(name string) (any, error) {
	attributes, err := o.attributes(func(found string) bool { return found == name })
	if len(attributes) == 0 {
		return nil, err
	}
	return attributes[0].Value, attributes[0].Err
}

// Pick returns the values of the named attributes, leaving out those that o lacks. An
// unsupported attribute has its error as its value.
func (o *Object) Pick(names ...string) (map[string]any, error) {
	values := make(map[string]any)
	if !o.HasAttributes {
		return values, nil
	}
	attributes, err := o.attributes(func(name string) bool { return slices.Contains(names, name) })
	for _, a := range attributes {
		values[a.Name] = a.Value
		if a.Err != nil {
			values[a.Name] = a.Err
		}
	}
	return values, err
}

// attributes decodes the attributes whose names are wanted.
func (o *Object) attributes(wanted func(name string) bool) ([]Attribute, error) {
	f := o.file
	h, err := f.readHeader(o.address)
	if err != nil {
		return nil, o.wrap(err)
	}
	messages, err := f.members(h, attributeMessage, attributeInfoMessage, everyMember)
	if err != nil {
		return nil, o.wrap(err)
	}
	var attributes []Attribute
	values := newValueDecoder(f)
	for _, m := range messages {
		c := f.open("attribute", m)
		stored := parseAttribute(c)
		if c.err != nil { // its name is unknown, so it may be a wanted one
			return nil, o.wrap(c.err)
		}
		if !wanted(stored.name) {
			continue
		}
		a := Attribute{Name: stored.name}
		if a.Value, err = stored.decode(f, values); err != nil {
			a.Value, a.Err = nil, o.Errorf("attribute %q: %w", a.Name, err)
			if !isUnsupported(err) {
				return nil, a.Err
			}
		}
		attributes = append(attributes, a)
	}
	return attributes, nil
}

// A storedAttribute is the parts of an attribute message.
type storedAttribute struct {
	name                string
	datatype, dataspace message
	data                []byte
}

func parseAttribute(c *cursor) storedAttribute {
	const sharedType, sharedSpace = 1 << 0, 1 << 1
	version, flags := c.version(1, 3), c.byte()
	nameSize, typeSize, spaceSize, align := c.uint16(), c.uint16(), c.uint16(), 1
	switch version {
	case 1:
		flags, align = 0, 8
	case 3:
		c.skip(1) // the name's character set
	}
	return storedAttribute{
		name:      string(untilNull(c.bytes(roundUp(nameSize, align)))),
		datatype:  message{kind: datatypeMessage, shared: flags&sharedType != 0, data: c.bytes(roundUp(typeSize, align))},
		dataspace: message{kind: dataspaceMessage, shared: flags&sharedSpace != 0, data: c.bytes(roundUp(spaceSize, align))},
		data:      c.bytes(c.left()),
	}
}

func (a storedAttribute) decode(f *file, values *valueDecoder) (any, error) {
	c := f.open("datatype", a.datatype)
	t := parseDatatype(c, 0)
	if c.err != nil {
		return nil, c.err
	}
	c = f.open("dataspace", a.dataspace)
	space := parseDataspace(c, t.size)
	if c.err != nil || space.null {
		return nil, c.err
	}
	c = f.cursor("value", a.data)
	data := c.bytes(int(space.size(t)))
	if c.err != nil {
		return nil, c.err
	}
	return values.array(t, space.shape, data)
}
