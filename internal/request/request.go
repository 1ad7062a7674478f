// Package request carries what inboxhttp knows of a request to the inbox, beyond
// the identity and the fingerprint that the inbox's public calls take.
package request

import (
	"context"
	"errors"
	"slices"
)

// These make a request a conflict because of who sent it, whatever its content.
var (
	ErrOtherCaller      = errors.New("the key belongs to another caller")
	ErrOtherCredentials = errors.New("the key was first used with other credentials; " +
		"set inboxhttp.Config.Caller, so that a caller keeps its keys when its token changes")
)

// Sender is who made a request.
type Sender struct {
	// Caller is empty if the route names none.
	Caller string
	// Credentials has a digest of each credential, in ascending order.
	Credentials []int64
}

// ForReceipt returns what a receipt keeps of the sender: its name, or else its credentials.
func (s Sender) ForReceipt() Sender {
	if s.Caller != "" {
		return Sender{Caller: s.Caller}
	}
	return s
}

// MayRead returns nil if s may be given the result that was stored for owner.
// A result that names no owner, such as a Kafka message's, is the whole tenant's.
func (s Sender) MayRead(owner Sender) error {
	if owner.Caller != "" && owner.Caller != s.Caller {
		return ErrOtherCaller
	}
	// A retry needs every credential of the first request, and may have more, such as
	// a cookie that the first answer set.
	for _, digest := range owner.Credentials {
		if _, presented := slices.BinarySearch(s.Credentials, digest); !presented {
			return ErrOtherCredentials
		}
	}
	return nil
}

// Details describe one request.
type Details struct {
	Sender
	// KeyPerCaller makes a key that another named caller has used a new
	// operation for this one. Without it, that is a conflict.
	KeyPerCaller bool
	// FingerprintV1 is what schema version 1 took for the fingerprint, or nil if that is the same.
	FingerprintV1 []byte
}

type contextKey struct{}

// With attaches details for the next call of the inbox.
func With(ctx context.Context, details *Details) context.Context {
	return context.WithValue(ctx, contextKey{}, details)
}

// Take returns the details and a context without them, since the work that runs
// under it may call the inbox for an operation of its own.
func Take(ctx context.Context) (context.Context, Details) {
	details, _ := ctx.Value(contextKey{}).(*Details)
	if details == nil {
		return ctx, Details{}
	}
	return With(ctx, nil), *details
}
