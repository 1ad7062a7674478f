package txn

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/sqlscan"
)

const (
	role              = "role"
	synchronousCommit = "synchronous_commit"

	// The idle limit frees the locks of a process that froze or was cut off.
	setLimits = `set_config('lock_timeout', $1, true), set_config('idle_in_transaction_session_timeout', $2, true)`

	// selectAndSet sets the names $1 to the values $2 in order, and returns the values that they had.
	selectAndSet = `
		select pg_catalog.current_setting(name, true),
		       case when pg_catalog.current_setting(name, true) is distinct from value then pg_catalog.set_config(name, value, true) end
		from rows from (pg_catalog.unnest($1::text[]), pg_catalog.unnest($2::text[])) s(name, value)`
	selectSettings = `select pg_catalog.current_setting(name, true), null from pg_catalog.unnest($1::text[]) name`
	setForSession  = `
		select pg_catalog.set_config(name, value, false)
		from rows from (pg_catalog.unnest($1::text[]), pg_catalog.unnest($2::text[])) s(name, value)
		where pg_catalog.current_setting(name, true) is not null`
	// A handler may ask for a safer commit than the connection's, but not for one that can lose its receipt.
	keepDurability = `
		select pg_catalog.set_config('synchronous_commit', $1, true)
		from (values ('{off,local,remote_write,on,remote_apply}'::text[])) v(levels)
		where array_position(levels, pg_catalog.current_setting('synchronous_commit')) < array_position(levels, $1)`
)

// shieldedSettings decide whether oncepost's own statements can run. Setting the first resets the second, hence the order.
var shieldedSettings = []string{"session_authorization", role, "search_path", "statement_timeout", "lock_timeout"}

// setting is one that the user's code may change.
type setting struct {
	name string
	// session is the connection's value, and start the one that each call begins with. Nil is undefined.
	session, start *string
	// changed: the current call may have set it. stale: an earlier call may have, and it has not been put back.
	changed, stale bool
	// outlasts: a call may have set it for the session.
	outlasts bool
	// setBy is the statement that gave it its present value, if that is a constant, and tag was the server's answer.
	setBy string
	tag   pgconn.CommandTag
}

// settings are a transaction's, with the role ahead of those that it may be needed for.
type settings struct {
	list []setting
	// shield says that one of shieldedSettings may not have its first value.
	shield bool
	// readOnly and durability say that the user's code may have changed these.
	readOnly, durability bool
	// replacing says that the statement in flight was trusted to overwrite a stale setting.
	replacing bool
}

// queueLimits sets the transaction's limits, and reads the settings that oncepost depends on.
func (s *settings) queueLimits(batch *pgx.Batch, lockTimeout, idleTimeout string) {
	batch.Queue(`
		select current_setting('session_authorization'), current_setting('role'), current_setting('search_path'),
		       current_setting('statement_timeout'), current_setting('synchronous_commit'),
		       current_setting('lock_timeout'), current_setting('idle_in_transaction_session_timeout'), `+setLimits,
		lockTimeout, idleTimeout).QueryRow(func(row pgx.Row) error {
		var v [9]string
		s.list = []setting{
			{name: "session_authorization", session: &v[0], start: &v[0]},
			{name: role, session: &v[1], start: &v[1]},
			{name: "search_path", session: &v[2], start: &v[2]},
			{name: "statement_timeout", session: &v[3], start: &v[3]},
			{name: synchronousCommit, session: &v[4], start: &v[4]},
			{name: "lock_timeout", session: &v[5], start: &v[7]},
			{name: "idle_in_transaction_session_timeout", session: &v[6], start: &v[8]},
		}
		return row.Scan(&v[0], &v[1], &v[2], &v[3], &v[4], &v[5], &v[6], &v[7], &v[8])
	})
}

func (s *settings) find(name string) *setting {
	if i := slices.IndexFunc(s.list, func(s setting) bool { return s.name == name }); i >= 0 {
		return &s.list[i]
	}
	return nil
}

// unrestorable says why a change of the setting cannot be undone before the next message, or is empty.
func unrestorable(name string) string {
	switch {
	case name == "":
		return "changes a setting whose name oncepost cannot tell"
	case name == synchronousCommit, name == "session_authorization", strings.HasPrefix(name, "transaction_"):
		return "sets " + name
	}
	return ""
}

