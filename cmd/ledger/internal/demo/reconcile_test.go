package demo

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/fakeprovider"
)

func TestReconcilingNoticesEveryKindOfMismatch(t *testing.T) {
	const payer = "acc-payer"
	s := newScript(1000)
	passes := func(spoil func(*observed)) bool {
		o := observed{
			balances: maps.Clone(s.balances), events: maps.Clone(s.events), quarantined: quarantined,
			charges: []fakeprovider.Payout{{Amount: payoutAmount}}, dropped: 1,
		}
		o.events[payer] = slices.Clone(o.events[payer])
		spoil(&o)
		return !slices.ContainsFunc(s.compare(o), func(f finding) bool { return !f.ok })
	}
	require.True(t, passes(func(*observed) {}))
	for name, spoil := range map[string]func(*observed){
		"a wrong balance":      func(o *observed) { o.balances[payer]++ },
		"a lost event":         func(o *observed) { o.events[payer] = o.events[payer][1:] },
		"an invented event":    func(o *observed) { o.events["stranger"] = []string{"m-1 AccountCredited"} },
		"events out of order":  func(o *observed) { slices.Reverse(o.events[payer]) },
		"a lost broken record": func(o *observed) { o.quarantined-- },
		"a second charge":      func(o *observed) { o.charges = append(o.charges, o.charges[0]) },
		"no dropped reply":     func(o *observed) { o.dropped = 0 },
	} {
		require.False(t, passes(spoil), name)
	}
}
