package rig

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	commandTimeout = 90 * time.Second
	tailsShown     = 6
	tailLines      = 25
)

// Rig starts the processes of one test. When the test ends it kills them, and
// keeps their logs if the test has failed.
type Rig struct {
	t      testing.TB
	env    []string
	logDir string

	mu        sync.Mutex
	processes []*Process
}

// New returns a rig whose processes all get the given variables, each as NAME=value.
func New(t testing.TB, env ...string) *Rig {
	t.Helper()
	logDir, err := os.MkdirTemp("", "oncepost-logs-")
	require.NoError(t, err)
	r := &Rig{t: t, env: env, logDir: logDir}
	t.Cleanup(r.finish)
	return r
}

// LogDir holds a log file for each process, and whatever else the test would keep on failure.
func (r *Rig) LogDir() string { return r.logDir }

func (r *Rig) finish() {
	for _, p := range r.processes {
		p.Kill()
	}
	if !r.t.Failed() {
		require.NoError(r.t, os.RemoveAll(r.logDir))
		return
	}
	for _, p := range r.processes[max(0, len(r.processes)-tailsShown):] {
		r.t.Logf("the log of %s ends:\n%s", p, p.tail())
	}
	r.t.Logf("all logs are kept in %s", r.logDir)
}

// Result is what a command left when it ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Run runs a command to its end, whatever its status.
func (r *Rig) Run(program Program, options ...Option) Result {
	r.t.Helper()
	path := program.Path(r.t)
	ctx, cancel := context.WithTimeout(r.t.Context(), commandTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := r.command(ctx, path, combine(options))
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(r.t, err)
	}
	require.NoError(r.t, ctx.Err(), "%s did not end:\n%s", cmd, &stderr)
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}

// MustRun runs a command that must succeed, and returns its standard output.
func (r *Rig) MustRun(program Program, args ...string) string {
	r.t.Helper()
	result := r.Run(program, Args(args...))
	require.Zero(r.t, result.ExitCode, "%s %s failed:\n%s", program, args[:min(len(args), 8)], result.Stderr)
	return result.Stdout
}

func (r *Rig) command(ctx context.Context, path string, l launch) *exec.Cmd {
	// A developer's own settings must not point a test at their servers.
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc([]string{"ONCEPOST_", "LEDGER_", "DATABASE_URL", "KAFKA_", "OTEL_"}, func(prefix string) bool {
			return strings.HasPrefix(variable, prefix)
		})
	})
	cmd := exec.CommandContext(ctx, path, l.args...)
	cmd.Env, cmd.SysProcAttr = slices.Concat(inherited, r.env, l.env), dieWithParent()
	return cmd
}
