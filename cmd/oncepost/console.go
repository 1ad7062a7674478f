package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/console"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/outage"
)

type consoleCommand struct {
	cli.ServiceFlags
	Listen        string        `env:"ONCEPOST_LISTEN" default:":8090" placeholder:"ADDR" help:"Where to serve the pages and the API. A bare :PORT binds loopback (default: ${default})."`
	TokensFile    string        `env:"ONCEPOST_TOKENS_FILE" placeholder:"FILE" help:"A JSON array of each token's sha256, name and roles. Without it, a one-time login link is printed."`
	Prefix        string        `env:"ONCEPOST_PREFIX" placeholder:"PATH" help:"The path that a proxy serves the console under."`
	TrustedOrigin []string      `env:"ONCEPOST_TRUSTED_ORIGIN" placeholder:"URL" help:"The console's public origin, if a proxy rewrites the Host header."`
	TLSCertFile   string        `env:"ONCEPOST_TLS_CERT_FILE" and:"tls" placeholder:"FILE" help:"Serve HTTPS with this certificate, in PEM."`
	TLSKeyFile    string        `env:"ONCEPOST_TLS_KEY_FILE" and:"tls" placeholder:"FILE" help:"Its private key."`
	QueryTimeout  time.Duration `env:"ONCEPOST_QUERY_TIMEOUT" default:"15s" help:"How long a page's or a request's reading may take."`
	Stale         time.Duration `default:"1m" help:"How long work may wait before it needs attention."`
	Postponed     time.Duration `default:"15m" help:"How long a message may stay postponed before it needs attention."`
}

func (consoleCommand) Help() string {
	return "The role read sees everything but stored content, payloads adds that, and repair may change things. " +
		"Brokers are optional: without them there is no lag, seek, verify or republish."
}

func (c *consoleCommand) Run(ctx context.Context, app *cli.App) (err error) {
	config := console.Config{Prefix: c.Prefix, TrustedOrigins: c.TrustedOrigin, QueryTimeout: c.QueryTimeout, Stale: c.Stale, Postponed: c.Postponed}
	if c.TokensFile != "" {
		if config.Tokens, err = os.ReadFile(c.TokensFile); err != nil {
			return fmt.Errorf("--tokens-file: %w", err)
		}
	}
	if app.Kafka.Configured() {
		if config.Brokers, config.KafkaOptions, err = app.Kafka.Options(); err != nil {
			return err
		}
	}
	// Readiness leaves Kafka out: the console is most needed while that is down.
	return c.Serve(ctx, app, cli.NeedsDatabase, func(ctx context.Context, service *cli.Service) error {
		listener, origin, err := c.listen(ctx)
		if err != nil {
			return err
		}
		defer listener.Close()
		links := make(chan string, 1)
		if config.Schema, config.Logger = service.Schema, service.Logger; c.TokensFile == "" {
			config.OnLoginLink = func(path string) {
				select {
				case links <- origin + path:
				case <-ctx.Done():
				}
			}
		}
		handler, err := console.New(service.Pool, config)
		if err != nil {
			return err
		}
		defer handler.Shutdown(ctx) //nolint:errcheck // for a failure to start; serve reports an interruption
		if err := admin.New(service.Pool, app.Schema, nil).AwaitReady(ctx, service.Logger); err != nil {
			return err
		}
		service.Logger.Info("serving", "address", listener.Addr().String())
		return c.serve(ctx, app, listener, handler, links)
	})
}

// listen also returns the origin at which a browser on this machine finds the console.
func (c *consoleCommand) listen(ctx context.Context) (listener net.Listener, origin string, err error) {
	var certificate tls.Certificate
	if c.TLSCertFile != "" {
		if certificate, err = tls.LoadX509KeyPair(c.TLSCertFile, c.TLSKeyFile); err != nil {
			return nil, "", fmt.Errorf("--tls-cert-file and --tls-key-file: %w", err)
		}
	}
	if listener, err = cli.Listen(ctx, "--listen", c.Listen); err != nil {
		return nil, "", err
	}
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if c.TLSCertFile == "" {
		return listener, "http://" + address.String(), nil
	}
	return tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}}), "https://" + address.String(), nil
}

func (c *consoleCommand) serve(ctx context.Context, app *cli.App, listener net.Listener, handler *console.Console, links <-chan string) error {
	group, ctx := errgroup.WithContext(ctx)
	// What still runs near the end of the grace period is interrupted, so that its end is on record.
	grace, interrupt := outage.WithGrace(ctx, max(c.GracePeriod-5*time.Second, c.GracePeriod/2), errors.New("the console is stopping"))
	defer interrupt(nil)
	server := &http.Server{
		BaseContext: func(net.Listener) context.Context { return grace },
		Handler:     handler, MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(app.Logger.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		WriteTimeout: 7 * time.Minute, // room for the longest plan
	}
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		for {
			select {
			case link := <-links:
				app.Printf("Open this link to sign in. It works once, within an hour:\n%s\n", link)
			case <-ctx.Done():
				if server.Shutdown(grace) != nil {
					_ = server.Close()
				}
				_ = handler.Shutdown(grace) // it logs each repair that it interrupts
				return nil
			}
		}
	})
	return group.Wait()
}
