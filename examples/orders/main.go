// Orders is a small service built on oncepost's public packages. It takes
// orders from Kafka and over HTTP, charges for each, and publishes what happened.
package main

import (
	"context"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

type settings struct {
	DatabaseURL string   `required:"" env:"DATABASE_URL" help:"PostgreSQL's connection string."`
	Brokers     []string `required:"" env:"KAFKA_BROKERS" help:"Kafka's addresses."`
	PaymentsURL string   `required:"" env:"PAYMENTS_URL" help:"Where charges are posted."`
	Listen      string   `default:"127.0.0.1:8080" help:"Where to serve POST /orders."`
	Group       string   `default:"orders" help:"The consumer group."`
	Topic       string   `default:"checkouts" help:"The topic that orders arrive on."`
	EventsTopic string   `default:"orders" help:"The topic that events go to."`
}

func main() {
	var s settings
	command := kong.Parse(&s)
	listener, err := net.Listen("tcp", s.Listen)
	command.FatalIfErrorf(err)
	slog.Info("listening", "address", listener.Addr())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	command.FatalIfErrorf(run(ctx, s, listener))
}
