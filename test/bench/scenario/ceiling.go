package scenario

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	mathrand "math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

// A ceiling writes a receipt, a balance and an event for messages that it makes
// up itself, into the leanest tables that can hold them.
const ceilingTables = `
	create table receipt (
		consumer text collate "C", tenant text collate "C", message_id text collate "C",
		hash bytea not null, result bytea, received_at timestamptz not null default now(),
		primary key (consumer, tenant, message_id));
	create table account (id bigint primary key, balance bigint not null default 0) with (fillfactor = 70);
	create table event (
		seq bigint generated always as identity primary key, id text not null, account bigint not null,
		value bytea not null, created_at timestamptz not null default now());
	insert into account select generate_series(0, 9999);
	analyze account`

type ceiling struct {
	server         lab.Server
	writers, perTx int
	write          func(context.Context, pgx.Tx, *madeUp) error
}

type madeUp struct {
	ids            []string
	accounts       []int64
	hashes, values [][]byte
}

func setBasedCeiling(name string, server lab.Server) *measure.Trial {
	return &measure.Trial{Name: name, Run: func(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
		return ceiling{server, 2, 1000, writeSets}.run(ctx, l, 2500*time.Millisecond)
	}}
}

func perMessageCeiling(name string, server lab.Server) *measure.Trial {
	return &measure.Trial{Name: name, Run: func(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
		writers, err := measure.Best(l, "number of writers with no Kafka", []int{1, 8, 16}, func(l *lab.Lab, writers int) (measure.Figures, error) {
			return ceiling{lab.Server{}, writers, 1, writeOne}.run(ctx, l, time.Second)
		})
		if err != nil {
			return nil, err
		}
		return ceiling{server, writers, 1, writeOne}.run(ctx, l, 2*time.Second)
	}}
}

func (c ceiling) run(ctx context.Context, l *lab.Lab, span time.Duration) (measure.Figures, error) {
	db, err := l.Database(ctx, c.server, nil)
	if err != nil {
		return nil, err
	}
	if _, err := db.Exec(ctx, ceilingTables); err != nil {
		return nil, err
	}
	// A first, untimed pass opens the connections.
	warm, err := c.writeFor(ctx, db, 200*time.Millisecond)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	written, err := c.writeFor(ctx, db, l.Span(span))
	if err != nil {
		return nil, err
	}
	figures := measure.Figures{measure.Rate: float64(written) / time.Since(began).Seconds()}
	complete, err := lab.Value[bool](ctx, db, `
		select $1::bigint = all (array[(select count(*) from receipt where result is not null or not $2),
		                               (select sum(balance) from account), (select count(*) from event)])`, warm+written, c.perTx > 1)
	if err == nil && !complete {
		err = fmt.Errorf("the tables do not add up to the %d messages written", warm+written)
	}
	return figures, err
}

func (c ceiling) writeFor(ctx context.Context, db *lab.Database, span time.Duration) (int64, error) {
	var written atomic.Int64
	deadline := time.Now().Add(span)
	group, ctx := errgroup.WithContext(ctx)
	for writer := range c.writers {
		group.Go(func() error {
			for time.Now().Before(deadline) {
				messages := c.makeUp(writer)
				if err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return c.write(ctx, tx, messages) }); err != nil {
					return err
				}
				written.Add(int64(c.perTx))
			}
			return nil
		})
	}
	err := group.Wait()
	return written.Load(), err
}

var padding = strings.Repeat("0", 150)

// makeUp gives each writer accounts of its own, as partitions would.
func (c ceiling) makeUp(writer int) *madeUp {
	var m madeUp
	share := load.Accounts / c.writers
	for range c.perTx {
		id := rand.Text()
		value := []byte(`{"id":"` + id + `","note":"` + padding + `"}`)
		hash := sha256.Sum256(value)
		m.ids, m.accounts = append(m.ids, id), append(m.accounts, int64(mathrand.IntN(share)*c.writers+writer))
		m.hashes, m.values = append(m.hashes, hash[:]), append(m.values, value)
	}
	return &m
}

type statement struct {
	sql  string
	args []any
}

func execEach(ctx context.Context, tx pgx.Tx, statements ...statement) error {
	for _, s := range statements {
		if _, err := tx.Exec(ctx, s.sql, s.args...); err != nil {
			return err
		}
	}
	return nil
}

func writeOne(ctx context.Context, tx pgx.Tx, m *madeUp) error {
	return execEach(ctx, tx,
		statement{`insert into receipt values ('c', 't', $1, $2) on conflict do nothing`, []any{m.ids[0], m.hashes[0]}},
		statement{`update account set balance = balance + 1 where id = $1`, []any{m.accounts[0]}},
		statement{`insert into event (id, account, value) values ($1, $2, $3)`, []any{m.ids[0], m.accounts[0], m.values[0]}})
}

// writeSets stores each result by the receipt's physical address, the cheapest update there is.
func writeSets(ctx context.Context, tx pgx.Tx, m *madeUp) error {
	rows, _ := tx.Query(ctx, `
		insert into receipt select 'c', 't', id, hash from unnest($1::text[], $2::bytea[]) m(id, hash)
		on conflict do nothing returning ctid`, m.ids, m.hashes)
	claimed, err := pgx.CollectRows(rows, pgx.RowTo[pgtype.TID])
	if err != nil {
		return err
	}
	return execEach(ctx, tx,
		statement{`
			update account set balance = balance + change.delta
			from (select id, count(*) as delta from unnest($1::bigint[]) id group by id) change
			where account.id = change.id`, []any{m.accounts}},
		statement{`insert into event (id, account, value) select * from unnest($1::text[], $2::bigint[], $3::bytea[])`, []any{m.ids, m.accounts, m.values}},
		statement{sql: `set local enable_seqscan = off`},
		statement{`
			update receipt set result = stored.result from unnest($1::tid[], $2::bytea[]) stored(address, result)
			where receipt.ctid = stored.address`, []any{claimed, m.hashes}})
}
