package effect_test

import (
	"context"
	"crypto/sha256"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/outbox"
)

// A payment: the intent commits with the order, and the order's status and
// event commit with the provider's answer.
func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	pool := must(pgxpool.New(ctx, os.Getenv("DATABASE_URL")))
	queue := must(effect.NewQueue(effect.QueueConfig{}))
	events := must(outbox.New(outbox.Config{}))

	// The handler of a message or a request does this with the tx it is given.
	placeOrder := func(ctx context.Context, tx pgx.Tx, orderID string, charge []byte) error {
		key, err := queue.Enqueue(ctx, tx, effect.Effect{Kind: "charge", Payload: charge})
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `insert into orders (id, charge_key, status) values ($1, $2, 'charging')`, orderID, key)
		return err
	}
	_ = placeOrder

	payments := must(effect.NewHTTP(effect.HTTPConfig{
		URL:    os.Getenv("PAYMENTS_URL"),
		Header: http.Header{"Authorization": {"Bearer " + os.Getenv("PAYMENTS_TOKEN")}},
	}))
	runner := must(effect.New(pool, effect.Config{Kinds: []effect.Kind{{
		Name:     "charge",
		Provider: effect.Provider{Call: payments.Call, Lookup: payments.Lookup, KeyLifetime: 24 * time.Hour},
		FollowUp: func(ctx context.Context, tx pgx.Tx, charge effect.Effect, answer effect.Answer) error {
			status, event := "paid", outbox.Event{Topic: "orders", Type: "OrderPaid", Value: charge.Payload}
			if answer.Declined {
				status, event.Type = "declined", "OrderDeclined"
			}
			err := tx.QueryRow(ctx, `update orders set status = $1 where charge_key = $2 returning id`, status, charge.Key).Scan(&event.Key)
			if err != nil {
				return err
			}
			return events.Enqueue(ctx, tx, event)
		},
	}}}))
	if err := runner.Run(ctx); err != nil {
		log.Print(err)
	}
}

// Work that is too long for a transaction. It changes nothing until its
// follow-up, so it is always safe to repeat.
func Example_longLocalWork() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	pool := must(pgxpool.New(ctx, os.Getenv("DATABASE_URL")))
	uploads := must(os.OpenRoot("/var/lib/uploads"))

	digest := func(ctx context.Context, upload effect.Effect) (effect.Answer, error) {
		file, err := uploads.Open(string(upload.Payload))
		if os.IsNotExist(err) {
			return effect.Answer{Declined: true}, nil
		} else if err != nil {
			return effect.Answer{}, err
		}
		defer file.Close()
		// The context ends if the lease is lost, and then another runner starts over.
		defer context.AfterFunc(ctx, func() { _ = file.Close() })()
		sum := sha256.New()
		_, err = io.Copy(sum, file)
		return effect.Answer{Body: sum.Sum(nil)}, err
	}
	runner := must(effect.New(pool, effect.Config{Kinds: []effect.Kind{{
		Name:        "digest",
		Provider:    effect.Provider{Call: digest, KeyLifetime: effect.Forever},
		Concurrency: 2, Timeout: time.Hour, MaxAttempts: 5,
		FollowUp: func(ctx context.Context, tx pgx.Tx, upload effect.Effect, answer effect.Answer) error {
			_, err := tx.Exec(ctx, `update uploads set sha256 = $1, missing = $2 where name = $3`, answer.Body, answer.Declined, string(upload.Payload))
			return err
		},
	}}}))
	if err := runner.Run(ctx); err != nil {
		log.Print(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
