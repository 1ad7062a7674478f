package lab

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/oncepost/oncepost/internal/harness/servers"
)

// Process is a running contender.
type Process struct {
	cmd     *exec.Cmd
	log     string
	exited  chan struct{}
	stopped bool
}

// Usage is what a process has used so far.
type Usage struct {
	PeakMB float64
	CPU    time.Duration
}

func (l *Lab) command(ctx context.Context, databaseURL, program string, args []string) *exec.Cmd {
	if l.Sabotage != "" {
		program = filepath.Join("failpoints", program)
	}
	cmd := exec.CommandContext(ctx, filepath.Join(l.BinDir, program), args...)
	cmd.Env = append(os.Environ(), "DATABASE_URL="+databaseURL, "ONCEPOST_SABOTAGE="+l.Sabotage)
	return cmd
}

// Run runs one of the programs to its end.
func (l *Lab) Run(ctx context.Context, db *Database, program string, args ...string) error {
	_, err := l.Output(ctx, db, program, args...)
	return err
}

// Output is [Lab.Run], and returns all that the program printed.
func (l *Lab) Output(ctx context.Context, db *Database, program string, args ...string) ([]byte, error) {
	output, err := l.command(ctx, db.URL, program, args).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w\n%s", program, args[0], err, output)
	}
	return output, nil
}

// Serve starts one of the programs with its admin listener, and so its metrics,
// on. It returns once the program says that it is ready.
func (l *Lab) Serve(ctx context.Context, databaseURL, program string, args ...string) (*Process, error) {
	kafka, err := l.Kafka(ctx)
	if err != nil {
		return nil, err
	}
	admin, err := FreeAddress(ctx)
	if err != nil {
		return nil, err
	}
	cmd := l.command(context.WithoutCancel(ctx), databaseURL, program, append(args, "--admin-listen", admin))
	cmd.Env = append(cmd.Env, "KAFKA_BROKERS="+strings.Join(kafka.Brokers, ","))
	p, err := l.Start(cmd)
	if err != nil {
		return nil, err
	}
	return p, l.AwaitHTTP(ctx, "http://"+admin+"/readyz")
}

// FreeAddress returns a loopback address to listen on.
func FreeAddress(ctx context.Context) (string, error) {
	port, err := servers.FreePort(ctx)
	return fmt.Sprint("127.0.0.1:", port), err
}

// AwaitHTTP waits until a GET of the URL answers 200.
func (l *Lab) AwaitHTTP(ctx context.Context, url string) error {
	client := http.Client{Timeout: 5 * time.Second}
	return l.Await(ctx, url, 50*time.Millisecond, func() (bool, error) {
		response, err := client.Get(url)
		if err != nil {
			return false, nil
		}
		return response.StatusCode == http.StatusOK, response.Body.Close()
	})
}

// Start starts a command, which the lab kills unless it was stopped.
func (l *Lab) Start(cmd *exec.Cmd) (*Process, error) {
	log, err := os.CreateTemp(l.Dir, "*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // its result is in ProcessState
	}()
	l.processes = append(l.processes, p)
	l.Cleanup(func(context.Context) error {
		_ = cmd.Process.Kill() // fails only if it has ended
		<-p.exited
		return nil
	})
	return p, nil
}

// Usage reads /proc, because the peak in a child's rusage includes its parent's.
func (p *Process) Usage() (Usage, error) {
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return Usage{}, errors.Join(p.died(), err)
	}
	status, statusErr := proc.NewStatus()
	stat, statErr := proc.Stat()
	return Usage{
		PeakMB: float64(status.VmHWM) / 1e6,
		CPU:    time.Duration(stat.CPUTime() * float64(time.Second)),
	}, errors.Join(statusErr, statErr)
}

// Stop ends the process with SIGTERM, expects status 0 and returns what it had used.
func (p *Process) Stop() (Usage, error) {
	usage, err := p.Usage()
	if err != nil {
		return usage, err
	}
	p.stopped = true
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return usage, err
	}
	select {
	case <-p.exited:
	case <-time.After(time.Minute):
		return usage, fmt.Errorf("still running a minute after SIGTERM%s", p.logTail())
	}
	if !p.cmd.ProcessState.Success() {
		return usage, fmt.Errorf("SIGTERM ended in %s%s", p.cmd.ProcessState, p.logTail())
	}
	return usage, nil
}

func (p *Process) died() error {
	select {
	case <-p.exited:
		if !p.stopped {
			return fmt.Errorf("ended early with %s%s", p.cmd.ProcessState, p.logTail())
		}
	default:
	}
	return nil
}

func (p *Process) logTail() string {
	log, _ := os.ReadFile(p.log) // an unreadable log only makes the error shorter
	return fmt.Sprintf("\nthe log of %s ends:\n%s", filepath.Base(p.cmd.Path), log[max(0, len(log)-3000):])
}
