//go:build failpoints

package failpoint

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
)

var (
	armed    = strings.Split(os.Getenv("ONCEPOST_FAILPOINT")+"::", ":")
	sabotage = strings.Split(os.Getenv("ONCEPOST_SABOTAGE"), ",")
	reached  atomic.Int64
)

// Reach kills or freezes the process the Nth time that it gets to the point named
// in ONCEPOST_FAILPOINT.
func Reach(point Point) {
	if string(point) != armed[0] {
		return
	}
	nth, _ := strconv.ParseInt(armed[1], 10, 64)
	if reached.Add(1) != max(nth, 1) {
		return
	}
	fmt.Fprintln(os.Stderr, "failpoint", point)
	if armed[2] == "stop" {
		// SIGSTOP may be delivered to another thread, and this one would run past the point
		// in the meantime. So it waits for SIGCONT.
		thawed := make(chan os.Signal, 1)
		signal.Notify(thawed, syscall.SIGCONT)
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		<-thawed
		return
	}
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

// Sabotaged reports whether a safeguard is switched off.
func Sabotaged(s Sabotage) bool { return slices.Contains(sabotage, string(s)) }
