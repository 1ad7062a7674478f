package servers

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

// disk is a small file system in memory. It is mounted in the namespace of a
// helper process, which ends with ours, so no mount is ever left behind.
type disk struct {
	// path leads into that namespace, for any process of the helper's user.
	path   string
	helper *exec.Cmd
	input  io.Closer
}

var errNoDisk = errors.New("the server has no file system of its own; set DiskMB")

// mountScript mounts, says so, and waits for the end of its input. Its further arguments change the user.
const mountScript = `mount -t tmpfs -o "size=$1m" tmpfs "$2" && shift 2 && exec "$@" sh -c 'echo; read -r line'`

func mountDisk(ctx context.Context, mountPoint string, sizeMB int, user account) (*disk, error) {
	if err := os.Mkdir(mountPoint, 0o755); err != nil {
		return nil, err
	}
	args := []string{"--mount", "sh", "-c", mountScript, "disk", strconv.Itoa(sizeMB), mountPoint}
	if id := user.credential; id != nil {
		args = append(args, "setpriv", fmt.Sprint("--reuid=", id.Uid), fmt.Sprint("--regid=", id.Gid), "--clear-groups")
	} else {
		args = append([]string{"--map-root-user"}, args...)
	}
	helper := exec.CommandContext(context.WithoutCancel(ctx), "unshare", args...)
	var stderr bytes.Buffer
	helper.Stderr, helper.SysProcAttr = &stderr, &syscall.SysProcAttr{Setpgid: true}
	input, inputErr := helper.StdinPipe()
	output, outputErr := helper.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	err := helper.Start()
	if err == nil {
		if _, err = bufio.NewReader(output).ReadByte(); err != nil {
			err = helper.Wait()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("mount a file system, which needs Linux and either root or user namespaces: %w\n%s", err, &stderr)
	}
	return &disk{path: fmt.Sprintf("/proc/%d/root%s", helper.Process.Pid, mountPoint), helper: helper, input: input}, nil
}

func (d *disk) fill() error {
	if d == nil {
		return errNoDisk
	}
	filler, err := os.OpenFile(filepath.Join(d.path, "filler"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer filler.Close()
	for zeros := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(zeros)
	}
	if errors.Is(err, syscall.ENOSPC) {
		return nil
	}
	return err
}

func (d *disk) free() error {
	if d == nil {
		return errNoDisk
	}
	return os.Remove(filepath.Join(d.path, "filler"))
}

func (d *disk) close() error {
	if d == nil || d.helper.ProcessState != nil {
		return nil
	}
	err := d.input.Close()
	_ = d.helper.Wait() // its read fails, by design
	return err
}
