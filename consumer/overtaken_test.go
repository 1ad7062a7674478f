package consumer_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
)

func TestAStartDoesNotApplyARecordThatWasOvertaken(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Handler = consumer.Handle(func(r *kgo.Record) (string, error) {
		if r.Value == nil && !f.mended.Load() {
			return "", errors.New("it has no value")
		}
		return f.decode(r)
	}, f.note)
	f.config.HoldFailedOnly = true // as earlier releases did
	f.send(record("older", "a", "garbage"), record("newer", "a", "v"))
	stop := f.start()
	f.settle()
	stop()

	f.config.HoldFailedOnly = false
	tombstone := record("delete", "b", "")
	tombstone.Value = nil
	f.send(tombstone, record("create", "b", "v"), record("holding", "c", "garbage"))
	stop = f.start()
	f.settle()
	stop()

	f.mended.Store(true)
	f.start()
	f.awaitDone(3)
	f.settle()
	require.Equal(t, []string{"newer", "create", "holding"}, f.done())
	require.Equal(t, []string{"older:undecodable", "delete:undecodable"}, f.quarantine())
}
