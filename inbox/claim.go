package inbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/pg"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
)

// ErrConflict is a claim's answer to other content under an identity that has
// a receipt. The transaction stays usable.
var ErrConflict = errors.New("inbox: the identity was already used for other content")

// Claim is an identity claimed in a transaction of your own.
type Claim struct {
	// New says to do the work, in that transaction. If it is false this is a
	// duplicate: do nothing, and answer with Result.
	New bool
	// Result is what was stored for a duplicate.
	Result Result

	inbox *Inbox
	tx    inboxstore.UserTx
	batch int64
}

// Claim writes the operation's receipt in tx, so that it commits with your work
// or not at all. If another transaction has claimed the identity, it waits for
// that one to end. Other content under the identity gives [ErrConflict].
//
// Commit before you acknowledge, even a duplicate. If the commit fails you
// cannot know that it did not happen: claim the same identity again to find
// out. Above Read Committed, a race for one identity fails with SQLSTATE 40001,
// and the transaction must be retried. [Inbox.Do] does all of this for you.
//
// With a synchronous standby, a commit whose wait is cancelled returns no error, though a
// failover may undo it. So acknowledge only once [Inbox.Lookup] reports the stored result.
func (b *Inbox) Claim(ctx context.Context, tx pgx.Tx, id Identity, fingerprint []byte) (*Claim, error) {
	return b.claim(ctx, id, fingerprint, inboxstore.UserTx{
		QueryRow: tx.QueryRow,
		Exec: func(ctx context.Context, statement string, arguments ...any) error {
			_, err := tx.Exec(ctx, statement, arguments...)
			return err
		},
	})
}

// ClaimSQL is [Inbox.Claim] for database/sql.
func (b *Inbox) ClaimSQL(ctx context.Context, tx *sql.Tx, id Identity, fingerprint []byte) (*Claim, error) {
	return b.claim(ctx, id, fingerprint, inboxstore.UserTx{
		QueryRow: func(ctx context.Context, statement string, arguments ...any) pgx.Row {
			return tx.QueryRowContext(ctx, statement, arguments...)
		},
		Exec: func(ctx context.Context, statement string, arguments ...any) error {
			_, err := tx.ExecContext(ctx, statement, arguments...)
			return err
		},
	})
}

func (b *Inbox) claim(ctx context.Context, id Identity, fingerprint []byte, tx inboxstore.UserTx) (*Claim, error) {
	full, err := b.fullIdentity(id)
	if err != nil {
		return nil, err
	}
	batch, stored, err := b.receipts.Claim(ctx, tx, full, inboxstore.HashOf(fingerprint))
	switch {
	case err != nil:
		return nil, fmt.Errorf("inbox: claim: %w", b.withMigrateHint(pg.MarkInternal(err)))
	case batch != 0:
		failpoint.Reach(failpoint.AfterClaim)
		return &Claim{New: true, inbox: b, tx: tx, batch: batch}, nil
	case !stored.Matches(fingerprint, nil):
		return nil, ErrConflict
	}
	return &Claim{Result: replayedResult(stored)}, nil
}

// SetResult stores what duplicates will be given, in the transaction of a new
// claim. Without it they get an empty [Result].
func (c *Claim) SetResult(ctx context.Context, result Result) error {
	if !c.New || c.inbox == nil {
		return fmt.Errorf("%w: a duplicate keeps its first result; check Claim.New", ErrInvalid)
	}
	if err := result.check(); err != nil {
		return err
	}
	if err := c.inbox.receipts.SetResult(ctx, c.tx, c.batch, c.inbox.config.Consumer, result.Refused, result.Value); err != nil {
		return fmt.Errorf("inbox: store the result: %w", err)
	}
	return nil
}
