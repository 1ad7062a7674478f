package consumer_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/inbox"
)

func TestChosenFieldsCountInAnyCaseAndVersion1ReceiptsStayRepeats(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Fingerprint = func(r *kgo.Record) ([]byte, error) { return inbox.JSONFingerprint(r.Value, "amount", "to") }
	// As schema version 1 stored {"to":"a","Amount":30}.
	f.exec(`insert into oncepost.inbox_batch (id, consumer, refused, results) values (-1, 'test', '{f}', '{null}')`)
	f.exec(`insert into oncepost.consumer_inbox (batch, slot, consumer, tenant, message_id, payload_hash)
		values (-1, 1, 'test', 'default', 'old', sha256('{"to":"a"}'))`)
	f.start()
	f.send(record("old", "k", `{"to":"a","Amount":30}`), record("old", "k", `{"to":"a","Amount":30}`), record("new", "k", `{"to":"a"}`))
	f.settle()
	f.send(record("new", "k", `{"to":"a","Amount":9000}`))
	f.settle()
	require.Equal(t, []string{"new"}, f.done())
	require.Equal(t, []string{"new conflict"}, column[string](f, `select message_id || ' ' || reason from oncepost.quarantine`))
}
