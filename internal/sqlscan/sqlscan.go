// Package sqlscan finds what SQL can leave behind in its transaction, apart
// from rows. It reads tokens and does not parse, so it errs towards finding too much.
package sqlscan

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Effects is what a statement, a function's body or an expression may do.
type Effects struct {
	Settings []Setting
	// OnlySets says that it does nothing but give Settings values that depend on no other.
	OnlySets bool
	// isOneWrite says that it is a single INSERT, UPDATE, DELETE or MERGE, or begins with WITH.
	isOneWrite bool
	// Savepoints are its savepoint commands, in order.
	Savepoints []Savepoint
	// Calls are the names that may be functions.
	Calls []string
	// UsesOutbox says that it may read or write events or timers.
	UsesOutbox bool
	// UsesTenant says that it may call a function that needs the message's tenant.
	UsesTenant bool
	// Unshareable says what it does that only the end of the transaction undoes, as in "uses NOTIFY".
	Unshareable string
	// Unreadable says that it runs code which could not be scanned, and may do anything.
	Unreadable bool
}

// Savepoint is a savepoint command.
type Savepoint struct {
	Command SavepointCommand
	Name    string
}

// SavepointCommand is what is done with a savepoint.
type SavepointCommand int

// The commands SAVEPOINT, RELEASE and ROLLBACK TO.
const (
	Define SavepointCommand = iota
	Release
	RollBackTo
)

// Unreadable is the effects of code that cannot be scanned, for the given reason.
func Unreadable(reason string) Effects {
	return Effects{Unshareable: reason, Unreadable: true, UsesOutbox: true, UsesTenant: true}
}

// SQL in a string may run SQL in a string in turn.
const maxNesting = 4

// Scan reads one or more statements of SQL or PL/pgSQL.
func Scan(sql string) Effects {
	var e Effects
	ts := tokenize(sql)
	e.scan(ts, 0)
	e.OnlySets = len(e.Settings) > 0 && onlySets(ts)
	end := slices.IndexFunc(ts, func(t token) bool { return t.isOneOf(";") })
	e.isOneWrite = ts.at(0).isOneOf("insert", "update", "delete", "merge", "with") && (end < 0 || end == len(ts)-1)
	e.Calls = slices.Compact(slices.Sorted(slices.Values(e.Calls)))
	return e
}

// OnlyChangesRows reports whether it is one statement that writes, with no other effect that its text shows.
func (e *Effects) OnlyChangesRows() bool {
	return e.isOneWrite && len(e.Settings)+len(e.Savepoints) == 0 && e.Unshareable == "" && !e.Unreadable
}

// IsStatement tells SQL from the name of a prepared statement, which pgx takes in its place.
func IsStatement(text string) bool {
	ts := tokenize(text)
	return ts.at(0).isOneOf("(", ";") || len(ts) > 1 && !ts[1].isOneOf("-", ".", ":", "/") && ts[0].isOneOf(commands...) ||
		len(ts) == 1 && ts[0].isOneOf("begin", "commit", "end", "rollback", "abort") ||
		len(ts) > 1 && ts[0].is("select") && strings.ContainsAny(text, " \t\r\n")
}

var commands = strings.Fields(`abort alter analyze begin call close cluster comment commit copy create deallocate declare delete
	discard do drop end execute explain fetch grant insert listen load lock merge move notify prepare refresh reindex release reset
	revoke rollback savepoint select set show start table truncate unlisten update values with`)

func (e *Effects) scan(ts tokens, nesting int) {
	for i, t := range ts {
		if !t.isName() {
			continue
		}
		before, after := ts.at(i-1), ts[i+1:]
		// THEN and ELSE come before a value in CASE, before DO NOTHING in MERGE, and before a command in PL/pgSQL.
		inBranch := before.isOneOf("then", "else") && after.at(0).isName() &&
			!after[0].isOneOf("end", "when", "else", "and", "or", "is", "nothing")
		if i == 0 || inBranch || before.isOneOf(";", "begin", "loop") || t.is("do") && after.at(0).kind == literal {
			e.command(t, after, nesting)
		}
		if after.at(0).is("(") {
			e.call(t.text, after[1:])
		}
		switch {
		case t.text == "outbox", t.text == "timer":
			e.UsesOutbox = true
		case t.text == "pg_settings" && (before.is("update") || ts.at(i-3).is("update")):
			e.set(Setting{Session: true})
		case before.isOneOf("when", "or") && after.at(0).isOneOf("then", "or") && t.isOneOf(contentionConditions...),
			t.is("sqlstate") && before.isOneOf("when", "or") && contentionCode.MatchString(after.at(0).text):
			e.unshareable("catches errors that sharing can cause, such as a deadlock")
		case t.is("execute") && !before.is("."):
			e.execute(after, nesting)
		}
	}
}

