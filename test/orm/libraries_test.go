package orm_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/oncepost/oncepost/test/orm/sqlcstore"
)

type Account struct {
	ID      string
	Balance int64
}

type Entry struct {
	ID        int64
	AccountID string `db:"account_id"`
	Reference uuid.UUID
	Amount    int64
	Tags      pq.StringArray `gorm:"type:text[]"`
	Details   json.RawMessage
	Note      sql.NullString
	CreatedAt time.Time `db:"created_at"`
}

func entryOf(c Change) Entry {
	return Entry{AccountID: c.Account, Reference: c.Reference, Amount: c.Amount, Tags: tags, Details: details, CreatedAt: createdAt}
}

// post stores a change, and returns its entry as read back, and the new balance.
type post func(context.Context, *sql.Tx, Change) (Entry, int64, error)

var libraries = map[string]func(*fixture) post{
	"GORM":                              withGORM(gorm.Config{}, gorm.Session{}),
	"GORM with PrepareStmt":             withGORM(gorm.Config{PrepareStmt: true, TranslateError: true}, gorm.Session{}),
	"GORM with a session's PrepareStmt": withGORM(gorm.Config{}, gorm.Session{PrepareStmt: true}),
	"sqlx":                              withSqlx,
	"sqlc":                              withSqlc(func(_ context.Context, tx *sql.Tx) (*sqlcstore.Queries, error) { return sqlcstore.New(tx), nil }),
	"sqlc with prepared queries":        withSqlc(func(ctx context.Context, tx *sql.Tx) (*sqlcstore.Queries, error) { return sqlcstore.Prepare(ctx, tx) }),
}

func (f *fixture) openGORM(config gorm.Config) *gorm.DB {
	config.Logger = logger.Discard
	orm, err := gorm.Open(postgres.New(postgres.Config{Conn: f.db}), &config)
	require.NoError(f.t, err)
	return orm
}

func adopt(ctx context.Context, orm *gorm.DB, tx *sql.Tx) *gorm.DB {
	db := orm.WithContext(ctx)
	db.Statement.ConnPool = tx
	return db
}

func withGORM(config gorm.Config, session gorm.Session) func(*fixture) post {
	return func(f *fixture) post {
		orm := f.openGORM(config)
		return func(ctx context.Context, tx *sql.Tx, c Change) (stored Entry, balance int64, err error) {
			db, account := adopt(ctx, orm, tx).Session(&session), Account{ID: c.Account}
			if err := db.Clauses(clause.OnConflict{DoNothing: true}).Create(&account).Error; err != nil {
				return stored, 0, err
			}
			err = db.Transaction(func(db *gorm.DB) error {
				entry := entryOf(c)
				if err := db.Create(&entry).Error; err != nil {
					return err
				}
				if err := db.First(&stored, entry.ID).Error; err != nil {
					return err
				}
				return db.Model(&account).Clauses(clause.Returning{}).Update("balance", gorm.Expr("balance + ?", c.Amount)).Error
			})
			return stored, account.Balance, err
		}
	}
}

func withSqlx(f *fixture) post {
	base := sqlx.NewDb(f.db, "pgx")
	return func(ctx context.Context, tx *sql.Tx, c Change) (stored Entry, balance int64, err error) {
		x := &sqlx.Tx{Tx: tx, Mapper: base.Mapper}
		if _, err := x.Exec(`insert into accounts values ($1, 0) on conflict do nothing`, c.Account); err != nil {
			return stored, 0, err
		}
		insert, arguments, err := base.BindNamed(`
			insert into entries (account_id, reference, amount, tags, details, note, created_at)
			values (:account_id, :reference, :amount, :tags, :details, :note, :created_at)
			returning id, account_id, reference, amount, tags, details, note, created_at`, entryOf(c))
		if err == nil {
			err = x.GetContext(ctx, &stored, insert, arguments...)
		}
		if err == nil {
			err = x.Get(&balance, base.Rebind(`update accounts set balance = balance + ? where id = ? returning balance`), c.Amount, c.Account)
		}
		return stored, balance, err
	}
}

func withSqlc(open func(context.Context, *sql.Tx) (*sqlcstore.Queries, error)) func(*fixture) post {
	return func(*fixture) post {
		return func(ctx context.Context, tx *sql.Tx, c Change) (Entry, int64, error) {
			queries, err := open(ctx, tx)
			if err == nil {
				err = queries.OpenAccount(ctx, c.Account)
			}
			if err != nil {
				return Entry{}, 0, err
			}
			e, err := queries.AddEntry(ctx, sqlcstore.AddEntryParams{
				AccountID: c.Account, Reference: c.Reference, Amount: c.Amount, Tags: tags, Details: details, CreatedAt: createdAt,
			})
			if err != nil {
				return Entry{}, 0, err
			}
			balance, err := queries.ChangeBalance(ctx, sqlcstore.ChangeBalanceParams{ID: c.Account, Amount: c.Amount})
			return Entry{e.ID, e.AccountID, e.Reference, e.Amount, e.Tags, e.Details, e.Note, e.CreatedAt}, balance, err
		}
	}
}
