//go:build !linux

package rig

import (
	"bytes"
	"os/exec"
	"strconv"
	"syscall"
)

func dieWithParent() *syscall.SysProcAttr { return nil }

func (p *Process) frozen() bool {
	state, err := exec.CommandContext(p.t.Context(), "ps", "-o", "state=", "-p", strconv.Itoa(p.PID())).Output()
	return err == nil && bytes.HasPrefix(bytes.TrimSpace(state), []byte("T"))
}
