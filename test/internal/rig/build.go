// Package rig runs the real commands, built with failpoints, as processes of a
// test, and gives the test a ledger of its own to run them on.
//
//	l := rig.NewLedger(t)
//	l.Open("acc-1")
//	l.Send(rig.Command{MessageID: "m-1", AccountID: "acc-1", Delta: 30})
//	l.Worker(rig.CrashAt(failpoint.AfterCommit, 1)).AwaitFailpoint()
//	l.Worker()
//	l.Relay()
//	l.AwaitDrained()
package rig

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
)

// Program is one of the project's commands.
type Program string

// The commands.
const (
	OncepostProgram Program = "oncepost"
	LedgerProgram   Program = "ledger"
)

// Path returns the program's executable, building it if the sources have changed.
func (p Program) Path(t testing.TB) string {
	t.Helper()
	dir, err := binDir()
	require.NoError(t, err)
	return filepath.Join(dir, string(p))
}

// binDir is shared by the test packages of one checkout, so that only the
// first of them links: go build leaves an executable that is up to date alone.
var binDir = sync.OnceValues(func() (string, error) {
	ctx := context.Background()
	goMod, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	checkout := sha256.Sum256([]byte(root))
	dir := filepath.Join(cache, "oncepost-test-programs", fmt.Sprintf("%x", checkout[:8]))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	build := exec.CommandContext(ctx, "go", "build", "-tags=failpoints", "-race=false", "-buildvcs=false", "-ldflags=-s -w",
		"-o", dir+string(filepath.Separator), "./cmd/...")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the commands: %w\n%s", err, output)
	}
	return dir, nil
})
