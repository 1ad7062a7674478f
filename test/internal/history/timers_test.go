package history_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/test/internal/history"
)

func TestEachTimerMustFireOnceOrBeStopped(t *testing.T) {
	type (
		changes = []history.TimerChange
		events  = []history.TimerEvent
	)
	due := time.Unix(100, 0)
	before, after := due.Add(-time.Second), due.Add(time.Second)
	schedule := history.TimerChange{Name: "n", EventID: "e", Due: due}
	stopped, tooLate := history.TimerChange{Name: "n", Stopped: true}, history.TimerChange{Name: "n"}
	move := func(at time.Time) history.TimerChange {
		return history.TimerChange{Name: "n", EventID: "moved", Due: due, Done: at}
	}
	fired, moved := history.TimerEvent{ID: "e", Fired: due}, history.TimerEvent{ID: "moved", Fired: after}
	for name, c := range map[string]struct {
		changes       changes
		events        events
		transactional bool
		want          []history.Kind
	}{
		"fired":                     {changes: changes{schedule}, events: events{fired}},
		"sent twice":                {changes: changes{schedule}, events: events{fired, fired}},
		"cancelled":                 {changes: changes{schedule, stopped, tooLate}},
		"cancelled too late":        {changes: changes{schedule, tooLate}, events: events{fired}},
		"moved too late":            {changes: changes{schedule, move(after)}, events: events{fired, moved}},
		"moved just in time":        {changes: changes{schedule, move(after)}, events: events{moved}},
		"both":                      {changes: changes{schedule, stopped}, events: events{fired}, want: []history.Kind{history.Invented}},
		"neither":                   {changes: changes{schedule, tooLate}, want: []history.Kind{history.Lost}},
		"never fired":               {changes: changes{schedule}, want: []history.Kind{history.Lost}},
		"moved, yet fired":          {changes: changes{schedule, move(before)}, events: events{fired, moved}, want: []history.Kind{history.Invented}},
		"stopped twice":             {changes: changes{schedule, stopped, stopped}, want: []history.Kind{history.Invented}},
		"never scheduled":           {events: events{fired}, want: []history.Kind{history.Invented}},
		"early":                     {changes: changes{schedule}, events: events{{ID: "e", Fired: before}}, want: []history.Kind{history.Early}},
		"fired twice":               {changes: changes{schedule}, events: events{fired, {ID: "e", Fired: after}}, want: []history.Kind{history.Doubled}},
		"sent twice, transactional": {changes: changes{schedule}, events: events{fired, fired}, transactional: true, want: []history.Kind{history.Doubled}},
	} {
		report := history.Check(history.History{TimerChanges: c.changes, TimerEvents: c.events, Transactional: c.transactional})
		require.Equal(t, c.want, slices.Collect(maps.Keys(report.Violations)), "%s: %s", name, report)
	}
}
