package inboxhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
	"github.com/oncepost/oncepost/internal/telemetry"
)

// Config is the middleware's settings. Only Tenant is required. Timeouts,
// retention and traces are the inbox's.
type Config struct {
	// Tenant says whose keys a request may use, from your authentication and
	// never from what the client merely claims. An empty answer gives 401. A
	// service with one tenant returns a constant.
	Tenant func(*http.Request) string
	// Location is the URL at which you serve [Middleware.Lookup] for a key.
	// Without it, an unknown outcome points at the request's own URL.
	Location func(key string) string
	// MaxBodyBytes bounds a request's body. The default is 1 MiB.
	MaxBodyBytes int64

	// Logger gets a line for each request, and defaults to slog's.
	Logger *slog.Logger
	// MeterProvider defaults to recording nothing.
	MeterProvider metric.MeterProvider
}

// Middleware serves requests through an inbox. It is safe for concurrent use.
type Middleware struct {
	inbox    *inbox.Inbox
	config   Config
	requests metric.Int64Counter
}

// New checks the settings.
func New(box *inbox.Inbox, config Config) (*Middleware, error) {
	switch {
	case box == nil:
		return nil, errors.New("inboxhttp: the inbox is nil; make one with inbox.New")
	case config.Tenant == nil:
		return nil, errors.New("inboxhttp: Tenant is required; a service with one tenant returns a constant")
	case config.MaxBodyBytes < 0:
		return nil, fmt.Errorf("inboxhttp: MaxBodyBytes %d is negative", config.MaxBodyBytes)
	}
	config.MaxBodyBytes = cmp.Or(config.MaxBodyBytes, 1<<20)
	config.Logger = telemetry.Logger(config.Logger)
	requests, err := telemetry.Meter(config.MeterProvider).Int64Counter("oncepost.inboxhttp.requests", metric.WithUnit("{request}"),
		metric.WithDescription("Requests to run an operation once, by outcome."))
	if err != nil {
		return nil, fmt.Errorf("inboxhttp: %w", err)
	}
	return &Middleware{inbox: box, config: config, requests: requests}, nil
}

// Operation is what a request asks for.
type Operation struct {
	// Key is the identity within the tenant, usually from [Key].
	Key string
	// Fingerprint says what the request means. Other bytes under the key give 409.
	Fingerprint []byte
	// Run does the work. Its result's value is the body of the 201. A refusal
	// becomes a 422 problem that has the members of the value, a JSON object.
	Run inbox.Func
	// Location, if set, is used in place of [Config.Location].
	Location string
}

// HandleOperation serves the operation that prepare reads from a request.
// Prepare runs for every request, repeats included, and before any transaction,
// so it is the place to validate and authorise. A [*Problem] from it or from
// Run is sent as it is, any other error gives 500, and neither is stored.
//
// Only the result is stored, so a Kafka consumer of the inbox's name that gives
// the same fingerprint and sets the same results shares operations with the route.
func (m *Middleware) HandleOperation(prepare func(r *http.Request, body []byte) (Operation, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !trace.SpanContextFromContext(r.Context()).IsValid() {
			r = r.WithContext(telemetry.WithTraceParent(r.Context(), r.Header.Get(telemetry.TraceParentHeader)))
		}
		var operation Operation
		var body []byte
		tenant, err := m.tenant(r)
		if err == nil {
			body, err = m.readBody(w, r)
		}
		if err == nil {
			operation, err = prepare(r, body)
		}
		if err == nil {
			err = checkKey(operation.Key)
		}
		if err != nil {
			m.reject(w, r, tenant, err)
			return
		}
		report := m.inbox.Do(r.Context(), inbox.Identity{Tenant: tenant, ID: operation.Key}, operation.Fingerprint, operation.Run)
		answer := m.answer(r, report, operation.Location)
		m.record(r.Context(), report, report.Outcome.String(), answer.status)
		answer.send(w)
	})
}

