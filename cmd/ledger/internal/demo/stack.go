package demo

import (
	"context"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/cmd/ledger/internal/books"
	"github.com/oncepost/oncepost/internal/harness/fakeprovider"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/relay"
)

const (
	commandsTopic = "ledger.commands"
	eventsTopic   = "ledger.events"
	partitions    = 4
)

// stack is the servers, all on loopback, and the processes that use them.
type stack struct {
	dir, databaseURL, brokers, providerURL string

	pool     *pgxpool.Pool
	client   *kgo.Client
	provider *fakeprovider.Provider
	closers  []func()
}

func (s *stack) start(ctx context.Context, logger *slog.Logger) (err error) {
	if s.dir, err = os.MkdirTemp("", "ledger-demo-"); err != nil {
		return err
	}
	s.onClose(func() { _ = os.RemoveAll(s.dir) })
	if err := s.startDatabase(ctx, logger); err != nil {
		return err
	}
	if err := s.startBroker(); err != nil {
		return err
	}
	s.provider = fakeprovider.New(fakeprovider.Config{})
	server := httptest.NewServer(s.provider)
	s.onClose(server.Close)
	s.providerURL = server.URL
	return s.startRelay(ctx, logger)
}

func (s *stack) startDatabase(ctx context.Context, logger *slog.Logger) error {
	postgres, err := servers.StartPostgres(ctx, servers.PostgresConfig{Logger: logger})
	if err != nil {
		return err
	}
	s.onClose(func() { _ = postgres.Close() })
	s.databaseURL = postgres.URL()
	if s.pool, err = pgxpool.New(ctx, s.databaseURL); err != nil {
		return err
	}
	s.onClose(s.pool.Close)
	if err := migrations.Apply(ctx, s.pool, ""); err != nil {
		return err
	}
	return books.Migrate(ctx, s.pool)
}

func (s *stack) startBroker() error {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, commandsTopic, eventsTopic),
		kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(partitions), kfake.GroupMinSessionTimeout(time.Second))
	if err != nil {
		return err
	}
	s.onClose(cluster.Close)
	s.brokers = strings.Join(cluster.ListenAddrs(), ",")
	s.client, err = kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic(commandsTopic), kgo.ConsumeTopics(eventsTopic))
	if err == nil {
		s.onClose(s.client.Close)
	}
	return err
}

// startRelay embeds the relay, so that the demo needs no second program.
func (s *stack) startRelay(ctx context.Context, logger *slog.Logger) error {
	log, err := s.logFile()
	if err != nil {
		return err
	}
	publisher, err := relay.New(s.pool, relay.Config{Brokers: []string{s.brokers}, Logger: slog.New(slog.NewTextHandler(log, nil))})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := publisher.Run(ctx); err != nil {
			logger.Error("the relay failed", "error", err)
		}
	}()
	s.onClose(func() { cancel(); <-ended })
	return nil
}

func (s *stack) startWorker() (*child, error) {
	// A short session timeout keeps the demo moving: by default a takeover takes about ten seconds.
	return s.spawn("worker", "--session-timeout=2s", "--provider-url="+s.providerURL)
}

func (s *stack) onClose(closer func()) { s.closers = append(s.closers, closer) }

func (s *stack) close() {
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
}

func (s *stack) logPath() string { return s.dir + "/ledger.log" }

func (s *stack) logFile() (*os.File, error) {
	log, err := os.OpenFile(s.logPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err == nil {
		s.onClose(func() { _ = log.Close() })
	}
	return log, err
}

// logs is the end of what the processes wrote, to go with a failure.
func (s *stack) logs() error {
	log, err := os.ReadFile(s.logPath())
	if err != nil {
		return err
	}
	return fmt.Errorf("the log ends:\n%s", log[max(len(log)-1500, 0):])
}
