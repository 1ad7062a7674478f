package consumer_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/consumer"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// edit gives the quarantined record at the offset another type and value, and has it retried.
func (f *fixture) edit(offset int, kind, value string) {
	id := one[int64](f, `select id from oncepost.quarantine where "offset" = $1`, offset)
	ctx := f.t.Context()
	require.NoError(f.t, pgx.BeginFunc(ctx, f.pool, func(tx pgx.Tx) error {
		require.NoError(f.t, f.store.LockForEdit(ctx, tx, id))
		editable, _, err := f.store.Editable(ctx, tx, id)
		require.NoError(f.t, err)
		after := positionstore.Content{Value: []byte(value), Headers: []positionstore.ShownHeader{editable.Headers[0], {Name: "type", Value: []byte(kind)}}}
		_, err = f.store.Edit(ctx, tx, &editable, after)
		require.NoError(f.t, err)
		_, err = f.store.Retry(ctx, tx, []int64{id})
		return err
	}))
}

func TestAnEditedRecordIsRoutedAndLookedUpAnewAndItsOriginalIsADuplicate(t *testing.T) {
	t.Parallel()
	for name, identity := range map[string]consumer.Field{"header": consumer.Header("id"), "offset": consumer.Offset()} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			routes := f.routes()
			routes["Priced"] = consumer.HandleWithLookup(f.decode, func(_ context.Context, m *message) (string, error) {
				if m.Value == "no price" {
					return "", errors.New("no such product")
				}
				return m.Value, nil
			}, func(ctx context.Context, tx pgx.Tx, m *message, lookedUp string) error {
				if lookedUp != m.Value {
					t.Errorf("%q got the result for %q", m.Value, lookedUp)
				}
				return f.note(ctx, tx, m)
			})
			f.config.Identity, f.config.RetryInterval = identity, time.Hour
			f.config.Handler = consumer.Route(consumer.Header("type"), routes, consumer.Ignore("Noise"))
			values := func() []string { return column[string](f, `select convert_from(value, 'UTF8') from done order by seq`) }
			f.send(typed("Misspelt", "1", "k", "first"), typed("Priced", "2", "k", "no price"), typed("One", "3", "k", "garbage"), typed("Many", "4", "k", "last"))
			stop := f.start()
			f.settle()
			require.Empty(t, values())

			f.edit(0, "Priced", "first")
			f.settle()
			require.Equal(t, []string{"first"}, values())
			f.edit(1, "Priced", "second")
			f.settle()
			f.edit(2, "Noise", "garbage")
			f.settle()
			require.Equal(t, []string{"first", "second", "last"}, values())
			require.Empty(t, f.quarantine())

			stop()
			f.exec(`update oncepost.consumer_position set next_offset = 0, leader_epoch = -1, revision = revision + 1`)
			f.start()
			f.settle()
			require.Equal(t, []string{"first", "second", "last"}, values())
			require.Empty(t, f.quarantine())
		})
	}
}