// Lookup answers with what is stored for a key of the request's tenant, as a
// repeat would be answered. Its 404 says that the operation may be in flight,
// never that it did not happen.
func (m *Middleware) Lookup(w http.ResponseWriter, r *http.Request, key string) {
	tenant, err := m.tenant(r)
	if err = cmp.Or(err, checkKey(key)); err != nil {
		problemOf(err).ServeHTTP(w, r)
		return
	}
	report := m.inbox.Lookup(r.Context(), inbox.Identity{Tenant: tenant, ID: key})
	if errors.Is(report.Cause, inbox.ErrNoReceipt) {
		(&Problem{Status: http.StatusNotFound, Outcome: inbox.Unknown.String(), Key: key,
			Detail: "No result is stored for this key. The operation may still be in flight: retry it with the same key, never with a new one.",
		}).ServeHTTP(w, r)
		return
	}
	if report.Cause != nil {
		m.config.Logger.WarnContext(r.Context(), "look-up failed", "tenant", tenant, "key", key, "error", safetext.Error(report.Cause))
	}
	m.answer(r, report, "").send(w)
}

func (m *Middleware) tenant(r *http.Request) (string, error) {
	tenant := m.config.Tenant(r)
	if err := safetext.Check("the tenant", tenant, identity.MaxName); err != nil {
		return "", &Problem{Status: http.StatusUnauthorized, Detail: fmt.Sprintf("The request's credentials name no usable tenant: %s.", err)}
	}
	return tenant, nil
}

// readBody comes before the transaction, so that a slow client holds no connection.
func (m *Middleware) readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	limit := m.config.MaxBodyBytes
	if r.ContentLength <= limit {
		body, err := io.ReadAll(http.MaxBytesReader(w, cmp.Or(r.Body, io.ReadCloser(http.NoBody)), limit))
		if err == nil {
			return body, nil
		}
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); !tooLarge {
			return nil, badRequest("The body did not arrive whole; send the request again with the same key.")
		}
	}
	return nil, &Problem{Status: http.StatusRequestEntityTooLarge, Detail: fmt.Sprintf("The body is over the limit of %d bytes.", limit)}
}

// reject answers a request that never reached the inbox.
func (m *Middleware) reject(w http.ResponseWriter, r *http.Request, tenant string, cause error) {
	problem := problemOf(cause)
	key, _ := Key(r) // only for the log
	report := inbox.Report{Identity: inbox.Identity{Tenant: tenant, ID: cmp.Or(problem.Key, key)}, Cause: cause}
	m.record(r.Context(), report, cmp.Or(problem.Outcome, "rejected"), problem.Status)
	problem.ServeHTTP(w, r)
}

// answer keeps causes out of the response: they can quote other people's data.
func (m *Middleware) answer(r *http.Request, report inbox.Report, location string) *response {
	problem := &Problem{Outcome: report.Outcome.String(), Key: report.Identity.ID}
	switch report.Outcome {
	case inbox.Applied, inbox.Replayed, inbox.Refused:
		return render(report.Result)
	case inbox.Conflict:
		problem.Status = http.StatusConflict
		problem.Detail = "This key was already used for other content, and nothing was changed. Send the first content, or use a new key for a new operation."
	case inbox.RolledBack:
		if unstored, ok := errors.AsType[*unstoredError](report.Cause); ok {
			return unstored.response
		}
		if own, ok := errors.AsType[*Problem](report.Cause); ok {
			return own.response()
		}
		problem.Status, problem.Detail = http.StatusInternalServerError, "The operation failed and was rolled back. It may be retried with the same key."
		if pg.FaultOf(report.Cause) != pg.Message {
			problem.Status, problem.Detail = http.StatusServiceUnavailable, "The database was busy or unreachable, and the operation was rolled back. Retry with the same key."
		}
	case inbox.Unknown:
		if location == "" && m.config.Location != nil {
			location = m.config.Location(report.Identity.ID)
		}
		problem.Status, problem.Location = http.StatusServiceUnavailable, cmp.Or(location, target(r).RequestURI())
		problem.Detail = "The operation may or may not have happened: an attempt is still running, or the database did not answer in time. " +
			"Retry with the same key, never with a new one."
	}
	return problem.response()
}

func (m *Middleware) record(ctx context.Context, report inbox.Report, outcome string, status int) {
	m.requests.Add(ctx, 1, metric.WithAttributes(attribute.String("outcome", outcome), attribute.Int("http.response.status_code", status)))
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
	m.config.Logger.LogAttrs(ctx, level, "request", attributes...)
}
