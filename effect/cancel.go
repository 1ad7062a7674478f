package effect

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/internal/txn"
)

// Cancellation is what came of [Queue.Cancel]. It holds once the transaction commits, and is empty after an error.
type Cancellation string

const (
	// Stopped means that the effect has not reached its provider and never will, or that a local job
	// never commits. No follow-up runs. Cancelling it again gives the same answer.
	Stopped Cancellation = "stopped"
	// TooLate means that it may have reached the provider. It goes on to a final answer, and its follow-up
	// runs after your transaction, so that is the place to undo it. If it turns out that no call
	// was sent, none is made, and the answer is a decline.
	TooLate Cancellation = "too_late"
	// AlreadySucceeded means that the provider acted and the follow-up has committed, or that the local job has.
	AlreadySucceeded Cancellation = "already_succeeded"
	// AlreadyDeclined means that it was declined, and the follow-up has committed.
	AlreadyDeclined Cancellation = "already_declined"
	// NoSuchEffect means that the tenant has none: it has not been recorded, or it finished and has been pruned.
	NoSuchEffect Cancellation = "no_such_effect"
)

var cancellations = map[effectstore.State]Cancellation{
	effectstore.Cancelled: Stopped,
	effectstore.TooLate:   TooLate,
	effectstore.Succeeded: AlreadySucceeded,
	effectstore.Declined:  AlreadyDeclined,
	effectstore.Missing:   NoSuchEffect,
}

// Cancel stops, if it still can, the tenant's effect with that Name, or else the one with that key.
// A rollback of tx undoes it. A batch handler passes the message's context.
//
// It waits for a follow-up or a local job that is under way, and never for a provider. Call it before you
// lock rows that those write, or the two can deadlock, and one is tried again.
func (q *Queue) Cancel(ctx context.Context, tx pgx.Tx, nameOrKey string) (Cancellation, error) {
	operation, err := txn.OperationOf(ctx, tx)
	if err != nil && q.tenant == nil {
		return "", fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return q.cancel(nameOrKey, operation, func(r effectstore.CancelRequest) (effectstore.State, error) { return q.store.Cancel(ctx, tx, r) })
}

// cancel takes a nil operation outside a handler.
func (q *Queue) cancel(nameOrKey string, operation *txn.Operation, send func(effectstore.CancelRequest) (effectstore.State, error)) (Cancellation, error) {
	tenant, err := txn.ChooseTenant(q.tenant, operation)
	if err = errors.Join(err, safetext.Check("the name or key", nameOrKey, identity.MaxID)); err != nil {
		return "", fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	request := effectstore.CancelRequest{Tenant: tenant, Keys: [2]string{keyOfName(tenant, nameOrKey), nameOrKey}}
	if operation != nil && operation.Identity == followUpOf(operation.Identity.MessageID) {
		request.OwnKey = operation.Identity.MessageID
	}
	found, err := send(request)
	if err != nil {
		return "", fmt.Errorf("effect: cancel: %w", err)
	}
	return cancellations[found], nil
}
