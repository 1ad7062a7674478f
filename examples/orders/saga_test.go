package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/kit"
)

// record is a CloudEvent in binary mode, with the order as its key.
func record(topic, messageID, orderID, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(orderID), Value: []byte(value), Headers: []kgo.RecordHeader{
		{Key: "ce_id", Value: []byte(messageID)}, {Key: "ce_source", Value: []byte("/" + topic)},
	}}
}

func orderJSON(id, customer string, byTransfer bool) string {
	return fmt.Sprintf(`{"id": %q, "customer": %q, "item": "book", "total": 30, "by_transfer": %t}`, id, customer, byTransfer)
}

func byCard(id string) *kgo.Record { return record("checkouts", id, id, orderJSON(id, "ada", false)) }

func byTransfer(id string) *kgo.Record {
	return record("checkouts", id, id, orderJSON(id, "ada", true))
}

func transfer(messageID, orderID string, amount int) *kgo.Record {
	return record("payments", messageID, orderID, fmt.Sprintf(`{"order": %q, "amount": %d}`, orderID, amount))
}

// testShop is the service in the kit, with 100 books in stock.
type testShop struct {
	*kit.Kit
	t                *testing.T
	pool             *pgxpool.Pool
	charges, refunds *kit.Provider
	// unreachable makes every charge fail before it is sent.
	unreachable atomic.Bool
}

func newTestShop(t *testing.T, charges kit.ProviderConfig) *testShop {
	t.Parallel()
	ts := &testShop{
		t: t, pool: testenv.Pool(t, testenv.DatabaseURL(t)),
		charges: kit.NewProvider(t, charges), refunds: kit.NewProvider(t, kit.ProviderConfig{}),
	}
	require.NoError(t, migrate(t.Context(), ts.pool))
	s := settings{
		Topics:    topics{Checkouts: "checkouts", Payments: "payments", Timeouts: "order-timeouts", Events: "orders"},
		PayWithin: 15 * time.Minute, ChargesURL: ts.charges.URL + "/payouts", RefundsURL: ts.refunds.URL + "/payouts",
	}
	orders, err := newShop(s)
	require.NoError(t, err)
	effects, err := orders.effectConfig(s)
	require.NoError(t, err)
	charge := effects.Kinds[0].Provider.Call
	effects.Kinds[0].Provider.Call = func(ctx context.Context, e effect.Effect) (effect.Answer, error) {
		if ts.unreachable.Load() {
			return effect.Answer{}, effect.NotSent(errors.New("connection refused"))
		}
		return charge(ctx, e)
	}
	ts.Kit = kit.New(t, ts.pool, orders.consumerConfig(s))
	ts.RunEffects(effects)
	return ts
}

func (ts *testShop) requireStock(want int) {
	ts.t.Helper()
	require.Equal(ts.t, want, testenv.Value[int](ts.t, ts.pool, `select available from stock`))
}

// eventTypes lists a result's events, with spaces between.
func eventTypes(result kit.Result) string {
	var types []string
	for _, event := range result.Events {
		types = append(types, event.Type)
	}
	return strings.Join(types, " ")
}

func amounts(provider *kit.Provider) (moved []int64) {
	for _, payout := range provider.Charges() {
		moved = append(moved, payout.Amount)
	}
	return moved
}

func TestAChargedOrderIsPaidAndNeverExpires(t *testing.T) {
	shop := newTestShop(t, kit.ProviderConfig{})

	require.Equal(t, "OrderPlaced", eventTypes(shop.Deliver(byCard("o-1"))))
	require.Equal(t, "OrderPaid", eventTypes(shop.Advance(time.Hour)))

	require.Equal(t, []int64{30}, amounts(shop.charges))
	shop.requireStock(99)
}

func TestAnUnpaidOrderExpiresAfterFifteenMinutes(t *testing.T) {
	shop := newTestShop(t, kit.ProviderConfig{})
	shop.Deliver(byTransfer("o-1"))

	require.Empty(t, shop.Advance(14*time.Minute).Events)
	shop.requireStock(99)

	require.Equal(t, "PaymentTimedOut OrderExpired", eventTypes(shop.Advance(time.Minute)))
	shop.requireStock(100)
}

func TestATransferInTimePaysAndOneTooLateIsRefunded(t *testing.T) {
	shop := newTestShop(t, kit.ProviderConfig{})
	shop.Deliver(byTransfer("o-1"), byTransfer("o-2"))
	shop.Advance(14 * time.Minute)

	require.Equal(t, "OrderPaid", eventTypes(shop.Deliver(transfer("p-1", "o-1", 30))))
	require.Equal(t, "PaymentTimedOut OrderExpired", eventTypes(shop.Advance(time.Minute)))
	require.Empty(t, shop.Deliver(transfer("p-2", "o-2", 30)).Events)
	require.Equal(t, "PaymentRefunded", eventTypes(shop.Advance(0)))

	require.Equal(t, []string{"paid", "expired"}, testenv.Column[string](t, shop.pool, `select status from orders order by id`))
	require.Equal(t, []int64{30}, amounts(shop.refunds))
	shop.requireStock(99)
}

// The timer has fired, but the consumer meets the payment first.
func TestATimeoutThatLosesTheRaceChangesNothing(t *testing.T) {
	shop := newTestShop(t, kit.ProviderConfig{})
	timer := shop.Deliver(byTransfer("o-1")).Timers[0].Event
	shop.Deliver(transfer("p-1", "o-1", 30))

	late := shop.Deliver(record(timer.Topic, timer.ID, string(timer.Key), string(timer.Value)))

	require.Len(t, late.Receipts, 1)
	require.Empty(t, late.Events)
	shop.requireStock(99)
}

