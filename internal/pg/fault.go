package pg

import (
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

// Fault says who is to blame for an error, which decides what happens next.
type Fault int

const (
	// Message is the fault of the work itself: it gets a bounded number of attempts.
	Message Fault = iota
	// Outage is the fault of a server or the network: wait, and retry without limit.
	Outage
	// Contention is a lost race with another transaction: retry at once.
	Contention
)

type blamed struct {
	error
	fault Fault
}

func (b blamed) Unwrap() error { return b.error }

// Blame settles whose fault err is, whatever it wraps. It keeps nil.
func Blame(fault Fault, err error) error {
	if err == nil {
		return nil
	}
	return blamed{err, fault}
}

// FaultOf sorts an error that came from the user's code.
func FaultOf(err error) Fault {
	if b, ok := errors.AsType[blamed](err); ok {
		return b.fault
	}
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return Outage
	}
	code := Code(err)
	switch code {
	case "", "57014": // not from the server; statement timeout
		return Message
	case "40001", "40P01": // serialization failure, deadlock
		return Contention
	case "25006", "25P03", "25P04", "40003", "55P03", // read-only, ended for its length, completion unknown, lock timeout
		"26000", "42P05", // prepared statements lost or met again behind a pooler
		"53100", "53300", "58030": // disk full, too many connections, I/O error
		return Outage
	}
	switch code[:2] {
	case "08", "57": // connection, operator
		return Outage
	}
	return Message
}

// Ambiguous reports whether the server raises err both when it is unwell and for
// one bad value or request. It is the message's fault if it follows that message alone.
func Ambiguous(err error) bool {
	code := Code(err)
	// Login, resources, system, configuration, internal.
	return code != "" && FaultOf(err) == Message && slices.Contains([]string{"28", "53", "58", "F0", "XX"}, code[:2])
}

// SuggestsReplica reports whether err is how a server in recovery refuses one of oncepost's
// own statements: as a write, as a serializable transaction, or as a lock that it cannot give.
func SuggestsReplica(err error) bool {
	return err != nil && slices.Contains([]string{"25006", "0A000", "55000"}, Code(err))
}

// MarkInternal marks an error from one of oncepost's own statements. A missing grant or
// table there is no message's fault; only data that the server refuses is.
func MarkInternal(err error) error {
	if err == nil || FaultOf(err) != Message {
		return err
	}
	if code := Code(err); code != "" && (code[:2] == "22" || code[:2] == "23" || code[:2] == "54") {
		return err
	}
	return Blame(Outage, internalError{err})
}

type internalError struct{ error }

func (o internalError) Unwrap() error { return o.error }

// BlameHandler takes back the benefit of the doubt that [MarkInternal] gave, for a statement
// that the user's code set off on a connection that is still sound. Unless the
// server says otherwise, that code had aborted the transaction, left rows open or
// run out of time, and would again.
func BlameHandler(err error) error {
	if _, is := errors.AsType[internalError](err); is && slices.Contains([]string{"", "25P02", "57014"}, Code(err)) {
		return Blame(Message, err)
	}
	return err
}

// Code returns the SQLSTATE in err, or "" if there is none.
func Code(err error) string {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && len(server.Code) == 5 {
		return server.Code
	}
	return ""
}
