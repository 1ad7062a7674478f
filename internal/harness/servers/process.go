package servers

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

const (
	loopback     = "127.0.0.1"
	startTimeout = 3 * time.Minute
	stopTimeout  = time.Minute
)

var errRunning = errors.New("the server is already running")

// FreePort returns a loopback port that nothing listens on. It lies below the
// range that the kernel gives to clients, so no connection takes it while its
// server is stopped.
func FreePort(ctx context.Context) (int, error) {
	var err error
	for range 100 {
		port := 12000 + rand.IntN(20000)
		var listener net.Listener
		if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", address(port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

func address(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}

// launch describes how to run one server.
type launch struct {
	cmd   *exec.Cmd
	dir   string         // removed if this process dies first
	log   string         // receives the server's output
	kill  syscall.Signal // ends the server and its children at once
	ready func(context.Context) error
}

type process struct {
	launch
	exited chan struct{}
}

// watchdogScript sees the end of its input only when our process is gone. It
// works after SIGKILL, and on macOS, which has no parent-death signal.
const watchdogScript = `read -r line; kill -"$1" "$2"; sleep 3; rm -rf "$3"`

// start returns once the server is ready. The context bounds only that wait.
func (l launch) start(ctx context.Context) (*process, error) {
	log, err := os.OpenFile(l.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	l.cmd.Stdout, l.cmd.Stderr = log, log
	if l.cmd.SysProcAttr == nil {
		l.cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// Out of reach of Ctrl-C, so that clients can stop before their servers.
	l.cmd.SysProcAttr.Setpgid = true
	if err := l.cmd.Start(); err != nil {
		return nil, err
	}

	watchdog := exec.CommandContext(context.WithoutCancel(ctx), "/bin/sh", "-c", watchdogScript,
		"watchdog", strconv.Itoa(int(l.kill)), strconv.Itoa(l.cmd.Process.Pid), l.dir)
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err = watchdog.StdinPipe(); err == nil {
		err = watchdog.Start()
	}
	if err != nil {
		return nil, errors.Join(err, l.cmd.Process.Signal(l.kill), l.cmd.Wait())
	}

	p := &process{launch: l, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = l.cmd.Wait()
		_ = watchdog.Process.Kill()
		_ = watchdog.Wait()
	}()
	if err := p.awaitReady(ctx); err != nil {
		stopErr := p.stop(l.kill)
		output, readErr := os.ReadFile(l.log)
		return nil, errors.Join(fmt.Errorf("%w; its log ends:\n%s", err, tail(output)), stopErr, readErr)
	}
	return p, nil
}

func (p *process) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		attempt, cancelAttempt := context.WithTimeout(ctx, 5*time.Second)
		err := p.ready(attempt)
		cancelAttempt()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("ended early (%s)", p.cmd.ProcessState)
		case <-ctx.Done():
			return fmt.Errorf("not ready (%w): %w", ctx.Err(), err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (p *process) running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// stop sends the signal and waits for the server to end.
func (p *process) stop(signal syscall.Signal) error {
	if !p.running() {
		return nil
	}
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-p.exited:
		return nil
	case <-time.After(stopTimeout):
		err := p.cmd.Process.Kill()
		<-p.exited
		return errors.Join(fmt.Errorf("killed the server, which had not stopped after %s", stopTimeout), err)
	}
}
