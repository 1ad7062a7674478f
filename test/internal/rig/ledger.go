package rig

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/pgproxy"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
)

// Short timings, so that a dead process is replaced in a moment.
const (
	SessionTimeout = "2s"
	Lease          = "2s"
)

// Ledger is the reference service with a migrated database, topics and a group
// of its own. Every process that it starts is pointed at them.
type Ledger struct {
	*Rig
	DatabaseURL                      string
	Pool                             *pgxpool.Pool
	Cluster                          testenv.Cluster
	CommandTopic, EventsTopic, Group string

	client *kgo.Client
	opened []string
	sent   []history.Sent

	deletedTopics [][]history.Event
	mendings      []mending
}

// NewLedger makes a ledger on the shared servers, with one partition in each topic.
func NewLedger(t testing.TB) *Ledger {
	t.Helper()
	return NewPartitionedLedger(t, 1)
}

// NewPartitionedLedger is [NewLedger] with so many partitions in each topic.
func NewPartitionedLedger(t testing.TB, partitions int32) *Ledger {
	t.Helper()
	return NewLedgerOn(t, testenv.DatabaseURL(t), testenv.Brokers(t), testenv.Topic(t, partitions), testenv.Topic(t, partitions))
}

// NewLedgerOnKafka makes a ledger in an empty database and on a broker of the test's own.
func NewLedgerOnKafka(t testing.TB, databaseURL string, kafka *Kafka, partitions int32) *Ledger {
	t.Helper()
	cluster := testenv.Cluster(kafka.Brokers())
	commandTopic, eventsTopic := testenv.Name(t, "commands"), testenv.Name(t, "events")
	cluster.CreateTopic(t, commandTopic, partitions)
	cluster.CreateTopic(t, eventsTopic, partitions)
	return NewLedgerOn(t, databaseURL, cluster, commandTopic, eventsTopic)
}

// NewLedgerOn makes a ledger in an empty database and on topics that exist.
func NewLedgerOn(t testing.TB, databaseURL string, cluster testenv.Cluster, commandTopic, eventsTopic string) *Ledger {
	t.Helper()
	l := &Ledger{
		Cluster: cluster, client: cluster.Client(t),
		CommandTopic: commandTopic, EventsTopic: eventsTopic, Group: testenv.Name(t, "group"),
	}
	l.connect(t, databaseURL)
	l.MustRun(LedgerProgram, "migrate")
	return l
}

// At returns the ledger as it is in a copy of its database: with the same topics
// and group, and the history so far. Processes that are running stay where they are.
func (l *Ledger) At(databaseURL string) *Ledger {
	l.t.Helper()
	moved := *l
	moved.opened, moved.sent = slices.Clone(l.opened), slices.Clone(l.sent)
	moved.connect(l.t, databaseURL)
	return &moved
}

func (l *Ledger) connect(t testing.TB, databaseURL string) {
	t.Helper()
	l.DatabaseURL, l.Pool = databaseURL, testenv.Pool(t, databaseURL)
	l.Rig = New(t, "DATABASE_URL="+databaseURL, "KAFKA_BROKERS="+strings.Join(l.Cluster, ","))
}

// Open opens accounts of the default tenant.
func (l *Ledger) Open(accounts ...string) {
	l.t.Helper()
	l.MustRun(LedgerProgram, append([]string{"open"}, accounts...)...)
	l.opened = append(l.opened, accounts...)
}

// Worker starts `ledger worker`.
func (l *Ledger) Worker(options ...Option) *Process {
	l.t.Helper()
	args := []string{"worker", "--topic", l.CommandTopic, "--events-topic", l.EventsTopic, "--group", l.Group}
	if !combine(options).defaults {
		args = append(args, "--session-timeout", SessionTimeout)
	}
	return l.Start(LedgerProgram, slices.Insert(slices.Clone(options), 0, Args(args...))...)
}

// Relay starts `oncepost relay`.
func (l *Ledger) Relay(options ...Option) *Process {
	l.t.Helper()
	args := []string{"relay"}
	if !combine(options).defaults {
		args = append(args, "--lease", Lease)
	}
	return l.Start(OncepostProgram, slices.Insert(slices.Clone(options), 0, Args(args...))...)
}

// Proxy starts a proxy to the ledger's database, for [Through].
func (l *Ledger) Proxy() *pgproxy.Proxy {
	l.t.Helper()
	proxy, err := pgproxy.Start(l.DatabaseURL)
	require.NoError(l.t, err)
	l.t.Cleanup(proxy.Close)
	return proxy
}

// Admin is a client for questions about the ledger's topics and group.
func (l *Ledger) Admin() *kadm.Client { return kadm.NewClient(l.client) }

// Command is a ledger command.
type Command = history.Command

// Record returns the command as a record for the ledger's topic.
func (l *Ledger) Record(command Command) *kgo.Record {
	return l.RecordOf(history.Sent{Command: command})
}

// RecordOf returns one of a workload's records, ready to produce.
func (l *Ledger) RecordOf(sent history.Sent) *kgo.Record {
	return &kgo.Record{Topic: l.CommandTopic, Key: []byte(sent.AccountID), Value: sent.Value()}
}

// Send produces commands in order, and returns once Kafka has them.
func (l *Ledger) Send(commands ...Command) {
	l.t.Helper()
	sent := make([]history.Sent, len(commands))
	for i, command := range commands {
		sent[i].Command = command
	}
	l.SendAll(sent)
}

// SendAll is [Ledger.Send] for a workload's records.
func (l *Ledger) SendAll(sent []history.Sent) {
	l.t.Helper()
	records := make([]*kgo.Record, len(sent))
	for i := range sent {
		records[i] = l.RecordOf(sent[i])
	}
	l.Cluster.Produce(l.t, records...)
	for i, one := range sent {
		one.Partition, one.Offset = records[i].Partition, records[i].Offset
		l.sent = append(l.sent, one)
	}
}

// Load opens the accounts of a workload with a fixed seed, and returns it.
func (l *Ledger) Load(accounts int, mix history.Mix) *history.Workload {
	l.t.Helper()
	workload := history.NewWorkload(1, accounts, mix)
	l.Open(workload.Accounts...)
	return workload
}

// Exec runs SQL in the ledger's database.
func (l *Ledger) Exec(sql string) {
	l.t.Helper()
	testenv.Exec(l.t, l.Pool, sql)
}
