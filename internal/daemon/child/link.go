package child

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A Link is one end of a socket between two processes. When one of them ends,
// even by SIGKILL, the other sees the link close.
type Link struct{ *os.File }

// NewLinks returns both ends of a new socket.
func NewLinks() (ours, theirs Link, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return Link{}, Link{}, os.NewSyscallError("socketpair", err)
	}
	return LinkOf(fds[0]), LinkOf(fds[1]), nil
}

// LinkOf takes over a connected Unix socket.
func LinkOf(fd int) Link { return Link{os.NewFile(uintptr(fd), "link")} }

// Inherit takes over the link that the parent has passed, and sets close-on-exec so that
// this process's children do not inherit it.
func Inherit(fd int) Link {
	unix.CloseOnExec(fd)
	return LinkOf(fd)
}

// Send passes one byte, and reports false if the other end is gone.
func (l Link) Send(message byte) bool {
	_, err := l.Write([]byte{message})
	return err == nil
}

// Receive waits for one byte, and reports false if the other end is gone.
func (l Link) Receive() (message byte, ok bool) {
	var buf [1]byte
	n, _ := l.Read(buf[:])
	return buf[0], n == 1
}

// GiveFD sends a descriptor to the other end, and closes it in this process. If
// a copy of a FUSE descriptor stayed open here, the kernel would not notice the
// death of its server, and readers would hang.
func (l Link) GiveFD(fd int) error { return errors.Join(l.SendFD(fd), unix.Close(fd)) }

// SendFD sends a copy of a descriptor to the other end.
func (l Link) SendFD(fd int) error {
	return os.NewSyscallError("sendmsg", unix.Sendmsg(int(l.Fd()), []byte{0}, unix.UnixRights(fd), nil, unix.MSG_NOSIGNAL))
}

// ReceiveFD waits for the descriptor that the other end passes.
func (l Link) ReceiveFD() (int, error) {
	rights := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(int(l.Fd()), make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return 0, os.NewSyscallError("recvmsg", err)
	}
	if messages, err := unix.ParseSocketControlMessage(rights[:n]); err == nil && len(messages) == 1 {
		if fds, err := unix.ParseUnixRights(&messages[0]); err == nil && len(fds) == 1 {
			return fds[0], nil
		}
	}
	return 0, errors.New("no descriptor was passed on")
}
