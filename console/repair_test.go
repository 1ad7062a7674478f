package console_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/console/internal/repair"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// repair plans and confirms.
func (s *site) repair(path, arguments string) string {
	s.t.Helper()
	_, confirmation := s.plan(onCall, path, arguments)
	return s.must(onCall, post, path, confirmation)
}

// One shop serves them all, since it is slow to set up.
func TestEveryRepairDoesItsWorkUnderTheTokensName(t *testing.T) {
	t.Parallel()
	s := newShopSite(t)
	s.repairQuarantine()
	s.repairTimersAndEffects()
	s.repairOutbox()
	s.erase()
	s.stopShop()
	s.stopRelay()
	s.movePositions()
	s.changeConsumers()
	s.changeDatabase()

	var kinds []string
	for _, definition := range repair.Definitions {
		kinds = append(kinds, string(definition.Kind))
	}
	require.ElementsMatch(t, kinds, testenv.Column[string](t, s.pool, `select distinct kind from oncepost.console_repair where failure is null`))
	require.ElementsMatch(t, kinds, testenv.Column[string](t, s.pool,
		`select replace(action, ' ', '-') from oncepost.audit where actor = 'on-call' and reason = 'a test' union select 'outbox-verify'`))
}

func (s *shopSite) repairQuarantine() {
	const shipped = `select shipments = 1 from shop_order where id = `
	s.repair(s.recordOf("place-1013")+"/edit", `"value": "{\"action\": \"place\", \"order\": \"order-1013\", \"total\": 7}", "remove_header": "NOTE"`)
	s.await(shipped + `'order-1013' and total = 7`)

	s.exec(`alter table shop_order drop constraint shop_order_total_check`)
	cause := decode[struct {
		ID string `json:"cause_id"`
	}](s.t, s.get(reader, s.recordOf("place-1025"))).ID
	require.JSONEq(s.t, `{"marked": 3}`, s.repair("/quarantine/retry", fmt.Sprintf(`"cause_id": %q`, cause)))
	s.await(shipped + `'order-1027'`)

	require.JSONEq(s.t, `{"discarded": 2}`, s.repair("/quarantine/discard", `"key": "order-1021"`))
	require.Contains(s.t, s.get(reader, "/messages/place-1021"), `"outcome":"discarded"`)
}

func (s *shopSite) repairTimersAndEffects() {
	s.repair("/timers/expire-order-1004/cancel", ``)
	event := decode[struct {
		ID string `json:"event_id"`
	}](s.t, s.repair("/timers/expire-order-1005/fire", ``)).ID
	s.await(`exists (select from oncepost.outbox_delivery where '` + event + `' = any(event_ids))`)
	require.Zero(s.t, s.count(`oncepost.timer where name in ('expire-order-1004', 'expire-order-1005')`))

	s.repair("/effects/pause", ``)
	require.Contains(s.t, s.get(reader, "/status"), "effects-paused")
	s.repair(s.effectNamed("charge-order-1007")+"/resolve", `"as": " Succeeded", "answer": "paid"`)
	s.refuses(http.StatusConflict, "has its answer", repairer, post, s.effectNamed("charge-order-1007")+"/resolve", `{"as": "declined", "reason": "a test"}`)
	require.JSONEq(s.t, `{"retried": 1}`, s.repair(s.effectNamed("charge-order-1008")+"/retry", ``))
	s.repair("/effects/resume", ``)
	s.await(`select state = 'succeeded' and answer = 'paid' from oncepost.effect where name = 'charge-order-1007'`)
	s.await(`select attempts = 3 from oncepost.effect where name = 'charge-order-1008'`)
}

func (s *shopSite) repairOutbox() {
	require.JSONEq(s.t, `{"discarded": 1}`, s.repair("/outbox/holds/"+s.text(`select min(id) from oncepost.outbox_hold`)+"/discard", `"all_events": true`))
	require.JSONEq(s.t, `{"holds": 1}`, s.repair("/outbox/retry", `"all": true`))
	s.await(`(select count(*) from oncepost.outbox) = 1`)

	require.Contains(s.t, s.must(reader, post, "/outbox/verify", fmt.Sprintf(`{"topic": %q}`, s.shop.Invoices)), `"lost":0`)
	copies := testenv.Topic(s.t, 1)
	sent := decode[struct{ Sent int }](s.t, s.repair("/outbox/republish", fmt.Sprintf(`"topic": %q, "since": "1h", "to_topic": %q`, s.shop.Invoices, copies))).Sent
	require.Len(s.t, testenv.ConsumeAll(s.t, copies), len(testenv.ConsumeAll(s.t, s.shop.Invoices)))
	require.Positive(s.t, sent)
}

