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
// launcher alone must be passed on. A signal does not say to whom it was sent,
// so the launcher keeps an idle process in the same group, the monitor. If the
// monitor gets the signal too, then so did the command.

var relayed = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM}

// maxSkew is the longest that one signal may take to reach both the launcher and
// the monitor.
const maxSkew = 100 * time.Millisecond

// RunMonitor reports each signal to the launcher. It returns only if the launcher
// is killed, after it has cleared any dead mount that this left.
func RunMonitor(launcher child.Link) error {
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
	// The monitor has another name, so that `pkill shardfs` does not reach it.
	monitor, err := child.Start(Monitor, []string{"signal-monitor", "run"}, nil)
	if err != nil {
		command.End()
		return 0, err
	}
	_, _ = monitor.WriteString(point) // the job can do without a monitor that has died
	monitor.Receive()
	defer monitor.Wait()
	defer monitor.Signal(syscall.SIGKILL)

	received, monitored := make(chan os.Signal, len(relayed)), make(chan os.Signal)
	signal.Notify(received, relayed...)
	go func() {
		for number, ok := monitor.Receive(); ok; number, ok = monitor.Receive() {
			if command.InOurGroup() { // timeout(1), for example, starts a group of its own
				monitored <- syscall.Signal(number)
			}
		}
	}()
	go relay(received, monitored, command.Signal)
	command.Send(0)
	return command.Wait(), nil
}

// relay passes on each received signal, unless the monitor got it at about the same time.
func relay(received, monitored <-chan os.Signal, pass func(os.Signal)) {
	type arrival struct {
		signal os.Signal
		time   time.Time
	}
	due, lastMonitored := make(chan arrival), make(map[os.Signal]time.Time)
	for {
		select {
		case sig, ok := <-received:
			if !ok {
				return
			}
			a := arrival{sig, time.Now()}
			time.AfterFunc(maxSkew, func() { due <- a })
		case sig := <-monitored:
			lastMonitored[sig] = time.Now()
		case a := <-due:
			if lastMonitored[a.signal].Before(a.time.Add(-maxSkew)) {
				pass(a.signal)
			}
		}
	}
}
