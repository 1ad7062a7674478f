package requests_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

var unfitTexts = []string{`null`, `"a\r\nb"`, `"a\tb"`, `"\u001b[2J"`, `"a\u007f"`, `"a\u0085"`, `"a\u2028"`, `"\u202ea"`}

func TestNullAndControlCharactersAreNoDestinationOrExecutor(t *testing.T) {
	l := newLedger(t)
	s := serve(t, l)
	s.expect(201, credit)
	intent := s.expect(201, approve(owner, "approval", `{"account_id": "acc-1", "delta": -5}`)).ID
	for _, text := range unfitTexts {
		payout := `{"account_id": "acc-1", "delta": -5, "payout_to": ` + text + `}`
		require.Contains(t, s.expect(400, change(owner, "bad", "acc-1", payout)).Detail, "payout_to")
		require.Contains(t, s.expect(400, approve(owner, "bad", payout)).Detail, "payout_to")
		require.Contains(t, s.expect(400, approve(owner, "bad", `{"account_id": "acc-1", "delta": 5, "executor": `+text+`}`)).Detail, "executor")
	}
	s.expect(400, execute(agent, intent, "", `{"account_id": "acc-1", "delta": -5, "payout_to": null}`))
	requireAccount(t, l, "acc-1", 30, 1)
	s.expect(201, change(owner, "bad", "acc-1", `{"delta": -5, "payout_to": "Zoë \u200c 銀行"}`))
	requireAccount(t, l, "acc-1", 25, 2)
}

func TestAnUnfitDestinationIsUndecodableAndHoldsNothing(t *testing.T) {
	l := newLedger(t)
	l.Worker()
	l.Send(rig.Command{MessageID: "first", AccountID: "acc-1", Delta: 100})
	for i, text := range unfitTexts {
		value := fmt.Appendf(nil, `{"message_id": "m-%d", "account_id": "acc-1", "delta": -5, "payout_to": %s}`, i, text)
		record := l.Record(rig.Command{AccountID: "acc-1"})
		testenv.Produce(t, &kgo.Record{Topic: record.Topic, Key: record.Key, Value: value})
	}
	l.Send(rig.Command{MessageID: "last", AccountID: "acc-1", Delta: 1})
	l.AwaitConsumed()
	requireAccount(t, l, "acc-1", 101, 2)
	require.Equal(t, len(unfitTexts), l.Count(`oncepost.quarantine where reason = 'undecodable'`))
}

func TestAStoredChangeWithAnUnfitDestinationIsStillARepeat(t *testing.T) {
	l := newLedger(t)
	// As schema version 1 stored a debit of 5 from acc-1, with no destination and with "a\n".
	l.Exec(`
		insert into oncepost.inbox_batch (id, consumer, refused, results) values (-1, 'ledger', '{f,f}',
			array_fill('{"message_id":"k","tenant":"default","account_id":"acc-1","delta":-5,"balance":0,"version":2}'::bytea, '{2}'));
		insert into oncepost.consumer_inbox (batch, slot, consumer, tenant, message_id, payload_hash) values
			(-1, 1, 'ledger', 'default', 'null', sha256('\011\005acc-1')), (-1, 2, 'ledger', 'default', 'line', sha256('\011\005acc-1a\012'))`)
	s := serve(t, l)
	s.expect(200, change(owner, "null", "acc-1", `{"delta": -5, "payout_to": null}`))
	s.expect(200, change(owner, "line", "acc-1", `{"delta": -5, "payout_to": "a\n"}`))
	requireAccount(t, l, "acc-1", 0, 0)
}
