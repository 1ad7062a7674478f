package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/cmd/ledger/internal/books"
	"github.com/oncepost/oncepost/internal/harness/fakeprovider"
	"github.com/oncepost/oncepost/internal/pg"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// observed is what the database, the broker and the provider have in the end.
type observed struct {
	balances    map[string]int64
	events      map[string][]string
	quarantined int
	charges     []fakeprovider.Payout
	dropped     int
}

type finding struct {
	ok   bool
	text string
}

func (d *demo) reconcile(ctx context.Context) error {
	o, err := d.observe(ctx)
	if err != nil {
		return err
	}
	d.say("\nReconciling against what was sent:")
	for _, f := range d.script.compare(o) {
		verdict := "ok"
		if !f.ok {
			verdict, err = "MISMATCH", errors.New("the ledger does not match what was sent")
		}
		d.say("  %-9s %s", verdict, f.text)
	}
	if err == nil {
		d.say("\nEvery balance is exact: nothing was lost, and nothing was applied twice.")
	}
	return err
}

func (s *script) compare(o observed) []finding {
	var exact, ordered, events, wanted int
	for _, account := range s.accounts {
		if o.balances[account] == s.balances[account] {
			exact++
		}
		if slices.Equal(o.events[account], s.events[account]) {
			ordered++
		}
		wanted += len(s.events[account])
	}
	for _, received := range o.events {
		events += len(received)
	}
	return []finding{
		{exact == len(s.accounts), fmt.Sprintf("balances: %d of %d exact", exact, len(s.accounts))},
		{events == wanted && ordered == len(s.accounts), fmt.Sprintf("events: %d of %d, in order for %d accounts", events, wanted, ordered)},
		{o.quarantined == quarantined, fmt.Sprintf("quarantine: %d of %d (the conflict and the broken record)", o.quarantined, quarantined)},
		{
			len(o.charges) == 1 && o.charges[0].Amount == payoutAmount && o.dropped == 1,
			fmt.Sprintf("payout: %d charge at the provider, %d reply dropped", len(o.charges), o.dropped),
		},
	}
}

func (d *demo) observe(ctx context.Context) (observed, error) {
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	o := observed{balances: map[string]int64{}, charges: d.provider.Charges(), dropped: d.provider.Counts().Dropped}
	var account string
	var balance int64
	rows, _ := d.pool.Query(ctx, `select account_id, balance from ledger.account`)
	_, err := pgx.ForEachRow(rows, []any{&account, &balance}, func() error {
		o.balances[account] = balance
		return nil
	})
	if err == nil {
		o.quarantined, err = d.countQuarantined(ctx)
	}
	if err == nil {
		o.events, err = d.readEvents(ctx)
	}
	return o, err
}

func (d *demo) countQuarantined(ctx context.Context) (records int, err error) {
	schema, err := pg.ParseSchema(pg.DefaultSchema)
	if err != nil {
		return 0, err
	}
	counts, err := positionstore.NewStore(schema).CountByReason(ctx, d.pool)
	for _, count := range counts {
		records += int(count.Records)
	}
	return records, err
}

// readEvents keeps repeats: the relay was not killed, so there must be none.
func (d *demo) readEvents(ctx context.Context) (map[string][]string, error) {
	ends, err := kadm.NewClient(d.client).ListEndOffsets(ctx, eventsTopic)
	if err != nil {
		return nil, err
	}
	var unread int64
	ends.Each(func(end kadm.ListedOffset) { unread += end.Offset })
	events := map[string][]string{}
	for unread > 0 {
		fetches := d.client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, fmt.Errorf("read the events: %w", err)
		}
		for record := range fetches.RecordsAll() {
			var change books.Change
			if err := json.Unmarshal(record.Value, &change); err != nil {
				return nil, err
			}
			for _, header := range record.Headers {
				if header.Key == "ce_type" {
					events[string(record.Key)] = append(events[string(record.Key)], change.MessageID+" "+string(header.Value))
				}
			}
			unread--
		}
	}
	return events, nil
}