// An exception handler for one of these would hide that the batch lost a race for a lock.
var (
	contentionConditions = strings.Fields(`others lock_not_available object_not_in_prerequisite_state
		deadlock_detected transaction_rollback out_of_memory insufficient_resources`)
	contentionCode = regexp.MustCompile(`^(55P03|55000|40P01|40000|53200|53000)$`)
)

// command looks at a statement by its first word.
func (e *Effects) command(first token, rest tokens, nesting int) {
	switch {
	case first.is("set"):
		e.setCommand(rest)
	case first.is("reset"):
		e.set(Setting{Name: settingName(rest, true), Session: true})
	case first.is("discard"):
		e.set(Setting{Session: true})
	case first.is("notify"):
		e.unshareable(usesNotify)
	case first.is("savepoint"):
		e.Savepoints = append(e.Savepoints, Savepoint{Define, rest.at(0).text})
	case first.is("release"):
		e.Savepoints = append(e.Savepoints, Savepoint{Release, savepointName(rest)})
	case first.is("rollback"):
		if rest.at(0).isOneOf("work", "transaction") {
			rest = rest[1:]
		}
		if rest.at(0).is("to") {
			e.Savepoints = append(e.Savepoints, Savepoint{RollBackTo, savepointName(rest[1:])})
		}
	case first.is("do"):
		e.do(rest, nesting)
	}
}

func savepointName(ts tokens) string {
	if ts.at(0).is("savepoint") && ts.at(1).isName() {
		return ts[1].text
	}
	return ts.at(0).text
}

// PostgreSQL delivers equal notifications of one transaction only once.
const usesNotify = "uses NOTIFY"

func (e *Effects) call(name string, arguments tokens) {
	switch name {
	case "set_config":
		e.setConfig(arguments)
	case "pg_notify":
		e.unshareable(usesNotify)
	default:
		usesTimers := name == "schedule" || name == "cancel"
		e.UsesTenant = e.UsesTenant || usesTimers || name == "enqueue_effect" || name == "cancel_effect"
		e.UsesOutbox = e.UsesOutbox || usesTimers || name == "enqueue"
		e.Calls = append(e.Calls, name)
	}
}

func (e *Effects) do(ts tokens, nesting int) {
	body, language := ts.at(0), ts.at(2)
	if body.is("language") {
		body, language = ts.at(2), ts.at(1)
	} else if !ts.at(1).is("language") {
		language.text = "plpgsql"
	}
	if body.kind != literal || language.text != "plpgsql" || nesting == maxNesting {
		e.unreadable("runs a DO block that oncepost cannot read")
		return
	}
	e.scan(tokenize(body.text), nesting+1)
}

// execute reads dynamic SQL that is a whole literal, or that begins with a
// command which shows what the rest can only be: a write or a setting.
func (e *Effects) execute(ts tokens, nesting int) {
	text, whole := ts.at(0), ts.at(1).isOneOf(";", "into", "using", "loop")
	if text.is("format") && ts.at(1).is("(") {
		text, whole = ts.at(2), false
	}
	inner := tokenize(text.text)
	if text.kind != literal || nesting == maxNesting ||
		!whole && !inner.at(0).isOneOf("insert", "update", "delete", "merge", "truncate", "set") {
		e.unreadable("runs SQL that is put together at run time")
		return
	}
	from := len(e.Settings)
	for _, part := range ts {
		if part.is(";") {
			break
		}
		if part.kind == literal || part.kind == escapedLiteral {
			e.scanPart(tokenize(part.text), part == text, nesting+1)
		}
	}
	for i := from; i < len(e.Settings); i++ {
		e.Settings[i].Parameter = 0 // it counts the values after USING
	}
}

// scanPart reads one of the strings that dynamic SQL is made of. Only the first begins with a command.
func (e *Effects) scanPart(ts tokens, first bool, nesting int) {
	if !first {
		ts = slices.Insert(ts, 0, token{symbol, "|"})
	}
	e.scan(ts, nesting)
}

func (e *Effects) unshareable(reason string) { e.Unshareable = cmp.Or(e.Unshareable, reason) }

func (e *Effects) unreadable(reason string) {
	e.unshareable(reason)
	e.Unreadable, e.UsesOutbox, e.UsesTenant = true, true, true
}