// change notes that the user's code is about to set these, and reads the values to put back.
func (t *Tx) change(ctx context.Context, changes []sqlscan.Setting) error {
	var names []string
	for _, c := range changes {
		switch {
		case c.Name == "" || t.settings.find(c.Name) != nil:
		case t.options.Calls == Separate, c.Session && !t.ran:
			names = append(names, c.Name)
		case c.Session:
			// An earlier statement may have set it too, so the session's value is lost. Later transactions read it first.
			t.known.addSessionSetting(c.Name)
		}
	}
	if err := t.readSettings(ctx, names); err != nil {
		return err
	}
	for _, c := range changes {
		s, reason := t.settings.find(c.Name), unrestorable(c.Name)
		switch {
		case c.Name == "":
			t.changeAnything()
		case s == nil && t.options.Calls == Separate:
			reason = "sets " + c.Name
		case s != nil:
			s.changed, s.setBy, s.outlasts = true, "", s.outlasts || c.Session && reason == ""
		}
		t.cannotShare(reason)
		t.discard = t.discard || c.Session && (s == nil || !s.outlasts)
		t.settings.shield = t.settings.shield || slices.Contains(shieldedSettings, c.Name)
		t.settings.readOnly = t.settings.readOnly || c.Name == sqlscan.ReadOnly
		t.settings.durability = t.settings.durability || c.Name == synchronousCommit
	}
	return nil
}

// readSettings stores the present values of those that have none stored.
func (t *Tx) readSettings(ctx context.Context, names []string) error {
	names = slices.DeleteFunc(names, func(name string) bool { return t.settings.find(name) != nil })
	if len(names) == 0 || t.aborted() {
		return nil
	}
	values, err := t.querySettings(ctx, selectSettings, names)
	if err != nil {
		return t.cannotRestore(err)
	}
	for i, name := range names {
		t.settings.list = append(t.settings.list, setting{name: name, session: values[i], start: values[i]})
	}
	return nil
}

// changeAnything is for code that oncepost cannot see into.
func (t *Tx) changeAnything() {
	t.settings.shield, t.settings.readOnly, t.settings.durability = true, true, true
	t.settings.find(role).outlasts = true
}

// replace spares the round trip of putting back what a statement is about to
// overwrite, and reports whether the statement can run with the rest still stale.
func (s *settings) replace(changes []sqlscan.Setting) bool {
	// Other settings may need a right that the last message's role lacks.
	anyRoleMaySet := func(name string) bool { return name == role || name == "search_path" || strings.Contains(name, ".") }
	if s.find(role).stale && slices.ContainsFunc(changes, func(c sqlscan.Setting) bool { return !anyRoleMaySet(c.Name) }) {
		return false
	}
	for _, c := range changes {
		if known := s.find(c.Name); known != nil && known.stale {
			known.stale, s.replacing = false, true
		}
	}
	return true
}

// noteSetBy follows a statement without arguments that succeeded.
func (t *Tx) noteSetBy(sql string, tag pgconn.CommandTag) {
	if s := t.known.statement(sql); s != nil && s.OnlySets {
		for _, c := range s.Settings {
			if known := t.settings.find(c.Name); known != nil {
				known.setBy, known.tag = sql, tag
			}
		}
	}
}

// stillInEffect reports whether the statement would only set again what it set for an
// earlier call, as a fixed SET LOCAL ROLE does. If so, this call takes those values over.
func (t *Tx) stillInEffect(sql string) (tag pgconn.CommandTag, is bool) {
	s := t.known.statement(sql)
	if s == nil || !s.OnlySets || t.fatal != nil || t.gone() != nil || t.aborted() || slices.ContainsFunc(s.Settings, func(c sqlscan.Setting) bool {
		known := t.settings.find(c.Name)
		return known == nil || !known.stale || known.setBy != sql
	}) {
		return tag, false
	}
	for _, c := range s.Settings {
		known := t.settings.find(c.Name)
		known.stale, known.changed, tag = false, true, known.tag
	}
	return tag, true
}

