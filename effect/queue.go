package effect

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/internal/telemetry"
	"github.com/oncepost/oncepost/internal/txn"
)

const maxPayload = 1 << 20

var (
	// ErrInvalid marks an effect that cannot be recorded.
	ErrInvalid = errors.New("effect: invalid effect")
	// ErrExists marks a key that an earlier effect has. With a derived key, the
	// message was applied before and its receipt has been pruned since. The
	// transaction then cannot commit, because its writes expect a call that will not be made.
	ErrExists = errors.New("effect: an earlier effect has this key")
)

// Effect is an outside call to make.
type Effect struct {
	// Kind names the [Kind] that carries it out.
	Kind string
	// Key is what the provider recognises a repeat by. Leave it empty in a
	// handler or a follow-up, where it is derived. Anywhere else it is required,
	// and should name the business operation, as "refund-1042" does: 1 to 255
	// visible ASCII characters, the first a letter or a digit. All kinds and
	// tenants share one set of keys.
	Key string
	// Payload is what the call and the follow-up need, up to 1 MiB.
	Payload []byte
}

// Such a name is safe in a header, a URL's path and a command line.
var validName = regexp.MustCompile(`^[A-Za-z0-9][!-~]{0,254}$`)

func checkName(what, name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%s %.260q must be 1 to 255 visible ASCII characters, the first a letter or a digit", what, name)
	}
	return nil
}

func (e Effect) check() error {
	if len(e.Payload) > maxPayload {
		return fmt.Errorf("the payload is %d bytes long, over the limit of %d; store it in a table and pass its ID", len(e.Payload), maxPayload)
	}
	if e.Key == "" {
		return checkName("the kind", e.Kind)
	}
	return errors.Join(checkName("the kind", e.Kind), checkName("the key", e.Key))
}

// QueueConfig is a queue's settings. The zero value works.
type QueueConfig struct {
	// Schema holds oncepost's tables. The default is "oncepost".
	Schema string
}

// Queue records effects for a [Runner], which may be in another process. It is
// safe for concurrent use.
type Queue struct{ store *effectstore.Store }

// NewQueue checks the settings. It does not use the database.
func NewQueue(config QueueConfig) (*Queue, error) {
	schema, err := pg.ParseSchema(config.Schema)
	if err != nil {
		return nil, fmt.Errorf("effect: %w", err)
	}
	return &Queue{effectstore.New(schema)}, nil
}

// Enqueue records the effect in tx and returns its key. It runs if and only if
// tx commits. After [ErrInvalid], or [ErrExists] for a key of your own, tx is still usable.
//
// A batch handler says which message the effect belongs to by passing that
// message's context.
func (q *Queue) Enqueue(ctx context.Context, tx pgx.Tx, effect Effect) (key string, err error) {
	if err := effect.check(); err != nil {
		return "", fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	operation, err := txn.OperationOf(ctx, tx)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	intent := effectstore.Intent{Key: effect.Key, Kind: effect.Kind, Payload: effect.Payload, Trace: telemetry.TraceOf(ctx)}
	insert := q.store.Insert
	if operation != nil {
		intent.Batch, intent.Slot, intent.Origin = operation.Batch, operation.Slot, operation.Sent
		if intent.Key == "" {
			intent.Key, insert = operation.NextID(identity.Effect), q.store.InsertOrAbort
		}
	}
	if intent.Key == "" {
		return "", fmt.Errorf("%w: outside a handler there is no message to derive the key from; set Key", ErrInvalid)
	}
	var inserted bool
	err = txn.Write(ctx, tx, func(ctx context.Context, tx pgx.Tx) (err error) {
		inserted, err = insert(ctx, tx, intent)
		return err
	})
	switch {
	case err != nil:
		return "", fmt.Errorf("effect: enqueue: %w", err)
	case !inserted:
		return intent.Key, fmt.Errorf("%w; see %s", ErrExists, q.store.ShowCommand(intent.Key))
	}
	return intent.Key, nil
}
