// Command peer is the programs that the benchmark runs beside oncepost's. The
// consumers all apply the same commands to the ledger's accounts.
package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/jackc/pgx/v5/pgxpool"
)

type options struct {
	DatabaseURL string   `required:"" env:"DATABASE_URL"`
	Brokers     []string `required:"" env:"KAFKA_BROKERS"`
	AdminListen string   `required:""`

	// These are for the consumers.
	Topic       string
	Group       string
	EventsTopic string

	Ordinary  ordinaryCommand  `cmd:"" help:"An ordinary handler on oncepost, at its defaults."`
	Baseline  baselineCommand  `cmd:"" help:"One transaction a message, on franz-go and pgx."`
	Watermill watermillCommand `cmd:"" help:"Watermill's Kafka subscriber, SQL outbox and forwarder."`
	River     riverCommand     `cmd:"" help:"River, whose scheduled jobs each send an event."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var opts options
	command := kong.Parse(&opts, kong.BindFor(ctx))
	err := command.Run(&opts)
	stop()
	command.FatalIfErrorf(err)
}

func (o *options) pool(ctx context.Context, connections int) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(o.DatabaseURL)
	if err != nil {
		return nil, err
	}
	config.MaxConns, config.MinConns = int32(connections), int32(connections)
	return pgxpool.NewWithConfig(ctx, config)
}

// announce answers the benchmark's question whether the process is ready.
func (o *options) announce() error {
	listener, err := net.Listen("tcp", o.AdminListen)
	if err != nil {
		return err
	}
	go func() { _ = http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})) }()
	return nil
}

func unlessStopped(err error) error {
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
