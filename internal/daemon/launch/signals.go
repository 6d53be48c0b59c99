package launch

import (
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/shardfs/shardfs/internal/daemon/child"
	"github.com/shardfs/shardfs/internal/daemon/mount"
)

// The command shares the launcher's process group, so the terminal and job
// control work as if it ran alone. A signal to the group (Ctrl-C) or to the
// whole job (Slurm) therefore reaches it directly, and only one sent to the
// launcher alone must be passed on. Nothing in a signal says which it was, but
// an idle process in the same group, the witness, gets only the first kind.

var relayed = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM}

// grace is how far apart the launcher and the witness may see one signal.
const grace = 100 * time.Millisecond

// Watch is the witness. It reports each signal, and returns only if the
// launcher is killed.
func Watch(launcher child.Link) error {
	signals := make(chan os.Signal, len(relayed))
	signal.Notify(signals, relayed...)
	launcher.Send(0)
	go func() {
		for sig := range signals {
			launcher.Send(byte(sig.(syscall.Signal)))
		}
	}()
	point, _ := io.ReadAll(launcher)
	if len(point) == 0 {
		return nil
	}
	return mount.ClearDead(string(point))
}

// supervise lets the starter become the command, and returns its exit status.
func supervise(command *child.Process, point string) (int, error) {
	// It has another name, so that `pkill shardfs` does not reach it.
	witness, err := child.Start(Witness, []string{"signal-witness", "run"}, nil)
	if err != nil {
		command.End()
		return 0, err
	}
	_, _ = witness.WriteString(point) // the job can do without a witness that has died
	witness.Receive()
	defer witness.Wait()
	defer witness.Signal(syscall.SIGKILL)

	received, witnessed := make(chan os.Signal, len(relayed)), make(chan os.Signal)
	signal.Notify(received, relayed...)
	go func() {
		for number, ok := witness.Receive(); ok; number, ok = witness.Receive() {
			if command.InOurGroup() { // timeout(1), for one, makes its own
				witnessed <- syscall.Signal(number)
			}
		}
	}()
	go relay(received, witnessed, command.Signal)
	command.Send(0)
	return command.Wait(), nil
}

// relay passes on each received signal that is not witnessed at about the same time.
func relay(received, witnessed <-chan os.Signal, pass func(os.Signal)) {
	type arrival struct {
		signal os.Signal
		time   time.Time
	}
	due, lastWitnessed := make(chan arrival), make(map[os.Signal]time.Time)
	for {
		select {
		case sig, ok := <-received:
			if !ok {
				return
			}
			a := arrival{sig, time.Now()}
			time.AfterFunc(grace, func() { due <- a })
		case sig := <-witnessed:
			lastWitnessed[sig] = time.Now()
		case a := <-due:
			if lastWitnessed[a.signal].Before(a.time.Add(-grace)) {
				pass(a.signal)
			}
		}
	}
}
