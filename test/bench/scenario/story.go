package scenario

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var (
	rareStory  = measure.Figure{Name: "story of a rare key", Unit: " ms"}
	hotStory   = measure.Figure{Name: "story of a hot key", Unit: " ms"}
	searchTime = measure.Figure{Name: "search", Unit: " ms"}

	// The relay merges what it sends, so only the first has as many delivered events as receipts.
	storyInBatches = stories{batch: 1000, events: storedReceipts}.trial("ten million receipts and events, in batches of 1,000")
	storyInSingles = stories{batch: 1, events: storedReceipts / 100}.trial("ten million receipts, one at a time")

	workerWithoutKeys = &measure.Trial{Name: "oncepost, ledger worker that records no keys", Run: drainWithoutKeys}
	relayWithoutKeys  = &measure.Trial{Name: "oncepost, relay that records no keys", Run: publishWithoutKeys}
)

var storyScenario = measure.Scenario{
	Name: "story",
	Rows: []measure.Row{
		{Label: "ledger worker / one that records no keys", Of: worker.Rate(), Over: workerWithoutKeys.Rate(), Target: measure.AtLeast(0.95)},
		{Label: "relay / one that records no keys", Of: relayPlain.Rate(), Over: relayWithoutKeys.Rate(), Target: measure.AtLeast(0.95)},
		{Label: "a key's story, ten million receipts in batches", Of: storyInBatches.Get(rareStory), Target: measure.AtMost(1000)},
		{Label: "the same, a hot key", Of: storyInBatches.Get(hotStory), Target: measure.AtMost(1000)},
		{Label: "the same, a search", Of: storyInBatches.Get(searchTime), Target: measure.AtMost(1000)},
		{Label: "a key's story, ten million receipts one at a time", Of: storyInSingles.Get(rareStory), Target: measure.AtMost(1000)},
		{Label: "the same, a hot key", Of: storyInSingles.Get(hotStory), Target: measure.AtMost(1000)},
		{Label: "the same, a search", Of: storyInSingles.Get(searchTime), Target: measure.AtMost(1000)},
	},
}

// A contender without keys is a build that computes none, on tables without their indexes.
const (
	noKeys         = "no-keys"
	dropKeyIndexes = `drop index oncepost.inbox_batch_keys, oncepost.inbox_batch_events, oncepost.outbox_delivery_tags, oncepost.outbox_key, oncepost.outbox_receipt`
	recordedKeys   = `select exists (select from oncepost.inbox_batch where key_tags <> '{}') or exists (select from oncepost.outbox_delivery where tags <> '{}')`
)

func drainWithoutKeys(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	commands, err := backlog(ctx, l, load.Clean(fastBacklog))
	if err != nil {
		return nil, err
	}
	db, err := newLedger(ctx, l, lab.Server{})
	if err != nil {
		return nil, err
	}
	return withoutKeys(ctx, l, db, func() (measure.Figures, error) { return ledgerWorker.drain(ctx, l, db, db.URL, commands) })
}

func publishWithoutKeys(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	db, err := newOutbox(ctx, l)
	if err != nil {
		return nil, err
	}
	return withoutKeys(ctx, l, db, func() (measure.Figures, error) { return publish{events: relayBacklog}.from(ctx, l, db) })
}

func withoutKeys(ctx context.Context, l *lab.Lab, db *lab.Database, run func() (measure.Figures, error)) (measure.Figures, error) {
	if _, err := db.Exec(ctx, dropKeyIndexes); err != nil {
		return nil, err
	}
	l.Sabotage = noKeys
	figures, err := run()
	if err != nil {
		return nil, err
	}
	recorded, err := lab.Value[bool](ctx, db, recordedKeys)
	if recorded {
		err = errors.New("the contender recorded keys after all")
	}
	return figures, err
}

// stories is the operator's command on a full database. Message n, from 0, has the ID "m-" and n in nine digits, and made the event "e-n".
// The first has the key "rare", and every tenth in the older half has "hot". The rest share a million made-up hashes.
type stories struct{ batch, events int }

func (s stories) trial(name string) *measure.Trial {
	return &measure.Trial{Name: name, Once: true, Run: s.run}
}

