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
	// or a []any for an array or for the two parts of a complex number.
	Value any
	// Err is set instead of Value if this attribute alone cannot be read.
	Err error
}

// Attributes returns the attributes of o, sorted by name.
func (o *Object) Attributes() ([]Attribute, error) {
	f := o.file
	h, err := f.readHeader(o.address)
	if err != nil {
		return nil, o.wrap(err)
	}
	messages, err := f.members(h, attributeMessage, attributeInfoMessage)
	if err != nil {
		return nil, o.wrap(err)
	}
	attributes, values := make([]Attribute, len(messages)), newValueDecoder(f)
	for i, m := range messages {
		c := f.open("attribute", m)
		if attributes[i] = parseAttribute(c, values); c.err != nil {
			attributes[i].Value, attributes[i].Err = nil, o.Errorf("attribute %q: %w", attributes[i].Name, c.err)
		}
	}
	slices.SortStableFunc(attributes, func(a, b Attribute) int { return strings.Compare(a.Name, b.Name) })
	return attributes, nil
}

// Attribute returns the value of one attribute, or nil if there is none.
func (o *Object) Attribute(name string) (any, error) {
	attributes, err := o.Attributes()
	for _, a := range attributes {
		if a.Name == name {
			return a.Value, a.Err
		}
	}
	return nil, err
}

func parseAttribute(c *cursor, values *valueDecoder) Attribute {
	const sharedType, sharedSpace = 1 << 0, 1 << 1
	version, flags := c.version(1, 3), c.byte()
	nameSize, typeSize, spaceSize, align := c.uint16(), c.uint16(), c.uint16(), 1
	switch version {
	case 1:
		flags, align = 0, 8
	case 3:
		c.skip(1) // the name's character set
	}
	a := Attribute{Name: string(untilNull(c.bytes(roundUp(nameSize, align))))}
	typePart := c.file.open("datatype", message{kind: datatypeMessage, shared: flags&sharedType != 0, data: c.bytes(roundUp(typeSize, align))})
	spacePart := c.file.open("dataspace", message{kind: dataspaceMessage, shared: flags&sharedSpace != 0, data: c.bytes(roundUp(spaceSize, align))})
	t := parseDatatype(typePart, 0)
	space := parseDataspace(spacePart, t.size)
	c.fail(typePart.err)
	if c.fail(spacePart.err); space.null {
		return a
	}
	if data := c.bytes(int(space.size(t))); c.err == nil {
		a.Value, c.err = values.array(t, space.shape, data)
	}
	return a
}
