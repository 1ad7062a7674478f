package cli

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/oncepost/oncepost/internal/outage"
)

const flushTimeout = 3 * time.Second

type providers struct {
	meters    metric.MeterProvider
	tracers   trace.TracerProvider
	metrics   http.Handler // nil unless scraped
	shutdowns []func(context.Context) error
}

// exported reports whether the standard variables ask for a signal, TRACES or
// METRICS. The exporters' own default, a collector on localhost, is not taken.
func exported(signal string) bool {
	return !strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") && os.Getenv("OTEL_"+signal+"_EXPORTER") != "none" &&
		os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT")+os.Getenv("OTEL_"+signal+"_EXPORTER") != ""
}

func startTelemetry(ctx context.Context, app *App, scraped bool) (*providers, error) {
	p := &providers{meters: metricnoop.NewMeterProvider(), tracers: tracenoop.NewTracerProvider()}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(outage.NewLog(app.Logger, "telemetry").Failed))
	self, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithHost(),
		resource.WithAttributes(attribute.String("service.name", app.Name), attribute.String("service.version", Version())),
		resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	var readers []sdkmetric.Option
	if scraped {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		reader, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
		if err != nil {
			return nil, err
		}
		readers = append(readers, sdkmetric.WithReader(reader))
		p.metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	}
	if exported("METRICS") {
		reader, err := autoexport.NewMetricReader(ctx)
		if err != nil {
			return nil, fmt.Errorf("export metrics: %w; check the OTEL_ variables", err)
		}
		readers = append(readers, sdkmetric.WithReader(reader))
	}
	if len(readers) > 0 {
		meters := sdkmetric.NewMeterProvider(append(readers, sdkmetric.WithResource(self))...)
		p.meters, p.shutdowns = meters, append(p.shutdowns, meters.Shutdown)
	}
	if exported("TRACES") {
		exporter, err := autoexport.NewSpanExporter(ctx)
		if err != nil {
			return nil, fmt.Errorf("export traces: %w; check the OTEL_ variables", err)
		}
		tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(self))
		p.tracers, p.shutdowns = tracers, append(p.shutdowns, tracers.Shutdown)
	}
	return p, nil
}

func (p *providers) flush(ctx context.Context) {
	for _, shutdown := range p.shutdowns {
		bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		if err := shutdown(bounded); err != nil {
			otel.Handle(err)
		}
		cancel()
	}
}