// These take the size of a batch, the count of receipts, and the count of batches to store.
const (
	storedKey   = `case when n = 0 then 'rare'::bytea when n %% 10 = 0 and n < %[2]d / 2 then 'hot' end`
	storedTag   = `case when n = 0 then oncepost.key_tag('rare') when n %% 10 = 0 and n < %[2]d / 2 then oncepost.key_tag('hot') else hashint4(n %% 1000000) end`
	storedCheck = `coalesce(oncepost.key_check(` + storedKey + `), int8send(n))`
	storedAt    = `now() - interval '1 day' + b * %[1]d * interval '1 millisecond'`
	ofBatch     = ` from generate_series(b * %[1]d, b * %[1]d + %[1]d - 1) n`

	storeKeyedReceipts = `
		insert into oncepost.consumer_inbox (batch, slot, consumer, tenant, message_id, payload_hash)
		select n / %[1]d + 1, n %% %[1]d + 1, 'ledger', 'default', 'm-' || lpad(n::text, 9, '0'), sha256('') from (select generate_series(0, %[3]d * %[1]d - 1) as n) messages`
	storeKeyedBatches = `
		insert into oncepost.inbox_batch (id, received_at, consumer, refused, results, content_hash, key_tags, key_checks)
		select b + 1, ` + storedAt + `, 'ledger', array_fill(false, array[%[1]d]), array_fill(repeat('x', 30)::bytea, array[%[1]d]), '', tags, checks
		from (select generate_series(0, %[3]d - 1) as b) batches, lateral (select array_agg(` + storedTag + `) as tags, string_agg(` + storedCheck + `, '') as checks` + ofBatch + `) keys`
	storeDeliveries = `
		insert into oncepost.outbox_delivery (delivered_at, event_ids, topics, partitions, offsets, inbox_batches, inbox_slots, marks, tags, key_checks)
		select ` + storedAt + `, ids, array_fill('events'::text, array[%[1]d]), array_fill(0, array[%[1]d]), offsets,
			array_fill(b + 1, array[%[1]d]), slots, '[]', array(select unnest(tags)), checks
		from generate_series(0, %[3]d - 1) b, lateral (
			select array_agg('e-' || n) as ids, array_agg(n) as offsets, array_agg(n %% %[1]d + 1) as slots,
				array_agg(array[` + storedTag + `, hashint4(-n)]) as tags, string_agg(` + storedCheck + `, '') as checks` + ofBatch + `) events`
)

func (s stories) run(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	db, err := newOutbox(ctx, l)
	if err != nil {
		return nil, err
	}
	// Its foreign key would keep the delivery records' index from being built afterwards, and no story reads it.
	if _, err := db.Exec(ctx, `drop table oncepost.outbox_archive`); err != nil {
		return nil, err
	}
	receipts := max(l.Scaled(storedReceipts), 4000)
	for _, fill := range []struct {
		table, insert string
		rows          int
	}{
		{"oncepost.consumer_inbox", storeKeyedReceipts, receipts},
		{"oncepost.inbox_batch", storeKeyedBatches, receipts},
		{"oncepost.outbox_delivery", storeDeliveries, max(l.Scaled(s.events), s.batch)},
	} {
		// As a replica's, so that the trigger on each batch's first receipt does not run.
		insert := `set local session_replication_role = replica;` + fmt.Sprintf(fill.insert, s.batch, receipts, fill.rows/s.batch)
		if err := bulkLoad(ctx, db, fill.table, insert); err != nil {
			return nil, err
		}
	}
	// Building the indexes has set the hint bits, as vacuum would have.
	if _, err := db.Exec(ctx, `analyze oncepost.consumer_inbox, oncepost.inbox_batch, oncepost.outbox_delivery`); err != nil {
		return nil, err
	}
	figures := measure.Figures{}
	for _, c := range []struct {
		figure  measure.Figure
		args    []string
		entries int
	}{
		{rareStory, []string{"inspect", "--key", "rare"}, 2},
		{hotStory, []string{"inspect", "--key", "hot"}, 100},
		{searchTime, []string{"search", "m-000000007"}, 1},
	} {
		began := time.Now()
		output, err := l.Output(ctx, db, "oncepost", append(c.args, "--json")...)
		figures[c.figure] = float64(time.Since(began)) / float64(time.Millisecond)
		if found := bytes.Count(output, []byte(`"kind":`)); err != nil || found != c.entries {
			return nil, errors.Join(err, fmt.Errorf("%v gave %d entries, not %d: %.500s", c.args, found, c.entries, output))
		}
	}
	return figures, nil
}
