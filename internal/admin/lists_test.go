package admin_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// Each list is changed from its first item on. What it then shows of its last proves that it was not read whole.
func TestEffectsAndTheAuditAreListedAPageAtATime(t *testing.T) {
	f := newFixture(t)
	testenv.Exec(t, f.pool, `
		insert into oncepost.effect (key, kind, created_at) select 'k' || n, 'before', now() + n * interval '1 s' from generate_series(1, 1300) n;
		insert into oncepost.audit (actor, action, subject, reason) select 'before', 'prune', 'k' || n, '' from generate_series(1, 1300) n`)
	var listed, want []string
	var last string
	note := func(key, text string) error {
		if listed, last = append(listed, key), text; len(listed)%1200 == 1 {
			testenv.Exec(t, f.pool, `update oncepost.effect set kind = kind || '+'; update oncepost.audit set actor = actor || '+'`)
		}
		return nil
	}

	more, err := f.Effects(t.Context(), admin.EffectFilter{}, 1200, func(e admin.Effect) error { return note(e.Key, e.Kind) })
	require.NoError(t, err)
	require.True(t, more)
	require.Equal(t, "before+", last)
	require.NoError(t, f.Audit(t.Context(), admin.AuditFilter{Limit: 1200}, func(e admin.AuditEntry) error { return note(e.Subject, e.Actor) }))
	require.Equal(t, "before++", last)

	for _, first := range []int{1, 101} {
		for n := range 1200 {
			want = append(want, fmt.Sprint("k", first+n))
		}
	}
	require.Equal(t, want, listed)
}
