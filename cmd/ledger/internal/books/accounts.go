// Package books is the ledger's rules. Like any user of oncepost, it needs
// nothing but the public API.
package books

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

//go:embed schema.sql
var schema string

// Migrate creates the ledger's own tables.
func Migrate(ctx context.Context, pool *pgxpool.Pool) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, schema)
		return err
	})
}

// CheckTables fails only if the database says that the ledger's tables are
// missing or out of date. An outage is for the caller to wait out.
func CheckTables(ctx context.Context, pool *pgxpool.Pool) error {
	// Without a limit, a connection that went silent would keep the service from ever starting.
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	// It is parsed and not run, since the worker has no right to read intents.
	err := pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		_, err := conn.Conn().Prepare(ctx, "", `select expires_at from ledger.account, ledger.intent`)
		return err
	})
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && (server.Code == "42P01" || server.Code == "42703") {
		return errors.New("the ledger's tables are missing or out of date; run: ledger migrate (which includes oncepost migrate)")
	}
	return nil
}

// Open opens accounts at balance 0, and returns how many were not open yet.
func Open(ctx context.Context, pool *pgxpool.Pool, tenant string, accounts ...string) (opened int64, err error) {
	err = CheckName("the tenant", tenant)
	for i := 0; i < len(accounts) && err == nil; i++ {
		err = CheckName("the account ID", accounts[i])
	}
	if err != nil {
		return 0, err
	}
	tag, err := pool.Exec(ctx, `
		insert into ledger.account (tenant, account_id) select $1, id from unnest($2::text[]) id order by id
		on conflict do nothing`, tenant, accounts)
	if err != nil {
		return 0, fmt.Errorf("open accounts: %w", err)
	}
	return tag.RowsAffected(), nil
}

type accountKey struct{ tenant, id string }

type account struct {
	// row is where the account's row lies. It cannot move while it is locked.
	row              pgtype.TID
	balance, version int64
}

// The lateral join keeps to the index, whatever the table's size when the plan
// was made. The sub-selects hide the arrays' length, so that one plan serves all.
const lockAccounts = `
	select n, a.ctid, a.balance, a.version
	from unnest((select $1::text[]), (select $2::text[])) with ordinality k(tenant, account_id, n),
	lateral (select ctid, balance, version from ledger.account
	         where (tenant, account_id) = (k.tenant, k.account_id) for no key update) a`

// Updating by ctid saves a second index lookup.
const saveAccounts = `
	update ledger.account a set balance = n.balance, version = n.version
	from unnest((select $1::tid[]), (select $2::bigint[]), (select $3::bigint[])) n(ctid, balance, version)
	where a.ctid = n.ctid`

// lock takes the accounts in one order, which keeps batches from deadlocking.
func lock(ctx context.Context, tx pgx.Tx, commands []Command) (map[accountKey]*account, error) {
	keys := make([]accountKey, len(commands))
	for i, command := range commands {
		keys[i] = accountKey{command.Tenant, command.AccountID}
	}
	slices.SortFunc(keys, func(a, b accountKey) int {
		return cmp.Or(strings.Compare(a.id, b.id), strings.Compare(a.tenant, b.tenant))
	})
	keys = slices.Compact(keys)
	tenants, ids := make([]string, len(keys)), make([]string, len(keys))
	for i, key := range keys {
		tenants[i], ids[i] = key.tenant, key.id
	}
	accounts := make(map[accountKey]*account, len(keys))
	var n int
	var a account
	rows, _ := tx.Query(ctx, lockAccounts, tenants, ids)
	_, err := pgx.ForEachRow(rows, []any{&n, &a.row, &a.balance, &a.version}, func() error {
		accounts[keys[n-1]] = new(a)
		return nil
	})
	return accounts, err
}

func save(ctx context.Context, tx pgx.Tx, accounts map[accountKey]*account) error {
	var rows []pgtype.TID
	var balances, versions []int64
	for _, a := range accounts {
		rows, balances, versions = append(rows, a.row), append(balances, a.balance), append(versions, a.version)
	}
	_, err := tx.Exec(ctx, saveAccounts, rows, balances, versions)
	return err
}
