// Orders is a small service built on oncepost's public packages. It takes orders from Kafka and
// over HTTP, reserves and charges for each, expires those that are not paid in time, and refunds late money.
package main

import (
	"context"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
)

type settings struct {
	DatabaseURL string        `required:"" env:"DATABASE_URL" help:"PostgreSQL's connection string."`
	Brokers     []string      `required:"" env:"KAFKA_BROKERS" help:"Kafka's addresses."`
	ChargesURL  string        `required:"" env:"CHARGES_URL" help:"Where charges are posted."`
	RefundsURL  string        `required:"" env:"REFUNDS_URL" help:"Where refunds are posted."`
	PayWithin   time.Duration `default:"15m" help:"How long an order waits for its payment."`
	Listen      string        `default:"127.0.0.1:8080" help:"Where to serve POST /orders."`
	Group       string        `default:"orders" help:"The consumer group."`
	Topics      topics        `embed:"" prefix:"topic-"`
}

type topics struct {
	Checkouts string `default:"checkouts" help:"Where orders arrive."`
	Payments  string `default:"payments" help:"Where the bank says that a transfer is paid."`
	Timeouts  string `default:"order-timeouts" help:"Where the service's timers go, for it to read."`
	Events    string `default:"orders" help:"Where it announces what happened."`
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
