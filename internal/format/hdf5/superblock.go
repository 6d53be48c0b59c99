package hdf5

import (
	"errors"
	"fmt"
	"slices"
)

// A superblock is the start of a file's metadata.
type superblock struct {
	root        int64
	extension   int64 // an object header with settings of the whole file
	driverBlock int64 // where the old superblocks say how the file was written
	size        int64 // the size of the file when it was closed, without the user block
}

// parseSuperblock also sets the widths of the file's addresses and lengths.
func (f *file) parseSuperblock(data []byte) (superblock, error) {
	const openForWriting = 1<<0 | 1<<2 // in the plain mode, or in single-writer/multiple-reader mode
	s := superblock{extension: undefined, driverBlock: undefined}
	c := f.cursor("superblock", data)
	c.skip(len(signature))
	version := c.byte()
	if version > 3 {
		return s, unsupportedf("superblock version %d", version)
	}
	if version < 2 {
		c.skip(4) // versions of other structures
	}
	f.addressSize, f.lengthSize = c.byte(), c.byte()
	if known := []int{2, 4, 8}; c.err == nil && (!slices.Contains(known, f.addressSize) || !slices.Contains(known, f.lengthSize)) {
		return s, unsupportedf("addresses of %d bytes with lengths of %d", f.addressSize, f.lengthSize)
	}
	flags := c.byte()
	if version < 2 {
		c.skip(8 + 4*version) // widths of B-trees, and unused flags
	}
	base, extension, end := c.address(), c.address(), c.address()
	s.size = end - base
	if version < 2 {
		s.driverBlock = c.address()
		c.skip(f.lengthSize) // the root's name
		s.root = c.address()
	} else {
		s.extension, s.root = extension, c.address()
		c.checksum()
	}
	if c.err == nil && version == 3 && flags&openForWriting != 0 {
		return s, errors.New("is open for writing, or its writer died (`h5clear -s` clears the mark)")
	}
	return s, c.err
}

// The names under which libhdf5 records the drivers that write several files.
const (
	familyDriver = "NCSAfami"
	multiDriver  = "NCSAmult"
)

// checkWhole refuses a file whose content is not all at the addresses that its
// metadata gives.
func (f *file) checkWhole() error {
	var (
		extension header
		driver    string
		err       error
	)
	if f.superblock.extension != undefined {
		extension, err = f.readHeader(f.superblock.extension)
	}
	if err == nil {
		driver, err = f.driver(extension)
	}
	switch short := f.superblock.size > f.size(); {
	case driver == multiDriver, driver == familyDriver && short:
		return unsupportedf("content that the family, split or multi driver spread over several files (`h5repack` joins them)")
	case short && !isReadError(err):
		return fmt.Errorf("is truncated: has %d bytes of %d", f.source.Size(), f.base+f.superblock.size)
	case extension.has(cacheImageMessage):
		// The newest metadata is only in the image. The older copies at the
		// usual addresses still pass their checksums.
		return unsupportedf("a metadata cache image (`h5clear --image` removes it)")
	}
	return err
}

// driver returns the name of the driver that wrote the file, or "" if the file
// needs no particular one.
func (f *file) driver(extension header) (string, error) {
	const nameSize = len(familyDriver)
	var c *cursor
	if m, ok := extension.find(driverMessage); ok {
		c = f.cursor("driver information", m.data)
		c.skip(1) // the version
	} else if f.superblock.driverBlock != undefined {
		c = f.at("driver information", f.superblock.driverBlock, int64(8+nameSize))
		c.skip(8) // the version and a size
	} else {
		return "", nil
	}
	name := string(c.bytes(nameSize))
	return name, c.err
}
