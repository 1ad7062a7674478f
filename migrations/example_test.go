package migrations_test

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/harness/exampleenv"
	"github.com/oncepost/oncepost/migrations"
)

// A deploy step calls Apply. A service that does not migrate calls Check.
func ExampleApply() {
	env := exampleenv.NewUnmigrated()
	defer env.Close()
	ctx := context.Background()

	fmt.Println("ready before:", migrations.Check(ctx, env.Pool, "") == nil)
	exampleenv.Check(migrations.Apply(ctx, env.Pool, ""))
	fmt.Println("ready after:", migrations.Check(ctx, env.Pool, "") == nil)
	// Output:
	// ready before: false
	// ready after: true
}

// A migration tool of your own runs the same statements, here in the schema "billing".
func ExampleSQL() {
	env := exampleenv.NewUnmigrated()
	defer env.Close()
	ctx := context.Background()

	statements := exampleenv.Must(migrations.SQL("billing", 0))
	exampleenv.Check(pgx.BeginFunc(ctx, env.Pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, statements)
		return err
	}))

	fmt.Println("ready:", migrations.Check(ctx, env.Pool, "billing") == nil)
	// Output:
	// ready: true
}