func TestAChargeThatWasNeverSentIsWithdrawnWhenTheOrderExpires(t *testing.T) {
	shop := newTestShop(t, kit.ProviderConfig{})
	shop.unreachable.Store(true)
	shop.Deliver(byCard("o-1"))
	require.Equal(t, "PaymentTimedOut OrderExpired", eventTypes(shop.Advance(15*time.Minute)))

	shop.unreachable.Store(false)

	require.Empty(t, shop.Advance(time.Hour).Events)
	require.Zero(t, shop.charges.Counts().Calls)
	shop.requireStock(100)
}

// The provider takes the money, and its answers are lost until the order has expired.
func TestAChargeThatLosesTheRaceIsRefunded(t *testing.T) {
	var answers atomic.Bool
	shop := newTestShop(t, kit.ProviderConfig{
		NoLookup: true, Fault: func(kit.Payout) kit.Fault { return kit.Fault{DropReply: !answers.Load()} },
	})
	shop.Deliver(byCard("o-1"))
	require.Equal(t, "PaymentTimedOut OrderExpired", eventTypes(shop.Advance(15*time.Minute)))
	require.Equal(t, []int64{30}, amounts(shop.charges))

	answers.Store(true)

	require.Equal(t, "PaymentRefunded", eventTypes(shop.Advance(time.Hour)))
	require.Equal(t, []int64{30}, amounts(shop.charges))
	require.Equal(t, []int64{30}, amounts(shop.refunds))
	shop.requireStock(100)
}

func TestADeclinedChargeReleasesTheItem(t *testing.T) {
	shop := newTestShop(t, kit.ProviderConfig{Decline: func(kit.Payout) bool { return true }})
	shop.Deliver(byCard("o-1"))

	require.Equal(t, "OrderDeclined", eventTypes(shop.Advance(time.Hour)))
	shop.requireStock(100)
}

func TestAPaymentThatComesBeforeItsOrderWaitsForIt(t *testing.T) {
	shop := newTestShop(t, kit.ProviderConfig{})

	early := shop.Deliver(transfer("p-1", "o-1", 30))
	require.Equal(t, []kit.Postponed{{MessageID: "p-1", Cause: "the order has not arrived"}}, early.Postponed)
	require.Empty(t, shop.Advance(time.Minute).Receipts)
	shop.Deliver(byTransfer("o-1"))

	require.Equal(t, "OrderPaid", eventTypes(shop.Advance(time.Hour)))
	require.Empty(t, amounts(shop.refunds))
}

func TestAWrongOrSecondPaymentGoesBack(t *testing.T) {
	shop := newTestShop(t, kit.ProviderConfig{})
	shop.refunds.Script(kit.Fault{Status: http.StatusPaymentRequired})
	shop.Deliver(byTransfer("o-1"))

	require.Empty(t, shop.Deliver(transfer("p-1", "o-1", 29)).Events)
	require.Equal(t, "RefundDeclined", eventTypes(shop.Advance(0)))
	require.Equal(t, "OrderPaid", eventTypes(shop.Deliver(transfer("p-2", "o-1", 30), transfer("p-3", "o-1", 30))))
	require.Equal(t, "PaymentRefunded", eventTypes(shop.Advance(time.Hour)))

	require.Equal(t, []string{"29 declined", "30 sent"}, testenv.Column[string](t, shop.pool, `select amount || ' ' || status from refund order by amount`))
}

func TestOnlyANewAndValidOrderForAnItemInStockIsPlaced(t *testing.T) {
	shop := newTestShop(t, kit.ProviderConfig{})
	testenv.Exec(t, shop.pool, `update stock set available = 1`)
	shop.Deliver(byCard("o-1"))

	result := shop.Deliver(
		record("checkouts", "m-2", "o-1", orderJSON("o-1", "bob", false)),
		byCard("o-2"),
		record("checkouts", "m-4", "o-3", `{"id": "o-3", "customer": "ada", "item": "book"}`))

	require.Equal(t, []kit.Receipt{
		{MessageID: "m-2", Tenant: "default", Refused: true, Result: []byte("another order has this id")},
		{MessageID: "o-2", Tenant: "default", Refused: true, Result: []byte("the item is sold out")},
	}, result.Receipts)
	require.Equal(t, "OrderSoldOut", eventTypes(result))
	require.Len(t, result.Quarantined, 1)
	require.Contains(t, result.Quarantined[0].Cause, "total must be above 0")
	require.Equal(t, "OrderPaid", eventTypes(shop.Advance(time.Hour)))
	require.Equal(t, []int64{30}, amounts(shop.charges))
}

func TestEachOrderEndsOnceThroughFaults(t *testing.T) {
	shop := newTestShop(t, kit.ProviderConfig{})

	require.NoError(t, shop.Withstand(func(unique string) kit.Trial {
		testenv.Exec(t, shop.pool, `update stock set available = 100`)
		chargedBefore := len(shop.charges.Charges())
		return kit.Trial{
			Records: []*kgo.Record{byCard(unique + "-card"), byTransfer(unique + "-unpaid")},
			Advance: 16 * time.Minute,
			Invariant: func(result kit.Result) error {
				got := fmt.Sprintf("%s; charged %v; %d in stock", eventTypes(result),
					amounts(shop.charges)[chargedBefore:], testenv.Value[int](t, shop.pool, `select available from stock`))
				if got != "OrderPlaced OrderPlaced OrderPaid PaymentTimedOut OrderExpired; charged [30]; 99 in stock" {
					return errors.New(got)
				}
				return nil
			},
		}
	}))
}
