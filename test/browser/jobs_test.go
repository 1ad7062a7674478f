package browser

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestErasingAKeyLeavesNoContentAndStillStopsRepeats(t *testing.T) {
	s := newShop(t)
	applied := s.record("o-1", `{"id": "o-1", "total": 5, "card": "visa", "remind": true, "note": "Ada Lovelace"}`)
	s.produce(applied)
	s.send(order{ID: "o-1", Total: 6, Item: "teapot", Note: "Ada Lovelace"}, order{ID: "o-2", Total: 7, Note: "Bob"})
	s.await(2, `invoice where paid or order_id = 'o-2'`)
	s.await(0, `oncepost.outbox`)

	b := s.signIn(onCall)
	b.search("o-1")
	require.Contains(t, eval[string](b, `document.body.textContent`), "Ada Lovelace")
	b.click("Erase…")
	b.click("Show what would be erased")
	b.sees(`the key "o-1" in every tenant`, "remind/o-1")
	b.confirm("Erase", "request 2026-114")

	b.open("/story?key=o-1")
	require.NotContains(t, eval[string](b, `document.body.textContent`), "Ada Lovelace")
	require.Zero(t, s.rows(`oncepost.quarantine`)+s.rows(`oncepost.timer`)+s.rows(`oncepost.effect where payload is not null`))
	b.search("o-2")
	require.Contains(t, eval[string](b, `document.body.textContent`), "Bob")

	s.produce(applied)
	s.send(order{ID: "o-3", Total: 8})
	s.await(1, `invoice where order_id = 'o-3'`)
	require.Equal(t, []string{"o-1:5", "o-2:7", "o-3:8"}, s.invoiced())
}

func TestAConsumerIsSoughtResetAndRemoved(t *testing.T) {
	s := newShop(t)
	s.send(order{ID: "o-1", Total: 5}, order{ID: "o-2", Total: 6})
	s.await(2, `invoice`)
	b := s.signIn(fixer)
	b.click("billing")
	b.navigate(http.StatusConflict, b.press("Reset…", ""))
	b.sees("worker")

	s.stopWorker()
	s.send(order{ID: "o-3", Total: 7})
	b.open("/")
	b.sees("billing has no worker, and a lag of 1")
	b.click("See partitions")
	b.fill("Move to", "latest")
	b.click("Move…")
	b.confirm("Move", "o-3 was a test")
	require.Equal(t, 1, s.rows(`oncepost.consumer_position where next_offset = 3`))

	b.open("/consumer?consumer=billing")
	b.click("Reset…")
	b.sees("again")
	b.confirm("Reset", "rebuild the invoices")
	s.exec(`truncate invoice`)
	s.startWorker()
	s.await(3, `invoice`)
	require.Equal(t, []string{"o-1:5", "o-2:6", "o-3:7"}, s.invoiced())

	s.stopWorker()
	b.open("/consumer?consumer=billing")
	b.click("Remove…")
	b.confirm("Remove", "retired")
	b.click("Back to Consumers")
	b.sees("No consumer has started")
	require.Zero(t, s.rows(`oncepost.consumer_inbox`))
}

func TestHeldEventsAreDiscardedOrSent(t *testing.T) {
	s := newShop(t)
	missing := testenv.Name(t, "receipts")
	s.send(order{ID: "o-1", Total: 5, Topic: missing}, order{ID: "o-2", Total: 6, Topic: missing})
	s.await(2, `oncepost.outbox where held`)

	b := s.signIn(fixer)
	b.click("See holds")
	b.sees(missing, "the whole topic", "2 events")
	b.click("Discard first…")
	b.confirm("Discard", "o-1 was cancelled")
	b.click("Back to Outbox")
	b.click("Retry…")
	b.confirm("Retry", "the topic is on its way")
	s.kafka.CreateTopic(t, missing, 1)
	t.Cleanup(func() { deleteTopic(t, s, missing) })
	require.Equal(t, "o-2", string(testenv.Consume(t, missing, 1)[0].Key))
}

func TestLostEventsAreFoundAndRepublished(t *testing.T) {
	s := newShop(t)
	s.send(order{ID: "o-1", Total: 5}, order{ID: "o-2", Total: 6})
	delivered := testenv.Consume(t, s.invoices, 2)
	s.await(0, `oncepost.outbox`)
	deleteTopic(t, s, s.invoices)
	s.kafka.CreateTopic(t, s.invoices, 1)

	b := s.signIn(fixer)
	b.open("/outbox")
	b.click("Verify and republish")
	b.fill("Topic", s.invoices)
	b.navigate(http.StatusOK, b.clickOn(b.find("form button", "Verify", "")))
	b.awaitText("#run", "Events are lost")
	require.Equal(t, "2", b.text(`td[data-label="Lost"]`))
	b.checkAccessibility()
	b.click("Republish what is lost…")
	b.confirm("Republish", "the topic was deleted by mistake")
	for i, again := range testenv.Consume(t, s.invoices, 2) {
		require.Equal(t, delivered[i].Headers, again.Headers)
		require.Equal(t, delivered[i].Value, again.Value)
	}
}

func deleteTopic(t *testing.T, s *shop, topic string) {
	t.Helper()
	brokers := kadm.NewClient(s.producer)
	must(brokers.DeleteTopic(s.producer.Context(), topic))
	testenv.Eventually(t, "the topic is gone", func() bool { return !must(brokers.ListTopics(s.producer.Context())).Has(topic) })
}

func TestTimersAreFiredAndCancelled(t *testing.T) {
	s := newShop(t)
	s.send(order{ID: "o-1", Total: 5, Remind: true}, order{ID: "o-2", Total: 6, Remind: true})
	s.await(2, `oncepost.timer`)

	b := s.signIn(fixer)
	b.click("2 waiting")
	b.click("remind/o-1")
	b.click("Cancel…")
	b.confirm("Cancel the timer", "paid by phone")
	b.click("Back to Timers")
	b.click("remind/o-2")
	b.click("Fire now…")
	b.confirm("Fire now", "the customer asked")
	require.Equal(t, "o-2", string(testenv.Consume(t, s.invoices, 3)[2].Key))
	require.Zero(t, s.rows(`oncepost.timer`))
}

func TestAnUnknownPaymentIsResolvedAndEffectsArePausedAndResumed(t *testing.T) {
	s := newShop(t)
	s.send(order{ID: "o-1", Total: 5, Card: "silent"})
	s.await(1, `oncepost.effect where state = 'unknown'`)

	b := s.signIn(onCall)
	b.click("Review")
	b.click("payment")
	b.sees("no answer from the provider")
	b.fill("The provider's answer", `{"charge": "ch_1"}`)
	b.click("It acted…")
	b.confirm("Resolve", "seen in the provider's dashboard")
	s.await(1, `invoice where paid`)
	require.JSONEq(t, `{"charge": "ch_1"}`, string(testenv.Value[[]byte](t, s.pool, `select answer from oncepost.effect`)))

	b.open("/effects")
	b.click("Pause all effects…")
	b.confirm("Pause", "the provider's maintenance")
	s.send(order{ID: "o-2", Total: 6, Card: "visa"})
	s.await(1, `oncepost.effect where state = 'pending'`)
	b.open("/")
	require.True(t, strings.HasPrefix(b.text("#stage-effects dl"), "Lag\npaused\nBacklog\n1"), b.text("#stage-effects dl"))
	b.clickIn("Effects are paused", "Resume…")
	b.confirm("Resume", "it is over")
	s.await(2, `invoice where paid`)
}
