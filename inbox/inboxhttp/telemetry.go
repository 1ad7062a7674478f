package inboxhttp

import (
	"context"
	"log/slog"
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/safetext"
	"github.com/oncepost/oncepost/internal/telemetry"
)

// instruments are the middleware's metric and log lines. Spans are the inbox's.
type instruments struct {
	logger   *slog.Logger
	requests metric.Int64Counter
}

func newInstruments(config Config) (instruments, error) {
	requests, err := telemetry.Meter(config.MeterProvider).Int64Counter("oncepost.inboxhttp.requests", metric.WithUnit("{request}"),
		metric.WithDescription("Requests to run an operation once, by outcome."))
	return instruments{logger: telemetry.Logger(config.Logger), requests: requests}, err
}

func (i *instruments) recordRequest(ctx context.Context, report inbox.Report, outcome string, status int) {
	i.requests.Add(ctx, 1, metric.WithAttributes(attribute.String("outcome", outcome), attribute.Int("http.response.status_code", status)))
	attributes := append(make([]slog.Attr, 0, 6),
		slog.String("tenant", report.Identity.Tenant), slog.String("key", report.Identity.ID),
		slog.String("outcome", outcome), slog.Bool("repeat", report.Result.Repeat), slog.Int("status", status))
	if report.Cause != nil {
		attributes = append(attributes, slog.String("error", safetext.Error(report.Cause)))
	}
	level := slog.LevelInfo
	if status >= http.StatusInternalServerError {
		level = slog.LevelWarn
	}
	i.logger.LogAttrs(ctx, level, "request", attributes...)
}

func (i *instruments) logFailedLookup(ctx context.Context, tenant, key string, cause error) {
	i.logger.WarnContext(ctx, "look-up failed", "tenant", tenant, "key", key, "error", safetext.Error(cause))
}
