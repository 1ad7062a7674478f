package orm_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// AnnouncedEntry has the hooks and the association that a model of GORM's often has.
type AnnouncedEntry struct {
	Entry   `gorm:"embedded"`
	Account Account
}

func (AnnouncedEntry) TableName() string { return "entries" }

func (e *AnnouncedEntry) AfterCreate(db *gorm.DB) error {
	err := announce(db.Statement.Context, db.Statement.ConnPool.(*sql.Tx), "%s %d", e.AccountID, e.Amount)
	if err != nil {
		return err
	}
	return db.Model(&e.Account).Update("balance", gorm.Expr("balance + ?", e.Amount)).Error
}

func create(db *gorm.DB, c Change) error {
	return db.Create(&AnnouncedEntry{entryOf(c), Account{ID: c.Account}}).Error
}

func TestGORMsHooksAndAssociationsCommitOrFailWithTheMessage(t *testing.T) {
	f := newFixture(t)
	orm := f.openGORM(gorm.Config{PrepareStmt: true})
	f.consume(func(ctx context.Context, tx *sql.Tx, c Change) error {
		if err := create(adopt(ctx, orm, tx), c); err != nil || c.Account != "late" {
			return err
		}
		return errors.New("failed after Create had returned")
	}, change("a", 1), change("a", 2), change("overdrawn", -1), change("late", 3), change("b", 4), change("b", 5))

	require.Equal(t, []string{"a=3", "b=9"}, f.balances())
	require.Equal(t, []string{"a 1", "a 2", "b 4", "b 5"}, f.entries())
	require.Equal(t, f.entries(), f.events())
	require.Len(t, f.failures(), 2)

	// The service's own *gorm.DB is as it was.
	require.NoError(t, orm.Create(&Account{ID: "c"}).Error)
	require.Len(t, f.balances(), 3)
}

func TestGORMsNestedTransactionsUndoOnlyTheirOwnWritesAndEvents(t *testing.T) {
	f := newFixture(t)
	orm := f.openGORM(gorm.Config{TranslateError: true})
	f.consume(func(ctx context.Context, tx *sql.Tx, c Change) error {
		return adopt(ctx, orm, tx).Transaction(func(db *gorm.DB) error {
			if err := create(db, c); err != nil {
				return err
			}
			err := db.Transaction(func(db *gorm.DB) error {
				if err := db.Transaction(func(db *gorm.DB) error { return create(db, Change{Account: "undone", Amount: 9}) }); err != nil {
					return err
				}
				return create(db, c)
			})
			if !errors.Is(err, gorm.ErrDuplicatedKey) {
				return fmt.Errorf("the second create should have met the first: %w", err)
			}
			return announce(ctx, tx, "done")
		})
	}, change("a", 1), change("a", 2), change("a", 1), change("b", 3))

	require.Equal(t, []string{"a=3", "b=3"}, f.balances())
	require.Equal(t, []string{"a 1", "done", "a 2", "done", "b 3", "done"}, f.events())
	require.Empty(t, f.failures())
	f.requireShared()
}

func TestDeadlockThatANestedTransactionSwallowsLosesNoWrite(t *testing.T) {
	f := newFixture(t)
	testenv.Exec(t, f.pool, faults)
	orm := f.openGORM(gorm.Config{})
	f.consume(func(ctx context.Context, tx *sql.Tx, c Change) error {
		_ = adopt(ctx, orm, tx).Transaction(func(db *gorm.DB) error { return create(db, c) })
		return nil
	}, change("a", 1), change("a", 13), change("a", 666), change("a", 2))

	require.Equal(t, []string{"a 1", "a 13", "a 666", "a 2"}, f.entries())
	require.Equal(t, f.entries(), f.events())
}

func TestGORMCannotEndTheTransactionOrHarmOtherMessages(t *testing.T) {
	f := newFixture(t)
	orm := f.openGORM(gorm.Config{})
	f.consume(func(ctx context.Context, tx *sql.Tx, c Change) error {
		db := adopt(ctx, orm, tx)
		err := create(db, c)
		switch c.Account {
		case "commits":
			db.Commit()
		case "begins":
			return db.Begin().Error
		case "escapes":
			behind, _ := db.DB()
			_, err = behind.Exec(`insert into accounts values ('outside', 0)`)
		}
		return err
	}, change("a", 1), change("commits", 2), change("begins", 3), change("escapes", 4), change("a", 5))

	require.Equal(t, []string{"a=6"}, f.balances())
	failures := f.failures()
	require.Len(t, failures, 3)
	require.Contains(t, failures[0], "return nil in place of calling Commit")
	require.Contains(t, failures[1], gorm.ErrInvalidTransaction.Error())
	require.Contains(t, failures[2], "use the *sql.Tx")
}

func TestClosingGORMsDBInAHandlerStopsNoMessage(t *testing.T) {
	f := newSerialFixture(t) // the sql.DB is that of the other tests too, whose cached statements would go with it
	orm := f.openGORM(gorm.Config{})
	f.consume(func(ctx context.Context, tx *sql.Tx, c Change) error {
		db := adopt(ctx, orm, tx)
		behind, err := db.DB()
		return errors.Join(err, behind.Close(), create(db, c))
	}, change("a", 1), change("a", 2), change("a", 3))

	require.Equal(t, []string{"a=6"}, f.balances())
}
