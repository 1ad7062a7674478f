package orm_test

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/consumer/consumersql"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
	"github.com/oncepost/oncepost/test/orm/sqlcstore"
)

// openTwice delivers one message twice, and prints the accounts.
func openTwice(env *exampleenv.Env, handler consumer.Handler) {
	env.UseOwnKafka("bank", "accounts")
	env.Start(exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: "bank", Topics: []string{"accounts"}, Identity: consumer.Header("id"), Handler: handler,
	})).Run)
	env.Deliver("accounts", exampleenv.Record("a", `{"id": "a"}`, "id=m-1"), exampleenv.Record("a", `{"id": "a"}`, "id=m-1"))
	env.Print("account", `select * from accounts`)
}

func Example_gorm() {
	env := exampleenv.New(schema)
	defer env.Close()
	orm := exampleenv.Must(gorm.Open(postgres.New(postgres.Config{Conn: stdlib.OpenDBFromPool(env.Pool)})))

	openTwice(env, consumersql.Handle(consumer.JSON, func(ctx context.Context, tx *sql.Tx, m *consumer.Message[Account]) error {
		db := orm.WithContext(ctx)
		db.Statement.ConnPool = tx
		return db.Create(&m.Value).Error
	}))
	// Output:
	// account: a 0
}

func Example_sqlx() {
	env := exampleenv.New(schema)
	defer env.Close()
	base := sqlx.NewDb(stdlib.OpenDBFromPool(env.Pool), "pgx")
	sqlx.BindDriver("", sqlx.DOLLAR) // the Tx below has no driver's name

	openTwice(env, consumersql.Handle(consumer.JSON, func(ctx context.Context, tx *sql.Tx, m *consumer.Message[Account]) error {
		x := &sqlx.Tx{Tx: tx, Mapper: base.Mapper}
		_, err := x.NamedExecContext(ctx, `insert into accounts values (:id, :balance)`, m.Value)
		return err
	}))
	// Output:
	// account: a 0
}

func Example_sqlc() {
	env := exampleenv.New(schema)
	defer env.Close()

	openTwice(env, consumersql.Handle(consumer.JSON, func(ctx context.Context, tx *sql.Tx, m *consumer.Message[Account]) error {
		return sqlcstore.New(tx).OpenAccount(ctx, m.Value.ID)
	}))
	// Output:
	// account: a 0
}
