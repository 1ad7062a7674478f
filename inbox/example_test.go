package inbox_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/inbox"
)

func ExampleInbox_Do() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	box, err := inbox.New(pool, inbox.Config{Consumer: "billing"})
	if err != nil {
		log.Fatal(err)
	}

	report := box.Do(ctx, inbox.Identity{ID: "order-17"}, []byte("invoice 30"),
		func(ctx context.Context, tx pgx.Tx) (result inbox.Result, err error) {
			err = tx.QueryRow(ctx, `insert into invoice (total) values (30) returning id::text`).Scan(&result.Value)
			return result, err
		})
	switch report.Outcome {
	case inbox.Applied, inbox.Replayed:
		fmt.Printf("invoice %s\n", report.Result.Value)
	case inbox.Refused:
		fmt.Printf("refused: %s\n", report.Result.Value)
	case inbox.Conflict:
		fmt.Println("order-17 was invoiced for another amount")
	case inbox.RolledBack:
		fmt.Println("not invoiced:", report.Cause)
	case inbox.Unknown:
		fmt.Println("perhaps invoiced; try again as", report.Identity.ID)
	}
}

func ExampleInbox_Claim() {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	box, err := inbox.New(nil, inbox.Config{Consumer: "billing"})
	if err != nil {
		log.Fatal(err)
	}

	var invoice []byte
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		claim, err := box.Claim(ctx, tx, inbox.Identity{ID: "order-17"}, []byte("invoice 30"))
		if err != nil {
			return err
		}
		if !claim.New {
			invoice = claim.Result.Value
			return nil
		}
		if err := tx.QueryRow(ctx, `insert into invoice (total) values (30) returning id::text`).Scan(&invoice); err != nil {
			return err
		}
		return claim.SetResult(ctx, inbox.Result{Value: invoice})
	})
	if err != nil {
		log.Fatalf("try again as order-17: %v", err)
	}
	fmt.Printf("invoice %s\n", invoice)
}
