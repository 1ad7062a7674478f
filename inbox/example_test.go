package inbox_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
)

// The first call does the work, and a repeat gets its result. Other content
// under the same identity changes nothing.
func ExampleInbox_Do() {
	env := exampleenv.New(`create table invoice (number serial, total bigint)`)
	defer env.Close()
	box := exampleenv.Must(inbox.New(env.Pool, inbox.Config{Consumer: "billing"}))

	for _, total := range []int{30, 30, 99} {
		fingerprint := fmt.Appendf(nil, "invoice %d", total)
		report := box.Do(context.Background(), inbox.Identity{ID: "order-17"}, fingerprint,
			func(ctx context.Context, tx pgx.Tx) (result inbox.Result, err error) {
				err = tx.QueryRow(ctx, `insert into invoice (total) values ($1) returning number::text`, total).Scan(&result.Value)
				return result, err
			})
		switch report.Outcome {
		case inbox.Applied, inbox.Replayed:
			fmt.Printf("%s: invoice %s\n", report.Outcome, report.Result.Value)
		case inbox.Refused:
			fmt.Printf("refused: %s\n", report.Result.Value)
		case inbox.Conflict:
			fmt.Println("conflict: order-17 was invoiced for another amount")
		case inbox.RolledBack:
			fmt.Println("not invoiced:", report.Cause)
		case inbox.Unknown:
			fmt.Println("perhaps invoiced; try again as", report.Identity.ID)
		}
	}
	// Output:
	// applied: invoice 1
	// replayed: invoice 1
	// conflict: order-17 was invoiced for another amount
}

// An error stores nothing, so the identity can be tried again. A refusal is stored, and is final.
func ExampleInbox_Do_errorsAndRefusals() {
	env := exampleenv.New()
	defer env.Close()
	box := exampleenv.Must(inbox.New(env.Pool, inbox.Config{Consumer: "billing"}))

	try := func(result inbox.Result, err error) {
		report := box.Do(context.Background(), inbox.Identity{ID: "order-17"}, []byte("invoice 30"),
			func(context.Context, pgx.Tx) (inbox.Result, error) { return result, err })
		fmt.Printf("%s %q\n", report.Outcome, report.Result.Value)
	}
	try(inbox.Result{}, errors.New("no tax rate is loaded"))
	try(inbox.Result{Refused: true, Value: []byte("over the credit limit")}, nil)
	try(inbox.Result{Value: []byte("this never runs")}, nil)
	// Output:
	// rolled_back ""
	// refused "over the credit limit"
	// refused "over the credit limit"
}

// Claim writes the receipt in a transaction that you commit and retry yourself.
func ExampleInbox_Claim() {
	env := exampleenv.New(`create table invoice (number serial, total bigint)`)
	defer env.Close()
	ctx, box := context.Background(), exampleenv.Must(inbox.New(nil, inbox.Config{Consumer: "billing"}))

	for range 2 {
		var number []byte
		err := pgx.BeginFunc(ctx, env.Pool, func(tx pgx.Tx) error {
			claim, err := box.Claim(ctx, tx, inbox.Identity{ID: "order-17"}, []byte("invoice 30"))
			if err != nil {
				return err
			}
			if !claim.New {
				number = claim.Result.Value
				return nil
			}
			if err := tx.QueryRow(ctx, `insert into invoice (total) values (30) returning number::text`).Scan(&number); err != nil {
				return err
			}
			return claim.SetResult(ctx, inbox.Result{Value: number})
		})
		exampleenv.Check(err) // after an error, try again with the same identity
		fmt.Printf("invoice %s\n", number)
	}
	env.Print("invoices", `select count(*) from invoice`)
	// Output:
	// invoice 1
	// invoice 1
	// invoices: 1
}

// Name the fields that say what a request means, to leave out what differs between its retries.
func ExampleJSONFingerprint() {
	fingerprint := func(body string) string { return string(exampleenv.Must(inbox.JSONFingerprint([]byte(body), "total"))) }

	first := fingerprint(`{"total": 30, "sent_at": "09:00"}`)
	fmt.Println(first == fingerprint(`{"sent_at": "09:05", "total": 3e1}`))
	fmt.Println(first == fingerprint(`{"total": 99, "sent_at": "09:00"}`))
	// Output:
	// true
	// false
}
