package sqlscan

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Setting is a run-time parameter that SQL changes. The role is one.
type Setting struct {
	// Name is in lower case. It is empty if the text does not tell it.
	Name string
	// Parameter is n if the name is the argument $n.
	Parameter int
	// Session says that the value may outlast the transaction.
	Session bool
}

// ReadOnly is the name given to whatever SET TRANSACTION changes.
const ReadOnly = "transaction_read_only"

var validName = regexp.MustCompile(`^[\pL_][\pL\d_$]*(\.[\pL_][\pL\d_$]*)*$`)

// SettingName folds a name as PostgreSQL does. It returns "" for text that is no name.
func SettingName(text string) string {
	if !validName.MatchString(text) {
		return ""
	}
	return lowerASCII(text)
}

func (e *Effects) set(s Setting) {
	// The seed cannot be read, so it cannot be put back. The SQL function enqueue changes
	// oncepost.claim and the keys' settings only after a claim. One from SQL gets a transaction
	// of its own, and one from Go starts the keys afresh.
	if s.Name != "seed" && s.Name != "oncepost.claim" && !strings.HasPrefix(s.Name, "oncepost.key_") {
		e.Settings = append(e.Settings, s)
	}
}

// setCommand reads what follows SET.
func (e *Effects) setCommand(ts tokens) {
	local := ts.at(0).is("local") && !ts.at(1).is(".")
	if local || ts.at(0).is("session") && !ts.at(1).isOneOf(".", "authorization") {
		ts = ts[1:]
	}
	switch {
	case ts.at(0).is("constraints") && !ts.at(1).is("."):
		e.unshareable("uses SET CONSTRAINTS")
	case ts.at(0).is("transaction") && !ts.at(1).is("."):
		e.set(Setting{Name: ReadOnly})
	default:
		e.set(Setting{Name: settingName(ts, false), Session: !local})
	}
}

// Settings with a syntax of their own, by its first word.
var keywordSettings = map[token]Setting{
	{word, "role"}: {Name: "role"}, {word, "session"}: {Name: "session_authorization"}, {word, "schema"}: {Name: "search_path"},
	{word, "time"}: {Name: "timezone"}, {word, "names"}: {Name: "client_encoding"}, {word, "xml"}: {Name: "xmloption"},
}

// settingName reads the name after SET or RESET. What follows it shows whether
// it is whole, or the first part of a string that is put together at run time.
func settingName(ts tokens, reset bool) string {
	if setting, is := keywordSettings[ts.at(0)]; is && !ts.at(1).is(".") {
		return setting.Name
	}
	var parts []string
	for ; ts.at(0).isName(); ts = ts[2:] {
		parts = append(parts, ts[0].text)
		next := ts.at(1)
		if next.isOneOf("=", "to", "from") || reset && !ts[0].is("all") && (next.kind == end || next.is(";")) {
			return SettingName(strings.Join(parts, "."))
		}
		if !next.is(".") {
			break
		}
	}
	return ""
}

// setConfig reads what follows "set_config(".
func (e *Effects) setConfig(ts tokens) {
	setting := Setting{Session: true}
	if arguments := splitArguments(ts); len(arguments) == 3 {
		switch name := withoutCast(arguments[0]); name.kind {
		case literal:
			setting.Name = SettingName(name.text)
		case parameter:
			setting.Parameter, _ = strconv.Atoi(name.text)
		default:
		}
		isLocal := withoutCast(arguments[2])
		setting.Session = !isLocal.is("true") && (isLocal.kind != literal || !slices.Contains([]string{"t", "true", "on"}, lowerASCII(isLocal.text)))
	}
	e.set(setting)
}

// Longer argument lists are not read, so that nested calls cannot make a scan quadratic.
const maxArgumentTokens = 1000

// splitArguments reads up to the parenthesis that closes a call.
func splitArguments(ts tokens) (arguments []tokens) {
	depth, from := 0, 0
	for i, t := range ts[:min(len(ts), maxArgumentTokens)] {
		switch {
		case t.isOneOf("(", "["):
			depth++
		case depth > 0 && t.isOneOf(")", "]"):
			depth--
		case depth == 0 && t.is(","):
			arguments, from = append(arguments, ts[from:i]), i+1
		case t.is(")"):
			return append(arguments, ts[from:i])
		}
	}
	return nil
}

// withoutCast returns the one token of x or x::type, and the end token for any other expression.
func withoutCast(ts tokens) token {
	if len(ts) == 1 || len(ts) == 4 && ts[1].is(":") && ts[2].is(":") {
		return ts[0]
	}
	return token{}
}

// onlySets accepts SET commands, and selects of nothing but set_config on constants and parameters.
func onlySets(ts tokens) bool {
	var first token
	for i, t := range ts {
		before := ts.at(i - 1)
		if i == 0 || before.is(";") {
			first = t
		}
		switch {
		case t.is(";"):
		case t.is("from"), !first.isOneOf("set", "select"):
			return false
		case first.is("set"):
		case t.is("("):
			if !before.is("set_config") {
				return false
			}
		case t.isName():
			if !t.isOneOf("select", "pg_catalog", "set_config", "true", "false", "as") && !before.isOneOf(":", "@", "as") {
				return false
			}
		}
	}
	return true
}
