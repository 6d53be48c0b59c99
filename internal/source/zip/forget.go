package zip

import "archive/zip"

// Forget implements [source.Forgetter], for the bytes of the zip file. Any part of
// a compressed entry depends on all that comes before it.
func (o object) Forget(offset, length int64) {
	if o.method != zip.Store {
		offset, length = 0, o.packedSize
	}
	o.archive.file.Forget(o.header+offset, length+int64(headerSize+len(o.name)+usualExtras))
}
