// Package fs serves a [views.Dir] over FUSE, read-only.
//
// FUSE lets a process, the server, answer the kernel's requests for a mounted
// filesystem. Mounting and unmounting are left to the caller, who hands [New] a
// descriptor of /dev/fuse that is mounted already. [Server.Swap] replaces the tree
// under running programs: open files keep their bytes, and directories carry on by name.
//
// # Node ids
//
// The kernel looks up each name before it uses it. The reply gives the name a node
// id, which later requests carry, until the kernel tells the server to forget it.
//
// The server keeps a small slot for each directory that the kernel knows, and a few
// bits for each file, so the size of the tree does not matter. A file's id is made of
// its position and a number that stands for its directory in one tree. The file is
// built again from those when it is needed. After a swap, an old id gets ESTALE, and
// the kernel then looks the path up again.
//
// # Caching
//
// A tree never changes, so the kernel may keep names, attributes, listings and pages
// until the next swap. The swap tells it to drop the first three. Pages need no
// dropping, because the files of the new tree have new ids. Only the absence of a name
// expires by itself, after a second. If a read fails, the file's next open drops its pages.
//
// A small file is read through the kernel's page cache. From Linux 6.12 on, its first
// open also sends its bytes, which saves a request. A large file is read with direct
// I/O, which passes each read to the server and saves a copy. Before Linux 6.6 such a
// file could not be mapped into memory, so there it takes the page cache too, unless
// [Options.DirectIO] is set.
//
// # Locking
//
// A worker goroutine reads a request, answers it, and reads the next. Any call into the
// tree may wait forever for a source that hangs. Two rules keep that from holding up
// other readers. First, the tables of slots, handles and requests are never locked
// during such a call. Second, another worker takes over the listening, either at once
// or, if one thread has been the only caller, within a few milliseconds.
//
// The one lock that is held across a call into the tree belongs to an open file. Each
// read holds it shared, so that the file is not closed under a read that its caller has
// given up.
//
// The kernel has locks too, and a thread that waits for one of those cannot be killed.
// It holds a directory's lock during a lookup or a listing, and a page's lock during a
// read. A notice from the server may need the same lock. If the server were killed
// while it waited, the request that holds the lock would never be answered, and neither
// process could end. So the server drops no name while a request in that directory is
// slow, and sends a file's bytes only before anyone can be reading them.
//
// # Interrupts
//
// Once the server has read a request, the kernel waits for the reply even if the caller
// is killed. It only sends an interrupt, and it does so for any signal, even for Ctrl-Z
// or a timer. Many programs take EINTR from a file for a failure, so the server cannot
// honour every interrupt. It answers with EINTR only when the request has waited for a
// second, and /proc shows that the caller has a signal that is meant to end it.
//
// The call into the tree is left to finish, since other readers may be waiting for the
// same data. The kernel refuses its late reply, and the server then takes back any node
// ids and handles that the reply would have given out.
package fs
