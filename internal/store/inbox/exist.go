package inboxstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

const selectExist = `
	select coalesce((
		select payload_hash = m.hash from {schema}.consumer_inbox i
		where (i.message_id, i.consumer, i.tenant, i.source) = (m.message_id, $1, m.tenant, m.source)), false)
	from unnest($2::text[], $3::text[], $4::text[], $5::bytea[]) with ordinality m(tenant, source, message_id, hash, n)
	order by n`

// Exist reports, for each entry, whether a receipt has its identity and its hash. It claims nothing.
func (s *Store) Exist(ctx context.Context, tx pgx.Tx, entries []*Entry) (exist []bool, err error) {
	tenants, sources, ids := columns(entries)
	hashes := make([][]byte, len(entries))
	for i, entry := range entries {
		hashes[i] = entry.Hash[:]
	}
	var batch pgx.Batch
	pg.Indexed(&batch, func() {
		batch.Queue(s.schema.SQL(selectExist), s.consumer, tenants, sources, ids, hashes).Query(func(rows pgx.Rows) (err error) {
			exist, err = pgx.CollectRows(rows, pgx.RowTo[bool])
			return err
		})
	})
	err = tx.SendBatch(ctx, &batch).Close()
	return exist, err
}
