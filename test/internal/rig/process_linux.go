package rig

import (
	"bytes"
	"fmt"
	"os"
	"syscall"
)

// A test that times out runs no cleanup, so the kernel ends its processes.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

func (p *Process) frozen() bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	return err == nil && bytes.Contains(stat, []byte(") T "))
}
