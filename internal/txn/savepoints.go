package txn

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

// maxLeftSavepoints is how many savepoints of earlier calls are worth a round trip to release.
const maxLeftSavepoints = 32

// releaseSavepoints follows a call that succeeded. A savepoint that is never released, as none of GORM's is,
// keeps a lock until the commit, and those of a few batches could fill the server's table of locks.
func (t *Tx) releaseSavepoints(ctx context.Context) error {
	if t.options.Calls != Separate || t.findings.unshareable != "" {
		return nil
	}
	for _, name := range t.savepoints {
		if name != "" { // pgx's own have no name here
			t.leftSavepoints = append(t.leftSavepoints, name)
		}
	}
	if len(t.leftSavepoints) < maxLeftSavepoints {
		return nil
	}
	// Each is named, newest first, since a name that was used again stands only for its last use.
	var statements strings.Builder
	for _, name := range slices.Backward(t.leftSavepoints) {
		statements.WriteString("release savepoint " + pgx.Identifier{name}.Sanitize() + ";")
	}
	t.leftSavepoints = nil
	err := t.bounded(ctx, func(ctx context.Context) error {
		_, err := t.raw.Exec(ctx, statements.String())
		return err
	})
	if pg.Code(err) == "3B001" { // no such savepoint
		t.cannotShare("uses savepoints in a way that oncepost cannot follow")
		return ErrRestart
	}
	return err
}
