package inbox

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	locationstore "github.com/oncepost/oncepost/internal/store/location"
)

// mendSequences reports whether cause was a number that one of oncepost's sequences gave
// out twice, and will not again. After a move by logical replication they start anew.
func (b *Inbox) mendSequences(ctx context.Context, cause error) bool {
	refusal, is := errors.AsType[*pgconn.PgError](cause)
	if !is || refusal.Code != "23505" || refusal.SchemaName != b.schema.String() || refusal.TableName != "inbox_batch" && refusal.TableName != "outbox" {
		return false
	}
	return locationstore.New(b.pool, b.schema).AdvanceSequences(ctx) == nil
}