// forgetSetBy is for a rollback to a savepoint, which may undo any of them.
func (s *settings) forgetSetBy() {
	for i := range s.list {
		s.list[i].setBy = ""
	}
}

// endCall leaves what the call changed to be put back before the next statement.
func (s *settings) endCall() {
	for i := range s.list {
		known := &s.list[i]
		known.stale, known.changed = known.stale || known.changed, false
	}
	s.replacing = false
}

// restore puts back what earlier calls changed.
func (t *Tx) restore(ctx context.Context) error {
	var names []string
	var values []*string
	for i := range t.settings.list {
		if s := &t.settings.list[i]; s.stale {
			s.stale, names, values = false, append(names, s.name), append(values, s.start)
		}
	}
	if names == nil {
		return nil
	}
	_, err := t.querySettings(ctx, selectAndSet, names, values)
	if err != nil {
		return t.cannotRestore(err)
	}
	return nil
}

// cannotRestore gives up sharing, whatever the error: the call must not go on with another message's settings.
func (t *Tx) cannotRestore(err error) error {
	if code := pg.Code(err); strings.HasPrefix(code, "42") || strings.HasPrefix(code, "22") {
		t.cannotShare("changes a setting that cannot be put back: " + err.Error())
	}
	t.fatal = err
	return err
}

// runShielded runs oncepost's statements with the role and settings that the transaction
// began with, and then gives the user's code back its own, which its deferred triggers need too.
func (t *Tx) runShielded(ctx context.Context, statements func(context.Context) error) error {
	if err := t.gone(); err != nil {
		return err
	}
	err := t.withFirstSettings(ctx, statements)
	if pg.Code(err) == "42501" && t.called {
		// A function or a trigger may have set the role. If a shield does not help, a grant is missing.
		t.known.setsRoleUnseen.Store(!t.settings.shield)
		if !t.settings.shield {
			t.fatal = ErrRestart
			return t.fatal
		}
	}
	if err != nil && !t.aborted() {
		t.fatal = err // or the user's code could go on under oncepost's role
	}
	return err
}

func (t *Tx) withFirstSettings(ctx context.Context, statements func(context.Context) error) error {
	if !t.settings.shield {
		return t.bounded(ctx, statements)
	}
	start := make([]*string, len(shieldedSettings))
	for i, name := range shieldedSettings {
		start[i] = t.settings.find(name).start
	}
	// A round trip of its own, since a batch is parsed, with the role's rights, before any of it runs.
	theirs, err := t.querySettings(ctx, selectAndSet, shieldedSettings, start)
	if err == nil {
		err = t.bounded(ctx, statements)
	}
	if err == nil && !t.aborted() { // otherwise a rollback will bring theirs back
		_, err = t.querySettings(ctx, selectAndSet, shieldedSettings, theirs)
	}
	return err
}

// endSettings keeps what the user's code set for the session from reaching the pool's next user.
func (t *Tx) endSettings(ctx context.Context) error {
	var batch pgx.Batch
	var names []string
	var values []*string
	for _, s := range t.settings.list {
		if s.outlasts {
			names, values = append(names, s.name), append(values, s.session)
		}
	}
	if names != nil {
		// Deferred triggers run now, while the settings are those of the user's code.
		var reply error
		err := t.bounded(ctx, func(ctx context.Context) error {
			_, reply = t.raw.Exec(ctx, `set constraints all immediate`)
			return reply
		})
		if t.refused(reply) {
			return fmt.Errorf("commit: %w", reply)
		} else if err != nil {
			return err
		}
		batch.Queue(setForSession, names, values)
		batch.Queue(`select ` + showWarnings) // the session's own value may hide them again
	}
	if t.settings.durability {
		batch.Queue(keepDurability, t.settings.find(synchronousCommit).session)
	}
	return t.send(ctx, &batch)
}

func (t *Tx) querySettings(ctx context.Context, sql string, arguments ...any) (values []*string, err error) {
	err = t.bounded(ctx, func(ctx context.Context) error {
		var value *string
		rows, _ := t.raw.Query(ctx, sql, arguments...)
		_, err := pgx.ForEachRow(rows, []any{&value, nil}, func() error {
			values, value = append(values, value), nil
			return nil
		})
		return err
	})
	return values, err
}
