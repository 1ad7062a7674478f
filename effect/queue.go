package effect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/due"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/internal/telemetry"
	"github.com/oncepost/oncepost/internal/txn"
)

const maxPayload = 1 << 20

var (
	// ErrInvalid marks an effect that cannot be recorded.
	ErrInvalid = errors.New("effect: invalid effect")
	// ErrExists marks a key or a name that an earlier effect has. With a derived key, the
	// message was applied before and its receipt has been pruned since. The
	// transaction then cannot commit, because its writes expect a call that will not be made.
	ErrExists = errors.New("effect: an earlier effect has this key")
)

// Effect is an outside call to make, or a local job.
type Effect struct {
	// Kind names the [Kind] that carries it out.
	Kind string
	// Key is what the provider recognises a repeat by. Leave it empty in a
	// handler or a follow-up, where it is derived. Anywhere else it or Name is required.
	// It should name the business operation, as "refund-1042" does: 1 to 255
	// visible ASCII characters, the first a letter or a digit. All kinds and
	// tenants share one set of keys.
	Key string
	// Name, in place of Key, lets a later message cancel the effect, as "charge-o-1": 1 to 1,024 bytes.
	// Each tenant has names of its own, and the key is derived from the two. A name stays taken
	// for as long as its effect is kept, unless [Queue.Cancel] stopped that.
	Name string
	// At or After, within 100 years of now, is the earliest that it runs, by the database's
	// clock. With neither, or a time that has passed, it is due at once. A runner leaves them zero.
	At    time.Time
	After time.Duration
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
	return errors.Join(checkName("the kind", e.Kind), e.checkKey(), due.Check(e.At, e.After))
}

func (e Effect) checkKey() error {
	switch {
	case e.Key != "" && e.Name != "":
		return errors.New("set Key or Name, not both")
	case e.Key != "":
		return checkName("the key", e.Key)
	case e.Name != "":
		return safetext.Check("the name", e.Name, identity.MaxID)
	}
	return nil
}

// keyOfName is a stored format. Its consumer is empty and its source is no follow-up's, so it meets no other derived key.
func keyOfName(tenant, name string) string {
	return identity.Identity{Tenant: tenant, Source: "name", MessageID: name}.Derive(identity.Effect, 0)
}

// QueueConfig is a queue's settings. The zero value works.
type QueueConfig struct {
	// Schema holds oncepost's tables. The default is "oncepost".
	Schema string
}

// Queue records effects for a [Runner], which may be in another process. It is
// safe for concurrent use.
type Queue struct {
	store  *effectstore.Store
	tenant *string // set by ForTenant
}

// NewQueue checks the settings. It does not use the database.
func NewQueue(config QueueConfig) (*Queue, error) {
	schema, err := pg.ParseSchema(config.Schema)
	if err != nil {
		return nil, fmt.Errorf("effect: %w", err)
	}
	return &Queue{store: effectstore.New(schema)}, nil
}

// ForTenant returns a queue whose effects are that tenant's. A handler does not need it: its effects
// belong to the tenant of its message or request. Elsewhere they belong to the tenant "default".
func (q *Queue) ForTenant(tenant string) *Queue { return &Queue{store: q.store, tenant: &tenant} }

// Enqueue records the effect in tx and returns its key. It runs if and only if tx commits,
// unless it is cancelled. After [ErrInvalid], or [ErrExists] for a key or a name of your own, tx is still usable.
//
// A batch handler says which message the effect belongs to by passing that
// message's context.
func (q *Queue) Enqueue(ctx context.Context, tx pgx.Tx, effect Effect) (key string, err error) {
	operation, err := txn.OperationOf(ctx, tx)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	intent, err := q.intent(ctx, effect, operation)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	insert := q.store.Insert
	if effect.Key == "" && effect.Name == "" {
		insert = q.store.InsertOrAbort
	}
	var inserted bool
	err = txn.Write(ctx, tx, func(ctx context.Context, tx pgx.Tx) (err error) {
		inserted, err = insert(ctx, tx, intent)
		return err
	})
	return q.enqueued(intent.Key, inserted, err)
}

// intent checks the effect and gives it its key. The operation is nil outside a handler.
func (q *Queue) intent(ctx context.Context, effect Effect, operation *txn.Operation) (effectstore.Intent, error) {
	tenant, err := txn.ChooseTenant(q.tenant, operation)
	if err = cmp.Or(effect.check(), err); err != nil {
		return effectstore.Intent{}, err
	}
	intent := effectstore.Intent{
		Key: effect.Key, Kind: effect.Kind, Tenant: tenant, Name: effect.Name, Payload: effect.Payload,
		At: effect.At, After: effect.After, Trace: telemetry.TraceOf(ctx),
	}
	if effect.Name != "" {
		intent.Key = keyOfName(tenant, effect.Name)
	}
	if operation != nil {
		intent.Batch, intent.Slot, intent.Origin = operation.Batch, operation.Slot, operation.Sent
		operation.NoteKey([]byte(cmp.Or(effect.Name, effect.Key)))
		if intent.Key == "" {
			intent.Key = operation.NextID(identity.Effect)
		}
	}
	if intent.Key == "" {
		return intent, errors.New("outside a handler there is no message to derive the key from; set Key or Name")
	}
	return intent, nil
}

// enqueued turns the outcome of the insert into the results of Enqueue.
func (q *Queue) enqueued(key string, inserted bool, err error) (string, error) {
	switch {
	case err != nil:
		return "", fmt.Errorf("effect: enqueue: %w", err)
	case !inserted:
		return key, fmt.Errorf("%w; see %s", ErrExists, q.store.ShowCommand(key))
	}
	return key, nil
}
