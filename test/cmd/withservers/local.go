package main

import (
	"context"
	"log/slog"
	"strings"

	"github.com/oncepost/oncepost/internal/harness/servers"
)

type local struct {
	opts options
	log  *slog.Logger
}

func (l local) postgres(ctx context.Context) (server, error) {
	postgres, err := servers.StartPostgres(ctx, servers.PostgresConfig{Version: l.opts.Postgres, Logger: l.log})
	if err != nil {
		return server{}, err
	}
	l.log.InfoContext(ctx, "PostgreSQL is up", "programs", postgres.BinDir(), "log", postgres.LogPath())
	return server{postgres.URL(), postgres.Close}, nil
}

func (l local) kafka(ctx context.Context) (server, error) {
	kafka, err := servers.StartKafka(ctx, servers.KafkaConfig{HeapMB: l.opts.KafkaHeap, FullJIT: l.opts.KafkaFullJIT, Logger: l.log})
	if err != nil {
		return server{}, err
	}
	l.log.InfoContext(ctx, "Kafka is up", "version", servers.KafkaVersion, "log", kafka.LogPath())
	return server{strings.Join(kafka.Brokers(), ","), kafka.Close}, nil
}
