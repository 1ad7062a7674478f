package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/cmd/ledger/internal/api"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/outage"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

type serveCommand struct {
	cli.ServiceFlags
	BooksFlags

	Listen         string        `default:":8080" placeholder:"ADDR" help:"Where to serve the API. A bare :PORT binds loopback (default: ${default})."`
	TokensFile     string        `required:"" placeholder:"FILE" help:"A JSON array of each bearer token's sha256, tenant and roles."`
	Wait           time.Duration `default:"5s" help:"How long a request waits for its key or for the database before it gets 503."`
	HandlerTimeout time.Duration `default:"15s" help:"How long a request's work may take."`
}

func (c *serveCommand) Run(ctx context.Context, app *cli.App) error {
	if c.Wait <= 0 || c.Wait >= c.HandlerTimeout {
		return fmt.Errorf("--wait %s must be above zero and below --handler-timeout %s", c.Wait, c.HandlerTimeout)
	}
	file, err := os.ReadFile(c.TokensFile)
	if err != nil {
		return fmt.Errorf("--tokens-file: %w", err)
	}
	tokens, err := api.ParseTokens(file)
	if err != nil {
		return fmt.Errorf("--tokens-file %s: %w", c.TokensFile, err)
	}
	return c.Serve(ctx, app, cli.NeedsDatabase, func(ctx context.Context, service *cli.Service) error {
		ledger, err := c.books(ctx, service)
		if err != nil {
			return err
		}
		handler, err := api.New(service.Pool, ledger, tokens, inbox.Config{
			Consumer: c.Consumer, Schema: service.Schema, Retention: c.Retention,
			Wait: c.Wait, Timeout: c.HandlerTimeout, Isolation: pgx.TxIsoLevel(c.Isolation),
			Logger: service.Logger, MeterProvider: service.MeterProvider, TracerProvider: service.TracerProvider,
		})
		if err != nil {
			return err
		}
		// A server that is about to refuse its schema must take no request first.
		// The admin listener is already up, so /healthz answers during the wait.
		if err := installstore.AwaitReady(ctx, service.Pool, app.Schema, service.Logger); err != nil {
			return err
		}
		listener, err := cli.Listen(ctx, "--listen", c.Listen)
		if err != nil {
			return err
		}
		return c.serve(ctx, listener, handler, service.Logger)
	})
}

func (c *serveCommand) serve(ctx context.Context, listener net.Listener, handler *api.API, logger *slog.Logger) error {
	const readTimeout = 15 * time.Second
	// Requests that are still open near the end of the grace period are interrupted, so that each gets an answer.
	requests, interrupt := outage.WithGrace(ctx, max(c.GracePeriod-3*time.Second, c.GracePeriod/2), errors.New("the server is stopping"))
	defer interrupt(nil)
	server := &http.Server{
		BaseContext: func(net.Listener) context.Context { return requests },
		Handler:     handler, MaxHeaderBytes: 16 << 10, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: readTimeout, IdleTimeout: 2 * time.Minute,
		// Room for an attempt whose commit goes unanswered, and for the one that settles it.
		WriteTimeout: readTimeout + 2*(c.HandlerTimeout+2*c.Wait+10*time.Second),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return handler.Prune(ctx) })
	group.Go(func() error {
		logger.Info("serving", "address", listener.Addr().String())
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		return server.Shutdown(context.WithoutCancel(ctx)) // --grace-period bounds it
	})
	return group.Wait()
}
