package zip

import "archive/zip"

// Forget implements [source.Forgetter], and passes the range on to the zip file. For a
// compressed entry it forgets everything, since each part depends on all before it.
func (o object) Forget(offset, length int64) {
	if o.method != zip.Store {
		offset, length = 0, o.packedSize
		o.forgetInflated()
	}
	o.forgetPacked(offset, length)
}

func (o object) forgetPacked(offset, length int64) {
	o.archive.file.Forget(o.header+offset, length+int64(headerSize+len(o.name)+usualExtras))
}

// forgetInflated drops the inflated pages of a large entry from a server, unless they
// have passed the CRC.
func (o object) forgetInflated() {
	if o.large == nil || !o.archive.cache.Work.IsRemote() {
		return
	}
	o.large.mu.Lock()
	defer o.large.mu.Unlock()
	if !o.large.sum.isComplete() {
		o.startOver()
	}
}
