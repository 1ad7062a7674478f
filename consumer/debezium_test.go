package consumer_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/fingerprint"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/kit"
)

type orderRow struct{ ID, Total int }

// recordedChanges is what Debezium 3.7.1 sent for a snapshot of one row, an insert, an update, a COPY of
// two rows, two updates in one transaction, a changed key, a delete and a truncate. Then it was killed,
// and sent all but the first two again.
func recordedChanges(t *testing.T) (records []*kgo.Record) {
	text, err := os.ReadFile("testdata/debezium/changes.tsv")
	require.NoError(t, err)
	for line := range bytes.Lines(text) {
		key, value, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte("\t"))
		records = append(records, &kgo.Record{Key: append([]byte(nil), key...), Value: append([]byte(nil), value...)})
	}
	require.Len(t, records, 24)
	return records
}

func startChanges(t *testing.T, identity consumer.Field) *kit.Kit {
	t.Parallel()
	describe := func(_ context.Context, _ pgx.Tx, m *consumer.Message[consumer.Change[orderRow]]) error {
		m.SetResult(fmt.Appendf(nil, "%s %v %v", m.Value.Op, m.Value.Before, m.Value.After))
		return nil
	}
	ignore := func(context.Context, pgx.Tx, *consumer.Message[consumer.Tombstone]) error { return nil }
	return kit.New(t, testenv.Pool(t, testenv.DatabaseURL(t)), consumer.Config{
		Topics: []string{"orders"}, Identity: identity, Handler: consumer.Handle(consumer.Debezium[orderRow], describe).OnTombstone(ignore),
	})
}

func changesIn(t *testing.T, result kit.Result) (changes []string) {
	require.Empty(t, result.Quarantined)
	for _, r := range result.Receipts {
		if len(r.Result) > 0 {
			changes = append(changes, string(r.Result))
		}
	}
	return changes
}

var everyChange = []string{
	"r <nil> &{1 10}", "c <nil> &{2 20}", "u <nil> &{2 25}", "c <nil> &{3 30}", "c <nil> &{4 30}", "u <nil> &{2 26}", "u <nil> &{2 25}",
	"d &{4 0} <nil>", "c <nil> &{5 30}", "d &{1 0} <nil>", "t <nil> <nil>",
}

func edited(r *kgo.Record, from, to string) *kgo.Record {
	return &kgo.Record{Key: r.Key, Value: []byte(strings.Replace(string(r.Value), from, to, 1))}
}

func TestChangesThatDebeziumSendsAgainApplyOnce(t *testing.T) {
	k, records := startChanges(t, consumer.DebeziumID()), recordedChanges(t)
	result := k.Deliver(records...)
	assert.Equal(t, everyChange, changesIn(t, result))
	assert.Equal(t, "0/17B3050:56b3722dc862c21c3f724d26a44e2cc1", result.Receipts[1].MessageID, "the ID is a stored format")

	update := records[2]
	assert.Empty(t, changesIn(t, k.Deliver(edited(update, "3.7.1.Final", "3.8.0.Final"), edited(update, `"sequence":"[\"24850704\"`, `"sequence":"[null`))))
	assert.Equal(t, everyChange[:1], changesIn(t, k.Deliver(records[0])), "a second snapshot")
	assert.Equal(t, everyChange[2:3], changesIn(t, k.Deliver(edited(update, `"ts_ms":1798749310124`, `"ts_ms":1798749999999`))), "an LSN that a restored database uses again")

	var causes []string
	for _, q := range k.Deliver(edited(update, `"total":25`, `"total":52`), &kgo.Record{Value: update.Value}, edited(records[3], "postgresql", "mysql")).Quarantined {
		causes = append(causes, q.Reason+": "+q.Cause)
	}
	require.Len(t, causes, 3)
	assert.Regexp(t, `^conflict`, causes[0])
	assert.Regexp(t, `^no_identity.*has no key`, causes[1])
	assert.Regexp(t, `^no_identity.*"mysql"; use consumer.Offset`, causes[2])
}

func TestOffsetTakesAChangeThatIsSentAgainForANewOne(t *testing.T) {
	k := startChanges(t, consumer.Offset())
	assert.Equal(t, append(everyChange[:11:11], everyChange[2:]...), changesIn(t, k.Deliver(recordedChanges(t)...)))
}

func TestChangeIsTheSameWithAndWithoutItsSchema(t *testing.T) {
	wrapped, err := os.ReadFile("testdata/debezium/with-schema.json")
	require.NoError(t, err)
	for name, value := range map[string][]byte{"shopwrapped": wrapped, "shopbare": recordedChanges(t)[1].Value} {
		offered := fingerprint.Offered{Value: value}
		change, err := consumer.Debezium[orderRow](&kgo.Record{Value: value, Context: fingerprint.WithOffer(t.Context(), &offered)})
		require.NoError(t, err)
		assert.Equal(t, consumer.Change[orderRow]{Op: consumer.OpCreate, After: &orderRow{2, 20}, Source: consumer.ChangeSource{
			Connector: "postgresql", Name: name, Database: "postgres", Schema: "public", Table: "orders", Time: time.UnixMilli(1798749305030).UTC(), LSN: 24850512,
		}}, change)
		assert.Equal(t, `8:debezium1:c8:postgres6:public6:orders0:47:{"id":2,"note":null,"price":"BOI=","total":2e1}`, string(offered.Content), "the fingerprint is a stored format")
	}
}

func TestChangeFromAnotherConnectorIsRead(t *testing.T) {
	change, err := consumer.Debezium[orderRow](&kgo.Record{Value: []byte(
		`{"op": "u", "before": {"ID": 1, "TOTAL": 2}, "after": {"ID": 1, "TOTAL": 3}, "source": {"connector": "oracle", "txId": "0a00", "schema": null}}`)})
	require.NoError(t, err)
	assert.Equal(t, consumer.Change[orderRow]{Op: consumer.OpUpdate, Before: &orderRow{1, 2}, After: &orderRow{1, 3}, Source: consumer.ChangeSource{Connector: "oracle"}}, change)
}

func TestWhatIsNotAWholeChangeIsRefused(t *testing.T) {
	for value, cause := range map[string]string{
		`{"id": 1, "total": 30}`:                                "ExtractNewRecordState",
		`{"schema": null, "payload": null}`:                     "null or empty",
		`[1]`:                                                   "not Debezium's change envelope",
		`{"op": "m", "source": {}}`:                             `the operation "m"`,
		`{"op": "c", "source": {}, "after": null}`:              `no row in "after"`,
		`{"op": "d", "source": {}}`:                             `no row in "before"`,
		`{"op": "c", "source": {}, "after": {"sku": "book"}}`:   "none of the fields",
		`{"op": "c", "source": {}, "after": {"total": "BOI="}}`: "total",
	} {
		_, err := consumer.Debezium[orderRow](&kgo.Record{Value: []byte(value)})
		assert.ErrorContains(t, err, cause, value)
	}
}
