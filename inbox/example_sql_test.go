package inbox_test

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
)

// The work gets a *sql.Tx, for database/sql or an ORM.
func ExampleFuncSQL() {
	env := exampleenv.New(`create table invoice (number serial, total bigint)`)
	defer env.Close()
	box := exampleenv.Must(inbox.New(env.Pool, inbox.Config{Consumer: "billing"}))

	raise := inbox.FuncSQL(func(ctx context.Context, tx *sql.Tx) (result inbox.Result, err error) {
		err = tx.QueryRowContext(ctx, `insert into invoice (total) values (30) returning number`).Scan(&result.Value)
		return result, err
	})
	for range 2 {
		report := box.Do(context.Background(), inbox.Identity{ID: "order-17"}, []byte("invoice 30"), raise)
		fmt.Printf("%s: invoice %s\n", report.Outcome, report.Result.Value)
	}
	// Output:
	// applied: invoice 1
	// replayed: invoice 1
}
