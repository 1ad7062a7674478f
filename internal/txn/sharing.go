package txn

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/sqlscan"
)

// The catalogue is read after a call that ran a new statement, so that little
// work is lost if it cannot share. The one before the commit is what makes sharing safe.
const earlyInspections = 3

// before gets the transaction ready for a statement of the user's code.
func (t *Tx) before(ctx context.Context, sql string, arguments []any) error {
	if err := cmp.Or(t.gone(), t.fatal); err != nil {
		return err
	}
	s, err := t.scan(ctx, sql)
	if err != nil {
		return t.noteInternal(err)
	}
	if t.options.Calls != Single && !s.inspected.Load() && len(t.uninspected) < maxUninspected {
		t.uninspected = append(t.uninspected, s)
	}
	err = t.prepareFor(ctx, &s.Effects, arguments)
	t.ran = true
	return err
}

// beforeParsing puts settings back if a batch has a statement that may be new
// to the connection, since all of a batch is parsed before any of it runs.
func (t *Tx) beforeParsing(ctx context.Context, batch *pgx.Batch) error {
	if t.options.Calls != Separate || t.fatal != nil {
		return t.fatal
	}
	if t.batched == nil {
		t.batched = map[string]bool{}
	}
	known := len(t.batched)
	for _, query := range batch.QueuedQueries {
		t.batched[query.SQL] = true
	}
	if len(t.batched) == known {
		return nil
	}
	return t.restore(ctx)
}

// maxUninspected bounds a list that only spares later transactions an early inspection.
const maxUninspected = 100

func (t *Tx) prepareFor(ctx context.Context, effects *sqlscan.Effects, arguments []any) error {
	if err := cmp.Or(t.gone(), t.fatal); err != nil {
		return err
	}
	if !t.writes.adding {
		if err := t.sendQueued(ctx); err != nil {
			return err
		}
	}
	t.cannotShare(effects.Unshareable)
	if effects.UsesTenant && t.wrongTenant {
		t.known.addDefinition(definition{}, sqlscan.Effects{UsesTenant: true})
		t.fatal = ErrRestart
		return t.fatal
	}
	if effects.Unreadable {
		t.changeAnything()
	}
	t.followSavepoints(effects.Savepoints)
	if !t.aborted() && len(effects.Savepoints) == 0 {
		t.cause = nil
	}
	if err := t.noteInternal(t.flushFor(ctx, effects)); err != nil {
		return err
	}
	changes := namedSettings(effects.Settings, arguments)
	if err := t.keepTenant(ctx, changes); err != nil {
		return err
	}
	if t.settings.replacing = false; !effects.OnlySets || !t.settings.replace(changes) {
		if err := t.restore(ctx); err != nil {
			return err
		}
	}
	return t.change(ctx, changes)
}

// flushFor writes the buffered rows if the statement could tell that they are
// missing. Only a shared transaction gains enough to find out whether it could.
func (t *Tx) flushFor(ctx context.Context, effects *sqlscan.Effects) error {
	switch {
	case len(t.buffers) == 0:
	case t.aborted():
		// Only a rollback to a savepoint can run, and the buffer was empty at every savepoint.
		t.buffers, t.buffered = nil, 0
	case t.alone, t.findings.usesOutbox, effects.UsesOutbox, len(effects.Savepoints) > 0:
		return t.flush(ctx, nil)
	default:
		t.overtaken = true
	}
	return nil
}

// followSavepoints notices a call that names a savepoint which it has not defined, and which an earlier call may have.
func (t *Tx) followSavepoints(commands []sqlscan.Savepoint) {
	for _, c := range commands {
		if c.Command == sqlscan.Define {
			t.savepoints = append(t.savepoints, c.Name)
			continue
		}
		t.settings.forgetSetBy()
		i := len(t.savepoints) - 1
		for i >= 0 && t.savepoints[i] != c.Name {
			i--
		}
		switch {
		case i < 0:
			t.cannotShare("names a savepoint that it has not defined")
		case c.Command == sqlscan.Release:
			t.savepoints = t.savepoints[:i]
		default:
			t.savepoints = t.savepoints[:i+1]
		}
	}
}

// namedSettings fills in the names that are passed as arguments.
func namedSettings(settings []sqlscan.Setting, arguments []any) []sqlscan.Setting {
	if !slices.ContainsFunc(settings, func(s sqlscan.Setting) bool { return s.Parameter > 0 }) {
		return settings
	}
	// pgx takes options ahead of the arguments.
	arguments = slices.DeleteFunc(slices.Clone(arguments), func(argument any) bool {
		switch argument.(type) {
		case pgx.QueryExecMode, pgx.QueryResultFormats, pgx.QueryResultFormatsByOID:
			return true
		}
		return false
	})
	settings = slices.Clone(settings)
	for i, s := range settings {
		if s.Parameter > 0 && s.Parameter <= len(arguments) {
			name, _ := arguments[s.Parameter-1].(string)
			settings[i].Name = sqlscan.SettingName(name)
		}
	}
	return settings
}

// cannotShare records that the handler does what only a commit ends, unless the reason is empty.
func (t *Tx) cannotShare(reason string) {
	if reason != "" && t.options.Calls == Separate {
		t.known.stopSharing("the handler " + reason)
	}
}

// checkSharing returns [ErrRestart] if sharing the transaction may have changed a result.
func (t *Tx) checkSharing(ctx context.Context, inspect bool) error {
	if inspect && (t.options.Calls == Separate || t.overtaken || t.wrongTenant) {
		t.inspections++
		if err := t.inspect(ctx); err != nil {
			return err
		}
	}
	if t.outdated() {
		return ErrRestart
	}
	return nil
}

var errUnchecked = pg.Blame(pg.Message, errors.New("the handler must be called again, in a transaction of its own"))

// CheckFailedCall returns an error unless the call that has just failed saw the tenant, the events and the timers
// that it would have seen alone. It is for acting on the call's error without trying its message alone first.
func (t *Tx) CheckFailedCall(ctx context.Context) error {
	switch {
	case !t.overtaken && !t.wrongTenant || len(t.uninspected) == 0:
		return nil
	case t.discard || t.fatal != nil || t.conn.PgConn().IsBusy() || t.conn.PgConn().TxStatus() != 'T':
		return errUnchecked
	}
	return t.checkSharing(ctx, true)
}

// outdated reports whether the transaction was run on findings that have proved incomplete.
func (t *Tx) outdated() bool {
	now := t.known.findings.Load()
	if t.options.Calls == Separate {
		return now != t.findings || now.unshareable != ""
	}
	return t.overtaken && now.usesOutbox || t.wrongTenant && now.usesTenant
}