func (s *shopSite) erase() {
	summary, _ := s.plan(repairer, "/erase", `"tenant": "default"`)
	require.Contains(s.t, summary, `every key of the tenant "default"`)
	summary, erase := s.plan(repairer, "/erase", `"key": "order-1016"`)
	require.Contains(s.t, summary, `the key "order-1016" in every tenant`)
	s.exec(`select oncepost.schedule('later', now() + '1 hour', 'orders', 'Expired', 'order-1016', '{}')`)
	s.refuses(http.StatusConflict, "still stored", onCall, post, "/erase", erase)
	require.Zero(s.t, s.count(`oncepost.quarantine where key = 'order-1016'`))
	require.Equal(s.t, 1, s.count(`oncepost.timer where name = 'later'`), "work that came after the plan is left alone")

	require.True(s.t, hasMarker(s.get(support, "/keys/order-1002")))
	require.Contains(s.t, s.repair("/erase", `"key": "order-1002"`), `"finished":true`)
	require.False(s.t, hasMarker(s.get(support, "/keys/order-1002")))
	require.Zero(s.t, s.count(`oncepost.console_repair r where r::text like '%order-1002%'`))
}

func (s *shopSite) movePositions() {
	position := func() int64 {
		return testenv.Value[int64](s.t, s.pool, `select next_offset from oncepost.consumer_position`)
	}
	was := position()
	testenv.Produce(s.t, &kgo.Record{Topic: s.shop.Commands})
	_, seek := s.plan(onCall, "/consumers/orders/seek", `"to": "latest"`)
	testenv.Produce(s.t, &kgo.Record{Topic: s.shop.Commands})
	s.must(onCall, post, "/consumers/orders/seek", seek)
	require.Equal(s.t, was+1, position(), "a record that came after the plan is not skipped")

	// What a worker and a relay would store.
	s.exec(`update oncepost.consumer_position set pause_reason = 'gap', pause_detail = '', resume_topic_id = topic_id, resume_offset = next_offset + 1`)
	s.repair("/consumers/orders/accept-gap", ``)
	require.Equal(s.t, was+2, position())
	s.exec(`update oncepost.consumer_position set pause_reason = 'failures', pause_detail = ''`)
	s.repair("/consumers/orders/resume", `"allow": 5`)
	require.Zero(s.t, s.count(`oncepost.consumer_position where pause_reason is not null`))
	s.exec(`insert into oncepost.outbox_mark values ('gone', gen_random_uuid(), 0, 0, 0, now(), now(), 'the topic was deleted')`)
	s.repair("/outbox/accept-loss", `"topic": "gone"`)
	require.NotContains(s.t, s.get(reader, "/status"), "events-lost")
}

func (s *shopSite) changeConsumers() {
	s.exec(`update oncepost.inbox_batch set received_at = received_at - interval '1 year' where consumer = 'checkout'`)
	require.Contains(s.t, s.repair("/prune", `"consumer": "checkout"`), `"receipts":1`)

	testenv.Eventually(s.t, "the worker to leave its group", func() bool { return s.workers() == 0 })
	s.repair("/consumers/orders/rename", `"to": "sales"`)
	require.Contains(s.t, s.get(reader, "/messages/place-1002"), `"consumer":"sales"`)
	s.repair("/consumers/sales/bind", fmt.Sprintf(`"group": %q`, testenv.Name(s.t, "group")))
	require.Equal(s.t, 2, s.count(`oncepost.consumer_group where consumer = 'sales'`))

	s.refuses(http.StatusBadRequest, "keep or repeat", onCall, post, "/consumers/sales/reset", `{"reason": "a test"}`)
	s.repair("/consumers/sales/reset", `"effects": "keep"`)
	require.Zero(s.t, s.count(`oncepost.consumer_inbox`)+s.count(`oncepost.consumer_position where next_offset > 0`))
	s.repair("/consumers/sales/remove", ``)
	require.Zero(s.t, s.count(`oncepost.consumer_position`))
}

func (s *shopSite) changeDatabase() {
	const takeForACopy = `update oncepost.installation set copy_cause = 'it was restored from a dump'`
	s.exec(takeForACopy)
	s.repair("/database/replace", `"nothing_lost": true`)
	require.NotContains(s.t, s.get(reader, "/status"), "database-copied")
	s.exec(takeForACopy)
	original := s.text(`select id from oncepost.installation`)
	require.Contains(s.t, s.repair("/database/detach", ``), `"original_id":"`+original)
	require.Zero(s.t, s.count(`oncepost.timer`))
}
