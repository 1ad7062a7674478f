package scenario

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

const (
	storedReceipts = 10_000_000
	receiptsABatch = 1000
)

var (
	pruned    = measure.Figure{Name: "receipts pruned for each written"}
	fullInbox = &measure.Trial{Name: "oncepost, ten million receipts", Run: drainBesidePruning}
)

var receiptsScenario = measure.Scenario{
	Name: "receipts",
	Rows: []measure.Row{
		{Label: "ten million receipts, pruning / empty inbox", Of: fullInbox.Rate(), Over: worker.Rate(), Target: measure.AtLeast(0.7)},
		{Label: "receipts pruned meanwhile, for each written", Of: fullInbox.Get(pruned), Target: measure.AtLeast(0.95)},
	},
}

// All the stored receipts have expired, so the worker's pruner never runs out.
// Only the oldest tenth, which it may reach, have results of the usual size, which compress about as the ledger's do.
const storeReceipts = `
	insert into oncepost.consumer_inbox (batch, slot, consumer, tenant, message_id, payload_hash)
	select b, s, 'ledger', 'default', encode(int8send(hashint8extended(b * %[2]d + s, 1)) || int8send(b * %[2]d + s), 'hex'), sha256('')
	from generate_series(1::bigint, %[1]d) b, lateral (select generate_series(1, %[2]d) as s where b > 0) slots;
	insert into oncepost.inbox_batch (id, received_at, consumer, refused, results)
	select b, now() - interval '1 year' + b * interval '1 second', 'ledger',
	       array_fill(false, array[%[2]d]), case when b > %[1]d / 10 then array_fill(null::bytea, array[%[2]d]) else array(
	           select (repeat('x', 90) || md5(b || ' ' || s) || s)::bytea from generate_series(1, %[2]d) s) end
	from generate_series(1, %[1]d) b;
	select setval('oncepost.inbox_batch_id', %[1]d)`

func drainBesidePruning(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	db, err := lab.Shared(l, "ten million receipts", func(l *lab.Lab) (*lab.Database, error) {
		db, err := newLedger(ctx, l, lab.Server{})
		if err != nil {
			return nil, err
		}
		// A tenth more, so that ten million are left after pruning.
		insert := fmt.Sprintf(storeReceipts, l.Scaled(storedReceipts*1.1/receiptsABatch), receiptsABatch)
		if err := bulkLoad(ctx, db, "oncepost.consumer_inbox", insert); err != nil {
			return nil, err
		}
		return db, vacuum(ctx, db, "oncepost.consumer_inbox, oncepost.inbox_batch")
	})
	if err != nil {
		return nil, err
	}
	// The inbox is kept between rounds, so each needs commands of its own.
	commands, err := load.Backlog(ctx, l, load.Clean(l.Scaled(fastBacklog)))
	if err != nil {
		return nil, err
	}
	const expired = `select count(*) from oncepost.inbox_batch where received_at < now() - interval '1 month'`
	before, err := lab.Value[int](ctx, db, expired)
	if err != nil {
		return nil, err
	}
	figures, err := ledgerWorker.drain(ctx, l, db, db.URL, commands)
	if err != nil {
		return nil, err
	}
	after, err := lab.Value[int](ctx, db, expired)
	if err == nil && (after == before || after == 0) {
		return nil, fmt.Errorf("pruning did not run beside the drain: expired batches went from %d to %d", before, after)
	}
	figures[pruned] = float64((before-after)*receiptsABatch) / float64(commands.Records)
	_, resetErr := db.Exec(ctx, `truncate oncepost.outbox restart identity; update ledger.account set balance = 0, version = 0`)
	return figures, errors.Join(err, resetErr, vacuum(ctx, db, "ledger.account"))
}
