// Package books is the ledger's rules. Like any user of oncepost, it needs
// nothing but the public API.
package books

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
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
// missing. An outage is for the caller to wait out.
func CheckTables(ctx context.Context, pool *pgxpool.Pool) error {
	_, err := pool.Exec(ctx, `select from ledger.account, ledger.intent limit 0`)
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && server.Code == "42P01" {
		return errors.New("the ledger's tables are missing; run: ledger migrate (which includes oncepost migrate)")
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

type account struct{ balance, version int64 }

// The lateral join keeps to the index, whatever the table's size when the plan
// was made. Locking in one order keeps batches from deadlocking.
const lockAccounts = `
	select tenant, account_id, a.balance, a.version
	from (select distinct * from unnest($1::text[], $2::text[]) k(tenant, account_id) order by 2, 1) k,
	lateral (select balance, version from ledger.account
	         where (tenant, account_id) = (k.tenant collate "C", k.account_id collate "C") for no key update) a`

const saveAccounts = `
	update ledger.account a set balance = n.balance, version = n.version
	from unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[]) n(tenant, account_id, balance, version)
	where (a.tenant, a.account_id) = (n.tenant, n.account_id)`

func lock(ctx context.Context, tx pgx.Tx, commands []Command) (map[accountKey]*account, error) {
	tenants, ids := make([]string, len(commands)), make([]string, len(commands))
	for i, command := range commands {
		tenants[i], ids[i] = command.Tenant, command.AccountID
	}
	accounts := make(map[accountKey]*account, len(commands))
	var key accountKey
	var row account
	rows, _ := tx.Query(ctx, lockAccounts, tenants, ids)
	_, err := pgx.ForEachRow(rows, []any{&key.tenant, &key.id, &row.balance, &row.version}, func() error {
		accounts[key] = new(row)
		return nil
	})
	return accounts, err
}

func save(ctx context.Context, tx pgx.Tx, accounts map[accountKey]*account) error {
	var tenants, ids []string
	var balances, versions []int64
	for key, a := range accounts {
		tenants, ids = append(tenants, key.tenant), append(ids, key.id)
		balances, versions = append(balances, a.balance), append(versions, a.version)
	}
	_, err := tx.Exec(ctx, saveAccounts, tenants, ids, balances, versions)
	return err
}
