package shop

import (
	"context"
	cryptorand "crypto/rand"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/outage"
)

func (c command) encode() []byte {
	encoded, _ := json.Marshal(c) // strings and numbers cannot fail to encode
	return encoded
}

func decode(payload []byte) (c command) {
	_ = json.Unmarshal(payload, &c) // the shop wrote it
	return c
}

// noise does not compress.
func noise(size int) (text []byte) {
	for len(text) < size*2 {
		text = append(text, cryptorand.Text()...)
	}
	return text
}

// record's message ID is as "place-1001", and its key as "order-1001".
func (s *Shop) record(action string, order int, total int64, trouble string) *kgo.Record {
	c := command{Action: action, Order: fmt.Sprint("order-", order), Total: total, Trouble: trouble, Note: s.Note}
	return &kgo.Record{Topic: s.Commands, Key: []byte(c.Order), Value: c.encode(), Headers: []kgo.RecordHeader{
		{Key: "id", Value: fmt.Appendf(nil, "%s-%d", action, order)}, {Key: "note", Value: []byte(s.Note)},
	}}
}

// SendTrouble places order-1000 by a request, which goes well, and sends the orders from 1001 to 1030, of which few do.
func (s *Shop) SendTrouble(ctx context.Context, client *kgo.Client) error {
	requests, err := inbox.New(s.Pool, inbox.Config{Consumer: Checkout, Logger: s.Logger})
	if err != nil {
		return err
	}
	report := requests.Do(ctx, inbox.Identity{ID: "checkout-1000"}, nil, func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
		c := command{Action: "place", Order: "order-1000", Total: 4200, Note: s.Note}
		return inbox.Result{Value: c.encode()}, s.place(ctx, tx, c)
	})
	if report.Cause != nil {
		return report.Cause
	}
	records := []*kgo.Record{s.record("ship", 1000, 0, "")}
	order := 1000
	for _, group := range []struct {
		orders  int
		total   int64
		trouble string
	}{
		{2, 1999, ""}, {1, 500, "blocked"}, {3, 7350, "card"}, {2, 1200, "bank"}, {2, 899, "email"}, {2, 99900, "invoice"}, // 1001 to 1012
		{8, 2500, "warehouse"}, {4, 3100, "currency"}, {3, -100, ""}, // 1013 to 1027 fail, and hold their shipments
	} {
		for range group.orders {
			order++
			if records = append(records, s.record("place", order, group.total, group.trouble)); group.trouble != "blocked" {
				records = append(records, s.record("ship", order, 0, ""))
			}
		}
	}
	undecodable, nameless := s.record("place", 1029, 1, ""), s.record("place", 1030, 640, "")
	undecodable.Value, nameless.Headers = []byte("<b>"+s.Note+"</b>\xff"), nameless.Headers[1:]
	early, conflicting := s.record("ship", 1028, 0, ""), s.record("place", 1001, 2999, "")
	return client.ProduceSync(ctx, append(records, early, conflicting, undecodable, nameless)...).FirstErr()
}

// AwaitTrouble returns when all that [Shop.SendTrouble] sent has come to rest.
func (s *Shop) AwaitTrouble(ctx context.Context) error {
	for {
		var rested bool
		err := s.Pool.QueryRow(ctx, `
			select (select count(*) from oncepost.quarantine) = 34 and (select sum(shipments) from shop_order where id < 'order-1031') is not distinct from 12
				and (select count(*) from oncepost.outbox_hold) = 2 and not exists (select from oncepost.outbox where not held)
				and (select count(*) from oncepost.effect where state = 'unknown') = 2
				and (select count(*) from oncepost.effect where finished_at is not null) = 10
				and (select count(*) from oncepost.effect where state = 'pending' and attempts > 0) = 2`).Scan(&rested)
		if err != nil || rested {
			return err
		}
		if err := outage.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

// SendOrders sends a few good orders a second, in waves and with some repeats, until ctx ends.
func (s *Shop) SendOrders(ctx context.Context, client *kgo.Client) error {
	started, order := time.Now(), 2000
	for outage.Sleep(ctx, 500*time.Millisecond) == nil {
		var records []*kgo.Record
		for range 1 + rand.N(3+int(2*math.Sin(time.Since(started).Seconds()/20))) {
			order++
			total := 100 + rand.Int64N(20000)
			if records = append(records, s.record("place", order, total, ""), s.record("ship", order, 0, "")); order%10 == 0 {
				records = append(records, s.record("place", order, total, ""))
			}
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}
