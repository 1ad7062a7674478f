package demo

import (
	"io"
	"os"
	"os/exec"
)

// child is a process that ends with the demo.
type child struct {
	process *os.Process
	ended   chan struct{}
}

// spawn runs another subcommand of this same program.
func (s *stack) spawn(args ...string) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return s.spawnProgram(self, nil, args...)
}

func (s *stack) spawnProgram(program string, out io.Writer, args ...string) (_ *child, err error) {
	command := exec.Command(program, args...)
	command.Stdout = out
	// The child inherits none of the caller's settings, since they may name real servers.
	command.Env = []string{"DATABASE_URL=" + s.databaseURL, "KAFKA_BROKERS=" + s.brokers}
	if command.Stderr, err = s.logFile(); err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	c := &child{process: command.Process, ended: make(chan struct{})}
	go func() {
		_ = command.Wait()
		close(c.ended)
	}()
	s.onClose(c.kill)
	return c, nil
}

func (c *child) pid() int { return c.process.Pid }

func (c *child) kill() {
	_ = c.process.Kill()
	<-c.ended
}
