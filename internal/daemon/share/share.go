// Package share lets the ranks of a job that run on one node use one server.
//
// They meet at an abstract Unix socket that is named after the mountpoint. The
// first rank to listen there starts the server and hands it the socket. The
// other ranks connect to the socket, and the first keeps the link that it has to
// its child. A rank counts as a user for as long as its connection is open, and
// the kernel closes that if the rank is killed.
//
// A connection carries these steps:
//
//  1. The rank sends its stderr, for the server's warnings. The first rank
//     skips this, since the server has inherited its stderr.
//  2. Once the mount is ready, the server sends its [Settings]. A rank that has
//     other settings leaves at once.
//  3. To leave, the rank closes its half of the connection.
//  4. The server confirms with one byte, and closes its half. For the last rank
//     it first unmounts, because a scheduler kills whatever is left of a job as
//     soon as the last rank has ended.
//
// A server that is ending keeps the socket until it has unmounted, but takes no
// more users. A rank that comes then finds its connection closed, and starts over.
package share

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/shardfs/shardfs/internal/daemon/child"
)

// socketPurpose includes the version of the protocol above, so that releases with
// different protocols never connect to each other.
const socketPurpose = "share-1"

// Settings are the options that must be equal for two ranks to share a server. Keys and
// values are readable text, because an error shows the user those that differ.
type Settings map[string]string

// differences returns a line for each setting that differs between the rank and the
// server.
func differences(rank, server Settings) (lines []string) {
	all := maps.Clone(rank)
	maps.Copy(all, server)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if rank[name] != server[name] {
			lines = append(lines, fmt.Sprintf("  %s: %s here, but %s there", name, rank[name], server[name]))
		}
	}
	return lines
}

var errOtherUser = errors.New("another user's process holds its socket")

// checkPeer makes sure that the other end of conn is this user's. An abstract
// socket has no permissions that would keep others out.
func checkPeer(conn child.Link) error {
	peer, err := unix.GetsockoptUcred(int(conn.Fd()), unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return os.NewSyscallError("getsockopt", err)
	}
	if int(peer.Uid) != os.Geteuid() {
		return errOtherUser
	}
	return nil
}
