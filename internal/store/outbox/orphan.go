package outboxstore

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// orphanStep is how many holds one statement checks.
const orphanStep = 5000

const (
	// This steps through the index from one hold to the next, so a hold's size costs nothing.
	selectMissingHolds = `
		with recursive named as (
			select min(hold) as id from {schema}.outbox where hold > $1
			union all
			select (select min(hold) from {schema}.outbox where hold > n.id) from named n where n.id is not null
		)
		select coalesce(max(id), 0), array_agg(id) filter (where (select true from {schema}.outbox_hold h where h.id = step.id) is null)
		from (select id from named where id is not null limit $2) step`

	// Later events of the key may be in a new hold by now. The orphans join that
	// hold, where their lower seq puts them first; otherwise they become pending.
	requeueOrphans = `
		with placed as materialized (
			select seq, coalesce(
				(select id from {schema}.outbox_hold where topic = o.topic and key_hash = sha256(o.key) for key share),
				(select id from {schema}.outbox_hold where topic = o.topic and scope = 'topic' for key share)) as hold
			from {schema}.outbox o where hold = $1
		), moved as (
			update {schema}.outbox o set hold = p.hold, held = p.hold is not null from placed p where o.held and o.seq = p.seq
		)
		select count(*) from placed`
)

// RequeueOrphans finds the held events whose hold no longer exists, has them sent,
// and counts them. A relay of schema version 1 can leave such events. Call it before
// the first read, since a [Reader] does not look below its floor.
func (l *Lease) RequeueOrphans(ctx context.Context) (events int64, err error) {
	for after := int64(0); ; {
		var missing []int64
		err := l.queryByIndex(ctx, func(batch *pgx.Batch) {
			batch.Queue(l.schema.SQL(selectMissingHolds), after, orphanStep).QueryRow(scanInto(&after, &missing))
		})
		if err != nil || after == 0 {
			return events, err
		}
		for _, hold := range missing {
			var placed int64
			err := l.fenced(ctx, func(batch *pgx.Batch) { batch.Queue(l.schema.SQL(requeueOrphans), hold).QueryRow(scanInto(&placed)) })
			if err != nil {
				return events, err
			}
			events += placed
		}
	}
}
