package requests_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
	"github.com/oncepost/oncepost/test/kit"
)

func TestALedgerWithNoRetentionFlagKeepsWhatIsStored(t *testing.T) {
	l := newLedger(t)
	s := serve(t, l, rig.Args("--retention", "8760h"))
	s.expect(201, credit)
	s.expect(201, change(owner, "expired", "acc-1", `{"delta": 1}`))
	testenv.Eventually(t, "the retention is stored", func() bool { return l.Count(`oncepost.consumer_retention`) == 2 })
	s.Terminate()
	l.Exec(`update oncepost.inbox_batch b set received_at = now() - case message_id when 'k' then interval '100 days' else '400 days' end
		from oncepost.consumer_inbox where batch = b.id`)

	s = serve(t, l)
	testenv.Eventually(t, "the server has pruned", func() bool { return l.Count(`oncepost.receipt where message_id = 'expired'`) == 0 })
	l.Worker(rig.Args("--provider-url", kit.NewProvider(t, kit.ProviderConfig{}).URL))
	s.expect(201, change(owner, "payout", "acc-1", `{"delta": -1, "payout_to": "bank"}`))
	testenv.Eventually(t, "the payout has finished", func() bool { return l.Count(`oncepost.effect where finished_at is not null`) == 1 })

	require.Equal(t, 1, l.Count(`oncepost.effect where keep_until > now() + interval '729 days'`), "a payout outlives its receipt")
	require.Equal(t, 2, l.Count(`oncepost.consumer_retention where retention = '8760h'`))
	s.expect(200, credit)
	requireAccount(t, l, "acc-1", 30, 3)
}
