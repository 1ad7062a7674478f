package rig

import (
	"fmt"
	"strings"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/harness/pgproxy"
)

// Option shapes a process. Of two that set one flag or variable, the later wins.
type Option func(*launch)

type launch struct {
	args, env []string
	point     failpoint.Point
	freezes   bool
	admin     bool
	defaults  bool
}

// Args appends arguments.
func Args(args ...string) Option {
	return func(l *launch) { l.args = append(l.args, args...) }
}

// Env sets variables, each as NAME=value.
func Env(variables ...string) Option {
	return func(l *launch) { l.env = append(l.env, variables...) }
}

// CrashAt makes the process SIGKILL itself the nth time that it reaches a point.
func CrashAt(point failpoint.Point, nth int) Option {
	return func(l *launch) {
		l.point, l.freezes = point, false
		Env(fmt.Sprintf("ONCEPOST_FAILPOINT=%s:%d", point, nth))(l)
	}
}

// FreezeAt makes the process SIGSTOP itself the nth time that it reaches a point.
func FreezeAt(point failpoint.Point, nth int) Option {
	return func(l *launch) {
		l.point, l.freezes = point, true
		Env(fmt.Sprintf("ONCEPOST_FAILPOINT=%s:%d:stop", point, nth))(l)
	}
}

// Sabotage switches safeguards off.
func Sabotage(sabotages ...failpoint.Sabotage) Option {
	names := make([]string, len(sabotages))
	for i, sabotage := range sabotages {
		names[i] = string(sabotage)
	}
	return Env("ONCEPOST_SABOTAGE=" + strings.Join(names, ","))
}

// Through sends the process to its database by way of a proxy.
func Through(proxy *pgproxy.Proxy) Option { return Env("DATABASE_URL=" + proxy.URL()) }

// Admin opens the admin listener, for [Process.Metric] and [Process.AwaitReady].
func Admin() Option { return func(l *launch) { l.admin = true } }

// DefaultTimings keeps a worker's session and a relay's lease at their
// defaults, which [Ledger] otherwise shortens.
func DefaultTimings() Option { return func(l *launch) { l.defaults = true } }

func combine(options []Option) launch {
	var l launch
	for _, option := range options {
		option(&l)
	}
	return l
}
