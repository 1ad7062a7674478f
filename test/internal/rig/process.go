package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// Process is a running command.
type Process struct {
	t         testing.TB
	launch    launch
	name      string
	logPath   string
	adminAddr string
	cmd       *exec.Cmd
	exited    chan struct{}
}

// Start starts a command, which is killed when the test ends.
func (r *Rig) Start(program Program, options ...Option) *Process {
	r.t.Helper()
	p := &Process{t: r.t, launch: combine(options), exited: make(chan struct{})}
	require.NotEmpty(r.t, p.launch.args, "name a subcommand with Args")
	if p.launch.admin {
		p.adminAddr = FreeAddr(r.t)
		Args("--admin-listen", p.adminAddr)(&p.launch)
	}
	p.cmd = r.command(context.Background(), program.Path(r.t), p.launch)

	r.mu.Lock()
	defer r.mu.Unlock()
	p.name = fmt.Sprintf("%s-%d", p.launch.args[0], len(r.processes)+1)
	p.logPath = filepath.Join(r.logDir, p.name+".log")
	log, err := os.Create(p.logPath)
	require.NoError(r.t, err)
	defer log.Close()
	p.cmd.Stdout, p.cmd.Stderr = log, log
	require.NoError(r.t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait()
	}()
	r.processes = append(r.processes, p)
	return p
}

// FreeAddr returns a loopback address that nothing listens on.
func FreeAddr(t testing.TB) string {
	t.Helper()
	port, err := servers.FreePort(t.Context())
	require.NoError(t, err)
	return fmt.Sprintf("127.0.0.1:%d", port)
}

func (p *Process) String() string { return p.name }

// PID is the operating system's number for the process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns what the process has written so far.
func (p *Process) Log() string {
	p.t.Helper()
	log, err := os.ReadFile(p.logPath)
	require.NoError(p.t, err)
	return string(log)
}

func (p *Process) tail() string {
	lines := strings.Split(p.Log(), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}

// Running reports whether the process has yet to end. A frozen one is running.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		require.NoError(p.t, err)
	}
}

// Kill sends SIGKILL and waits for the end.
func (p *Process) Kill() {
	p.t.Helper()
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Freeze sends SIGSTOP.
func (p *Process) Freeze() { p.Signal(syscall.SIGSTOP) }

// Thaw sends SIGCONT.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// Terminate sends SIGTERM and requires a clean exit.
func (p *Process) Terminate() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	require.Zero(p.t, p.Wait(), "%s did not stop cleanly:\n%s", p, p.tail())
}

// Wait waits for the end, and returns the exit status, or -1 after a fatal signal.
func (p *Process) Wait() int {
	p.t.Helper()
	testenv.Eventually(p.t, "the end of "+p.name, func() bool { return !p.Running() })
	return p.cmd.ProcessState.ExitCode()
}

// Await waits for a condition, and fails at once if the process ends first.
func (p *Process) Await(what string, cond func() bool) {
	p.t.Helper()
	testenv.Eventually(p.t, what, func() bool {
		running := p.Running()
		if cond() {
			return true
		}
		if !running {
			p.t.Fatalf("%s ended (%s) before: %s", p, p.cmd.ProcessState, what)
		}
		return false
	})
}

// AwaitLog waits until the process has written the text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	p.Await(fmt.Sprintf("%q in the log of %s", text, p), func() bool { return strings.Contains(p.Log(), text) })
}

// ReachedFailpoint reports whether the point given to [CrashAt] or [FreezeAt] has fired.
func (p *Process) ReachedFailpoint() bool {
	p.t.Helper()
	return strings.Contains(p.Log(), "failpoint "+string(p.launch.point)+"\n")
}

// AwaitFailpoint waits until the process has died, or frozen, at its point.
func (p *Process) AwaitFailpoint() {
	p.t.Helper()
	require.NotEmpty(p.t, p.launch.point, "%s was started with no failpoint", p)
	p.Await(fmt.Sprintf("%s to reach %s", p, p.launch.point), p.ReachedFailpoint)
	if !p.launch.freezes {
		require.Equal(p.t, -1, p.Wait(), "%s should have died of SIGKILL", p)
		return
	}
	// The line is written before the signal, and a SIGCONT between the two would be lost.
	p.Await(p.name+" to freeze", p.frozen)
}
