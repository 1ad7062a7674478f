package inboxhttp_test

import (
	"database/sql"
	"fmt"
	"net/http"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
)

// The handler gets a *sql.Tx, for database/sql or an ORM.
func ExampleHandlerSQL() {
	env := exampleenv.New(`create table orders (id serial)`)
	defer env.Close()
	box := exampleenv.Must(inbox.New(env.Pool, inbox.Config{Consumer: "shop"}))
	once := exampleenv.Must(inboxhttp.New(box, inboxhttp.Config{Tenant: func(*http.Request) string { return "default" }}))

	orders := once.Handle(inboxhttp.HandlerSQL(func(w http.ResponseWriter, r *http.Request, tx *sql.Tx) error {
		var id int64
		if err := tx.QueryRowContext(r.Context(), `insert into orders default values returning id`).Scan(&id); err != nil {
			return err
		}
		_, err := fmt.Fprintln(w, "order", id)
		return err
	}))

	sendWithOneKey(orders, "ada", "POST", "/orders", `{"item": "tea"}`)
	sendWithOneKey(orders, "ada", "POST", "/orders", `{"item": "tea"}`)
	// Output:
	// 201 order 1
	// 200 order 1
}
