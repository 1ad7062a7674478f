package cli

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/prose"
	"github.com/oncepost/oncepost/internal/readiness"
)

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

// listenAdmin checks the servers that the flags name, so it can answer before the service has made its parts.
func (s *Service) listenAdmin(ctx context.Context, app *App, address string, metrics http.Handler) (stop func(), err error) {
	servers := readiness.Subject{Pool: s.Pool, Schema: app.Schema}
	if len(s.Brokers) > 0 {
		pinger, err := kafka.NewPinger(s.Brokers, s.KafkaOptions)
		if err != nil {
			return nil, err
		}
		servers.Kafka = pinger.Open
	}
	listener, err := Listen(ctx, "--admin-listen", address)
	if err != nil {
		return nil, err
	}
	ctx, closeChecks := context.WithCancel(ctx)
	s.health = readiness.New(ctx, prose.Explain, readiness.NewSource(servers))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.Handle("GET /healthz", s.health)
	mux.Handle("GET /readyz", s.health)
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() { _ = server.Serve(listener) }()
	app.Logger.Info("admin listening", "address", listener.Addr().String())
	return func() { _ = server.Close(); closeChecks() }, nil
}

// Watch adds a consumer's or an effect runner's lines to /readyz.
func (s *Service) Watch(part readiness.Part) {
	if s.health != nil {
		s.health.AddNotes(part)
	}
}
