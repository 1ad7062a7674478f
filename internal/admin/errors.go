package admin

import (
	"errors"
	"fmt"
)

// Errors to test for with [errors.Is]. The text of the error that is returned
// says what was wrong and what to do next.
var (
	// ErrNotFound means that nothing matches what the caller named.
	ErrNotFound = errors.New("not found")
	// ErrInvalid means that the arguments are at fault.
	ErrInvalid = errors.New("invalid request")
	// ErrStale means that something has changed since the caller read it.
	ErrStale = errors.New("out of date")
	// ErrInUse means that workers are running, which must be stopped first.
	ErrInUse = errors.New("in use")
	// ErrNoKafka means that the call needs the Kafka client that [New] was not given.
	ErrNoKafka = errors.New("no Kafka brokers are set")
)

// markedError matches its mark, and has only its cause's text.
type markedError struct{ mark, cause error }

func (e markedError) Error() string   { return e.cause.Error() }
func (e markedError) Unwrap() []error { return []error{e.mark, e.cause} }

func notFoundf(format string, args ...any) error {
	return markedError{ErrNotFound, fmt.Errorf(format, args...)}
}

func stalef(format string, args ...any) error {
	return markedError{ErrStale, fmt.Errorf(format, args...)}
}

func inUsef(format string, args ...any) error {
	return markedError{ErrInUse, fmt.Errorf(format, args...)}
}

func invalidf(format string, args ...any) error {
	return markedError{ErrInvalid, fmt.Errorf(format, args...)}
}
