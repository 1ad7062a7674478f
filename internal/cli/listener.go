package cli

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/prose"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

const probeTimeout = 2 * time.Second

// Listen binds the address that flag gave. With no host it binds loopback.
func Listen(ctx context.Context, flag, address string) (net.Listener, error) {
	address = strings.TrimSpace(address)
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	if strings.HasPrefix(address, ":") {
		address = "127.0.0.1" + address
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; give a free address, as :PORT or HOST:PORT", flag, err)
	}
	return listener, nil
}

type probe struct {
	server string
	check  func(context.Context) error
}

func listenAdmin(ctx context.Context, app *App, address string, needs Needs, metrics http.Handler) (stop func(), err error) {
	// Probes have connections of their own: a busy pool is not an outage.
	pool, err := app.pool(ctx, true, 1)
	if err != nil {
		return nil, err
	}
	probes := []probe{{"postgresql", func(ctx context.Context) error { return installstore.Check(ctx, pool, app.Schema) }}}
	closeProbes := func() { closeSoon(pool) }
	if needs == NeedsDatabaseAndKafka {
		client, err := app.Kafka.Client()
		if err != nil {
			pool.Close()
			return nil, err
		}
		probes = append(probes, probe{"kafka", func(ctx context.Context) error { return kafka.Ping(ctx, client) }})
		closeProbes = func() { client.Close(); closeSoon(pool) }
	}
	listener, err := Listen(ctx, "--admin-listen", address)
	if err != nil {
		closeProbes()
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.Handle("GET /readyz", readiness(ctx.Done(), probes))
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() { _ = server.Serve(listener) }()
	app.Logger.Info("admin listening", "address", listener.Addr().String())
	return func() { _ = server.Close(); closeProbes() }, nil
}

// readiness answers with a line for each server, and 503 if any is down.
func readiness(stopping <-chan struct{}, probes []probe) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-stopping:
			http.Error(w, "stopping", http.StatusServiceUnavailable)
			return
		default:
		}
		ctx, cancel := context.WithTimeout(r.Context(), probeTimeout)
		defer cancel()
		failures := make([]error, len(probes))
		var checks sync.WaitGroup
		for i, p := range probes {
			checks.Go(func() { failures[i] = p.check(ctx) })
		}
		checks.Wait()
		status, body := http.StatusOK, ""
		for i, p := range probes {
			if failures[i] == nil {
				body += p.server + ": ok\n"
			} else {
				status = http.StatusServiceUnavailable
				body += p.server + ": down: " + prose.Explain(failures[i]) + "\n"
			}
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}
