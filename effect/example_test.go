package effect_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"testing/fstest"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/test/kit"
)

// A payment: the intent commits with the order, and the order's status and
// event commit with the provider's answer. The provider charges once, although
// its first reply is lost.
func Example() {
	env := exampleenv.New(`create table orders (id text, charge_key text, status text)`)
	defer env.Close()
	provider := kit.NewProvider(env.T(), kit.ProviderConfig{})
	provider.Script(kit.Fault{DropReply: true})
	ctx := context.Background()
	queue, events := exampleenv.Must(effect.NewQueue(effect.QueueConfig{})), exampleenv.Must(outbox.New(outbox.Config{}))

	// The handler of a message or a request does this with the tx it is given,
	// and leaves Key empty: it is then derived from the message.
	exampleenv.Check(pgx.BeginFunc(ctx, env.Pool, func(tx pgx.Tx) error {
		key, err := queue.Enqueue(ctx, tx, effect.Effect{Kind: "charge", Key: "charge-o-1", Payload: []byte(`{"destination": "shop", "amount": 30}`)})
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `insert into orders (id, charge_key, status) values ($1, $2, 'charging')`, "o-1", key)
		return err
	}))

	payments := exampleenv.Must(effect.NewHTTP(effect.HTTPConfig{URL: provider.URL + "/payouts"}))
	runner := exampleenv.Must(effect.New(env.Pool, effect.Config{Kinds: []effect.Kind{{
		Name:       "charge",
		Provider:   effect.Provider{Call: payments.Call, Lookup: payments.Lookup, KeyLifetime: 24 * time.Hour},
		MinBackoff: 10 * time.Millisecond,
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
	env.Start(runner.Run)

	env.Await(`not exists (select from orders where status = 'charging')`)
	env.Print("order", `select id, status from orders`)
	env.PrintOutbox()
	fmt.Println("charges:", len(provider.Charges()))
	// Output:
	// order: o-1 paid
	// event: OrderPaid o-1 {"destination": "shop", "amount": 30}
	// charges: 1
}

// A decline, which over HTTP is a 402, is an answer and not an error. Nothing is
// retried, and the follow-up undoes what was done in advance.
func Example_decline() {
	env := exampleenv.New(`create table account as select 100 as balance`)
	defer env.Close()
	provider := kit.NewProvider(env.T(), kit.ProviderConfig{Decline: func(p kit.Payout) bool { return p.Destination == "closed" }})
	ctx, queue := context.Background(), exampleenv.Must(effect.NewQueue(effect.QueueConfig{}))

	exampleenv.Check(pgx.BeginFunc(ctx, env.Pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `update account set balance = balance - 30`); err != nil {
			return err
		}
		_, err := queue.Enqueue(ctx, tx, effect.Effect{Kind: "payout", Key: "p-1", Payload: []byte(`{"destination": "closed", "amount": 30}`)})
		return err
	}))
	env.Print("balance while paying", `select balance from account`)

	bank := exampleenv.Must(effect.NewHTTP(effect.HTTPConfig{URL: provider.URL + "/payouts"}))
	env.Start(exampleenv.Must(effect.New(env.Pool, effect.Config{Kinds: []effect.Kind{{
		Name:     "payout",
		Provider: effect.Provider{Call: bank.Call, KeyLifetime: 24 * time.Hour},
		FollowUp: func(ctx context.Context, tx pgx.Tx, _ effect.Effect, answer effect.Answer) (err error) {
			if answer.Declined {
				_, err = tx.Exec(ctx, `update account set balance = balance + 30`)
			}
			return err
		},
	}}})).Run)

	env.Await(`exists (select from oncepost.effect where finished_at is not null)`)
	env.Print("balance after the decline", `select balance from account`)
	// Output:
	// balance while paying: 70
	// balance after the decline: 100
}

// Work that is too long for a transaction. It changes nothing until its
// follow-up, so it is always safe to repeat.
func Example_longLocalWork() {
	env := exampleenv.New(`create table uploads (name text, sha256 bytea, missing boolean)`)
	defer env.Close()
	uploads := fstest.MapFS{"report.txt": {Data: []byte("abc")}}
	ctx, queue := context.Background(), exampleenv.Must(effect.NewQueue(effect.QueueConfig{}))

	digest := func(ctx context.Context, upload effect.Effect) (effect.Answer, error) {
		file, err := uploads.Open(string(upload.Payload))
		if errors.Is(err, fs.ErrNotExist) {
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
	exampleenv.Check(pgx.BeginFunc(ctx, env.Pool, func(tx pgx.Tx) error {
		_, err := queue.Enqueue(ctx, tx, effect.Effect{Kind: "digest", Key: "digest-1", Payload: []byte("report.txt")})
		return err
	}))
	env.Start(exampleenv.Must(effect.New(env.Pool, effect.Config{Kinds: []effect.Kind{{
		Name:        "digest",
		Provider:    effect.Provider{Call: digest, KeyLifetime: effect.Forever},
		Concurrency: 2, Timeout: time.Hour, MaxAttempts: 5,
		FollowUp: func(ctx context.Context, tx pgx.Tx, upload effect.Effect, answer effect.Answer) error {
			_, err := tx.Exec(ctx, `insert into uploads values ($1, $2, $3)`, string(upload.Payload), answer.Body, answer.Declined)
			return err
		},
	}}})).Run)

	env.Await(`exists (select from uploads)`)
	env.Print("upload", `select name, encode(sha256, 'hex') from uploads`)
	// Output:
	// upload: report.txt ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad
}

// A charge waits for 15 minutes, and a later transaction stops it by its name.
func Example_cancel() {
	env := exampleenv.New(`create table orders as select 'o-1' as id, 'placed' as status`)
	defer env.Close()
	ctx, queue := context.Background(), exampleenv.Must(effect.NewQueue(effect.QueueConfig{}))

	exampleenv.Check(pgx.BeginFunc(ctx, env.Pool, func(tx pgx.Tx) error {
		_, err := queue.Enqueue(ctx, tx, effect.Effect{Kind: "charge", Name: "charge-o-1", After: 15 * time.Minute})
		return err
	}))

	exampleenv.Check(pgx.BeginFunc(ctx, env.Pool, func(tx pgx.Tx) error {
		got, err := queue.Cancel(ctx, tx, "charge-o-1")
		if err != nil {
			return err
		}
		fmt.Println("the charge:", got)
		status := "cancelled"
		switch got {
		case effect.TooLate:
			status = "cancelling" // the charge's follow-up sees this, and refunds what was charged
		case effect.AlreadySucceeded:
			if _, err := queue.Enqueue(ctx, tx, effect.Effect{Kind: "refund", Name: "refund-o-1"}); err != nil {
				return err
			}
		case effect.Stopped, effect.AlreadyDeclined, effect.NoSuchEffect:
		}
		_, err = tx.Exec(ctx, `update orders set status = $1 where id = 'o-1'`, status)
		return err
	}))
	env.Print("order", `select id, status from orders`)
	// Output:
	// the charge: stopped
	// order: o-1 cancelled
}

// A local job releases a seat when its hold runs out. The release and the job's end are one commit.
func Example_localJob() {
	env := exampleenv.New(`create table seats as select '12A' as seat, 'held' as status`)
	defer env.Close()
	ctx, queue := context.Background(), exampleenv.Must(effect.NewQueue(effect.QueueConfig{}))

	exampleenv.Check(pgx.BeginFunc(ctx, env.Pool, func(tx pgx.Tx) error {
		_, err := queue.Enqueue(ctx, tx, effect.Effect{Kind: "release", Name: "release-12A", After: 100 * time.Millisecond, Payload: []byte("12A")})
		return err
	}))
	env.Start(exampleenv.Must(effect.New(env.Pool, effect.Config{Kinds: []effect.Kind{{
		Name: "release",
		Work: func(ctx context.Context, tx pgx.Tx, job effect.Effect) error {
			_, err := tx.Exec(ctx, `update seats set status = 'free' where seat = $1`, string(job.Payload))
			return err
		},
	}}})).Run)

	env.Await(`exists (select from oncepost.effect where finished_at is not null)`)
	env.Print("seat", `select seat, status from seats`)
	// Output:
	// seat: 12A free
}
