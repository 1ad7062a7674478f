package scenario

import (
	"context"
	"fmt"
	"slices"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
)

const peerTables = `
	create schema peer;
	create table peer.inbox (
		consumer text collate "C", tenant text collate "C", message_id text collate "C",
		payload_hash bytea not null, received_at timestamptz not null default now(),
		primary key (message_id, consumer, tenant));
	create table peer.outbox (
		seq bigint generated always as identity primary key, created_at timestamptz not null default now(),
		id text not null, topic text not null, key text, value bytea)`

// tenantRole may change accounts, and has no right to oncepost's tables.
const (
	tenantRole       = "bench_tenant"
	createTenantRole = `
		do $$ begin create role bench_tenant; exception when duplicate_object then null; end $$;
		grant usage on schema ledger to bench_tenant;
		grant select, update on ledger.account to bench_tenant`
)

// newLedger returns a database with the ledger's accounts open, and every contender's tables empty.
func newLedger(ctx context.Context, l *lab.Lab, server lab.Server) (*lab.Database, error) {
	template, err := lab.Shared(l, fmt.Sprint("a ledger on ", server), func(l *lab.Lab) (*lab.Database, error) {
		db, err := l.Database(ctx, server, nil)
		if err != nil {
			return nil, err
		}
		open := []string{"open"}
		for n := range load.Accounts {
			open = append(open, load.Account(n))
		}
		for _, args := range [][]string{{"migrate"}, open} {
			if err := l.Run(ctx, db, "ledger", args...); err != nil {
				return nil, err
			}
		}
		_, err = db.Exec(ctx, peerTables+";"+createTenantRole+"; analyze ledger.account")
		return db, err
	})
	if err != nil {
		return nil, err
	}
	db, err := l.Database(ctx, server, template)
	if err != nil {
		return nil, err
	}
	// It becomes an installation of its own only while it is empty, and a trial may store rows before a contender starts.
	_, err = db.Exec(ctx, `select oncepost.check_location()`)
	return db, err
}

// backlog returns a topic that any number of trials read, each as a new group.
func backlog(ctx context.Context, l *lab.Lab, mix load.Mix) (*load.Commands, error) {
	mix.Records = l.Scaled(mix.Records)
	return lab.Shared(l, fmt.Sprintf("a backlog of %+v", mix), func(l *lab.Lab) (*load.Commands, error) {
		return load.Backlog(ctx, l, mix)
	})
}

// contender is a program that applies ledger commands.
type contender struct {
	command []string
	tables
	// relayed is whether its events need oncepost relay to reach Kafka.
	relayed bool
	// unordered is whether it may reorder an account's events.
	unordered bool
	// writeOnly is whether its events lack the balance.
	writeOnly bool
}

type tables struct {
	// inbox has a row with the message_id of each message.
	inbox string
	// clock has received_at, when each transaction began.
	clock string
	// outbox has seq and value.
	outbox string
}

var (
	ourTables   = tables{inbox: "oncepost.consumer_inbox", clock: "oncepost.inbox_batch", outbox: "oncepost.outbox"}
	theirTables = tables{inbox: "peer.inbox", clock: "peer.inbox", outbox: "peer.outbox"}

	ledgerWorker    = contender{command: []string{"ledger", "worker"}, tables: ourTables, relayed: true}
	ordinaryHandler = contender{command: []string{"peer", "ordinary"}, tables: ourTables, relayed: true}
	queuingHandler  = contender{command: []string{"peer", "ordinary", "--queue"}, tables: ourTables, relayed: true, writeOnly: true}
)

func (c contender) with(flags ...string) contender {
	c.command = slices.Concat(c.command, flags)
	return c
}

func (c contender) start(ctx context.Context, l *lab.Lab, databaseURL, topic, eventsTopic string) (*lab.Process, error) {
	command := c.with("--topic", topic, "--group", lab.Name(), "--events-topic", eventsTopic).command
	return l.Serve(ctx, databaseURL, command[0], command[1:]...)
}
