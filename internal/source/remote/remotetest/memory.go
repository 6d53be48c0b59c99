package remotetest

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

var (
	offline   sync.Map // has each *testing.T that runs under [OnFakeClock]
	listeners sync.Map // an address to its *pipeListener
	lastPort  atomic.Int32
)

// OnFakeClock runs a test on the clock of [synctest], where timeouts pass at once and
// never by chance. A socket would stop that clock, so the test's servers are in memory,
// and only [Dialer] reaches them.
func OnFakeClock(t *testing.T, test func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		offline.Store(t, true)
		test(t)
	})
}

// Dialer returns the function that connects to a test's in-memory servers, or nil if the
// test uses real sockets.
func Dialer(t testing.TB) func(ctx context.Context, network, address string) (net.Conn, error) {
	if _, ok := offline.Load(t); !ok {
		return nil
	}
	return func(_ context.Context, _, address string) (net.Conn, error) {
		found, ok := listeners.Load(address)
		if !ok {
			return nil, fmt.Errorf("no server of the test is at %s", address)
		}
		client, server := net.Pipe()
		select {
		case found.(*pipeListener).conns <- server:
			return client, nil
		case <-found.(*pipeListener).closed:
			return nil, net.ErrClosed
		}
	}
}

type pipeListener struct {
	address net.Addr
	conns   chan net.Conn
	closed  chan struct{}
}

func listenInMemory() net.Listener {
	l := &pipeListener{&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(lastPort.Add(1))}, make(chan net.Conn), make(chan struct{})}
	listeners.Store(l.address.String(), l)
	return l
}

func (l *pipeListener) Addr() net.Addr { return l.address }

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	if _, wasOpen := listeners.LoadAndDelete(l.address.String()); wasOpen {
		close(l.closed)
	}
	return nil
}
