package pgproxy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

var (
	beginPattern    = regexp.MustCompile(`^\s*(begin|start\s+transaction)\b`)
	commitPattern   = regexp.MustCompile(`(^|;)\s*commit\s*;?\s*$`)
	rollbackPattern = regexp.MustCompile(`^\s*rollback\s*;?\s*$`)
	blankPattern    = regexp.MustCompile(`^\s*(--[^\n]*|;)?\s*$`) // a driver's ping
)

// statement is SQL, classified once when it is parsed.
type statement struct {
	text                             string // in lower case
	begins, commits, rollsBack, idle bool
}

func classify(sql string) statement {
	text := strings.ToLower(sql)
	return statement{
		text: text, begins: beginPattern.MatchString(text), commits: commitPattern.MatchString(text),
		rollsBack: rollbackPattern.MatchString(text), idle: blankPattern.MatchString(text),
	}
}

// step is what one client message asks of the server.
type step struct {
	ran       statement
	runs      bool
	commits   bool
	implicit  bool // the commit has no COMMIT statement
	endsRound bool // the server will answer with ReadyForQuery
}

// transaction follows a connection from the client's messages alone, because a
// pipeline sends its COMMIT before any reply has come.
type transaction struct {
	prepared, portals map[string]statement
	inBlock           bool // between BEGIN and its end
	working           bool // has run a statement
	matched           []*Fault
}

func (t *transaction) observe(f frame) (step, error) {
	var s step
	switch f.kind() {
	case clientParse:
		var parse pgproto3.Parse
		err := parse.Decode(f.body())
		t.prepared[parse.Name] = classify(parse.Query)
		return s, err
	case clientBind:
		var bind pgproto3.Bind
		err := bind.Decode(f.body())
		t.portals[bind.DestinationPortal] = t.prepared[bind.PreparedStatement]
		return s, err
	case clientExecute:
		var execute pgproto3.Execute
		if err := execute.Decode(f.body()); err != nil {
			return s, err
		}
		s = t.run(t.portals[execute.Portal])
	case clientQuery:
		var query pgproto3.Query
		if err := query.Decode(f.body()); err != nil {
			return s, err
		}
		s = t.run(classify(query.String))
		s.endsRound = true
	case clientSync:
		s.endsRound = true
	}
	if s.endsRound && !t.inBlock && t.working {
		s.commits, s.implicit, t.working = true, true, false
	}
	return s, nil
}

func (t *transaction) run(ran statement) step {
	if ran.idle {
		return step{}
	}
	if ran.rollsBack {
		t.reset()
		return step{}
	}
	t.inBlock, t.working = (t.inBlock || ran.begins) && !ran.commits, !ran.commits
	return step{ran: ran, runs: true, commits: ran.commits}
}

func (t *transaction) noteMatch(f *Fault) {
	if !slices.Contains(t.matched, f) {
		t.matched = append(t.matched, f)
	}
}

// takeAtCommit returns the fault that fires at this commit, or nil.
func (t *transaction) takeAtCommit() *Fault {
	defer t.reset()
	for _, f := range t.matched {
		if f.take() {
			return f
		}
	}
	return nil
}

func (t *transaction) reset() { t.inBlock, t.working, t.matched = false, false, nil }
