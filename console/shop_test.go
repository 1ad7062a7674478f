package console_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/console"
	"github.com/oncepost/oncepost/internal/harness/shop"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/relay"
)

// marker is in all of the shop's stored content.
const marker = "SECRET-SECRET-SECRET"

// shopSite is a console on a running shop that has something in every state.
type shopSite struct {
	*site
	shop                *shop.Shop
	stopShop, stopRelay func()
}

func newShopSite(t *testing.T) *shopSite {
	pool, brokers := newDatabase(t), testenv.Brokers(t)
	orders, err := shop.New(t.Context(), shop.Config{
		Pool: pool, Brokers: brokers, Group: testenv.Name(t, "group"), Note: marker, Logger: testenv.Logger(t),
		Commands: testenv.Topic(t, 1), Events: testenv.Topic(t, 1), Invoices: testenv.Topic(t, 1, "max.message.bytes="+shop.InvoiceLimit),
	})
	require.NoError(t, err)
	publisher, err := relay.New(pool, relay.Config{Brokers: brokers, Logger: testenv.Logger(t)})
	require.NoError(t, err)
	require.NoError(t, orders.SendTrouble(t.Context(), testenv.Client(t)))
	s := &shopSite{
		site: newSite(t, pool, console.Config{Brokers: brokers}), shop: orders,
		stopShop: testenv.Background(t, orders.Run), stopRelay: testenv.Background(t, publisher.Run),
	}
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	defer cancel()
	require.NoError(t, orders.AwaitTrouble(ctx))
	testenv.Eventually(t, "the console to reach Kafka", func() bool { return s.workers() == 1 })
	return s
}

// workers is -1 if Kafka has not said.
func (s *shopSite) workers() int {
	partitions, _ := list[struct{ Workers *int }](s.site, reader, "/consumers?consumer=orders")
	if partitions[0].Workers == nil {
		return -1
	}
	return *partitions[0].Workers
}

func (s *site) text(query string) string {
	s.t.Helper()
	return testenv.Value[string](s.t, s.pool, "select ("+query+")::text")
}

// recordOf returns the path of a message's record in quarantine.
func (s *site) recordOf(messageID string) string {
	s.t.Helper()
	return "/quarantine/" + s.text(`select id from oncepost.quarantine where message_id = '`+messageID+`'`)
}

func (s *site) effectNamed(name string) string {
	s.t.Helper()
	return "/effects/" + s.text(`select key from oncepost.effect where name = '`+name+`'`)
}

func (s *site) await(condition string) {
	s.t.Helper()
	testenv.Eventually(s.t, condition, func() bool { return testenv.Value[bool](s.t, s.pool, "select coalesce(("+condition+"), false)") })
}
