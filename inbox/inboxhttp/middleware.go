package inboxhttp

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/telemetry"
)

// Config is the middleware's settings. Only Tenant is required, and most services
// also set Caller. Timeouts, retention and traces are the inbox's.
type Config struct {
	// Tenant says whose keys a request may use, from your authentication and
	// never from what the client merely claims. An empty answer gives 401. A
	// service with one tenant returns a constant.
	Tenant func(*http.Request) string
	// Caller says who in the tenant sent a request: the ID of a user or a client,
	// in up to 255 bytes, from your authentication. An empty answer gives 401.
	// No caller is given another's answer, and each has keys of its own in
	// [Middleware.Handle]. To share keys within a tenant, return a constant.
	//
	// Without it, an answer is replayed only to a request with the credentials of
	// the first. Any other gets 409, even a retry whose token was refreshed.
	Caller func(*http.Request) string
	// Location is the URL at which you serve [Middleware.Lookup] for a key.
	// Without it, an unknown outcome points at the request's own URL.
	Location func(key string) string
	// MaxBodyBytes bounds a request's body, both as sent and decompressed. The
	// default is 1 MiB. The sum over all requests is bounded too: a large
	// body waits up to 5 s for its share of memory, and then gets 503.
	MaxBodyBytes int64

	// Logger gets a line for each request, and defaults to slog's.
	Logger *slog.Logger
	// MeterProvider defaults to recording nothing.
	MeterProvider metric.MeterProvider
}

// Middleware serves requests through an inbox. It is safe for concurrent use.
type Middleware struct {
	inbox       *inbox.Inbox
	config      Config
	budgets     *budgets
	instruments instruments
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
	instruments, err := newInstruments(config)
	if err != nil {
		return nil, fmt.Errorf("inboxhttp: %w", err)
	}
	return &Middleware{inbox: box, config: config, budgets: newBudgets(config.MaxBodyBytes), instruments: instruments}, nil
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
// The key names one operation for the whole tenant, so a second [Config.Caller]
// gets 409. Only the result is stored, so a Kafka consumer of the inbox's name that
// gives the same fingerprint and sets the same results shares operations with the route.
func (m *Middleware) HandleOperation(prepare func(r *http.Request, body []byte) (Operation, error)) http.Handler {
	return m.route(false, func(in *incoming) (*response, error) {
		prepared := in.forHandler(in.request.Context())
		defer in.removeUploads(prepared)
		operation, err := prepare(prepared, in.body)
		if err == nil {
			err = checkKey(operation.Key)
		}
		if err != nil {
			return nil, err
		}
		report := m.do(in, operation, nil)
		// Schema version 1 gave prepare the body as it arrived, and may have stored that fingerprint.
		if report.Outcome == inbox.Conflict && report.Cause == nil && !bytes.Equal(in.body, in.raw) {
			if v1, err := prepare(in.request, in.raw); err == nil {
				report = m.do(in, operation, append([]byte{}, v1.Fingerprint...))
			}
		}
		return m.recordAndAnswer(in, report, operation.Location), nil
	})
}

// route authenticates and reads a request, and sends the answer of serve. An
// error from serve means that the request never reached the inbox.
func (m *Middleware) route(keyPerCaller bool, serve func(*incoming) (*response, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !trace.SpanContextFromContext(r.Context()).IsValid() {
			r = r.WithContext(telemetry.WithTrace(r.Context(), telemetry.HTTPTrace(r.Header)))
		}
		var answer *response
		in, err := m.authenticate(r, keyPerCaller)
		memory := in.memory
		defer memory.release()
		if err == nil {
			// This comes before the transaction, so that a slow client holds no connection.
			err = in.readBody(w, m.config.MaxBodyBytes)
		}
		if err == nil {
			answer, err = serve(in)
		}
		memory.releaseBody()
		if err != nil {
			m.reject(w, r, in.tenant, err)
			return
		}
		answer.send(w)
	})
}

func (m *Middleware) do(in *incoming, operation Operation, fingerprintV1 []byte) inbox.Report {
	fingerprint := operation.Fingerprint
	if in.maybeDrained {
		// The real content is not known, so a random fingerprint makes any repeat a conflict.
		fingerprint = []byte(rand.Text())
		if fingerprintV1 == nil {
			fingerprintV1 = append([]byte{}, operation.Fingerprint...)
		}
	}
	report := m.inbox.Do(in.context(operation.Key, fingerprintV1), inbox.Identity{Tenant: in.tenant, ID: operation.Key}, fingerprint, operation.Run)
	if in.maybeDrained && report.Outcome == inbox.Conflict {
		report.Cause = cmp.Or(report.Cause, errMaybeDrained)
	}
	return report
}

// recordAndAnswer logs and counts a request that reached the inbox, and returns its answer.
func (m *Middleware) recordAndAnswer(in *incoming, report inbox.Report, location string) *response {
	answer := m.answer(in, report, location)
	m.instruments.recordRequest(in.request.Context(), report, report.Outcome.String(), answer.status)
	return answer
}

// Lookup answers with what is stored for a key of the request's caller, as a
// repeat would be answered. Its 404 says that the operation may be in flight,
// never that it did not happen.
func (m *Middleware) Lookup(w http.ResponseWriter, r *http.Request, key string) {
	in, err := m.authenticate(r, true)
	if err = cmp.Or(err, checkKey(key)); err != nil {
		problemOf(err).ServeHTTP(w, r)
		return
	}
	report := m.inbox.Lookup(in.context(key, nil), inbox.Identity{Tenant: in.tenant, ID: key})
	if errors.Is(report.Cause, inbox.ErrNoReceipt) {
		(&Problem{Status: http.StatusNotFound, Outcome: inbox.Unknown.String(), Key: key,
			Detail: "No result is stored for this key. The operation may still be in flight: retry it with the same key, never with a new one.",
		}).ServeHTTP(w, r)
		return
	}
	if report.Cause != nil {
		m.instruments.logFailedLookup(r.Context(), in.tenant, key, report.Cause)
	}
	defer in.memory.release()
	m.answer(in, report, "").send(w)
}

// reject answers a request that never reached the inbox.
func (m *Middleware) reject(w http.ResponseWriter, r *http.Request, tenant string, cause error) {
	problem := problemOf(cause)
	key, _ := Key(r) // only for the log
	report := inbox.Report{Identity: inbox.Identity{Tenant: tenant, ID: cmp.Or(problem.Key, key)}, Cause: cause}
	m.instruments.recordRequest(r.Context(), report, cmp.Or(problem.Outcome, "rejected"), problem.Status)
	problem.ServeHTTP(w, r)
}
