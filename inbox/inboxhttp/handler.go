package inboxhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/inbox"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
)

// Handler serves a request in tx, which it cannot commit. What it writes to w,
// up to 1 MiB with the headers, is held back until the commit. The status is
// 201 unless it writes another.
//
// A 4xx is a refusal: it commits and is replayed. A 5xx, and 401, 408, 425 and
// 429, which invite a retry, roll back and are sent without being stored. So is
// a returned [*Problem]; any other error, or a panic, rolls back and gives 500.
// Headers that carry credentials, such as Set-Cookie and Authorization, are sent
// with the first answer only, and never stored.
//
// Return the database's errors rather than writing a 500: deadlocks and
// serialization failures are then retried. The handler may thus run more than
// once, and must change nothing outside tx.
type Handler func(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error

// Handle runs handler once for each Idempotency-Key of each [Config.Caller].
//
// Two requests have the same content if their method, path, query and body are
// the same. A compressed body is decompressed first, for the handler too. JSON is
// compared as by [inbox.JSONFingerprint], a form field by field, and other bodies
// byte for byte.
//
// With fields, the body must be a JSON object or a form, and only those fields
// count, in any case; leave out what differs between retries, such as a timestamp.
// A body that has none of them counts whole.
func (m *Middleware) Handle(handler Handler, fields ...string) http.Handler {
	return m.route(true, func(in *incoming) (*response, error) {
		key, err := Key(in.request)
		if err != nil {
			return nil, err
		}
		fingerprint, v1, err := fingerprints(in, fields)
		if err != nil {
			return nil, in.explainIfDrained(err)
		}
		var credentials http.Header // of the last run, which is the only one that can have committed
		run := func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
			attempt := in.forHandler(ctx)
			defer in.removeUploads(attempt)
			recorded := &recorder{pending: http.Header{}}
			if err := handler(recorded, attempt, tx); err != nil {
				return inbox.Result{}, in.explainIfDrained(err)
			}
			result, err := recorded.result()
			credentials = recorded.credentials
			return result, err
		}
		report := m.do(in, Operation{Key: key, Fingerprint: fingerprint, Run: run}, v1)
		answer := m.recordAndAnswer(in, report, "")
		if (report.Outcome == inbox.Applied || report.Outcome == inbox.Refused) && !report.Result.Repeat {
			maps.Copy(answer.header, credentials)
		}
		return answer, nil
	})
}

// originalURL is the URL as the client sent it, before any router stripped a prefix.
func originalURL(r *http.Request) *url.URL {
	sent, _ := url.ParseRequestURI(r.RequestURI)
	return cmp.Or(sent, r.URL)
}

var errTooLarge = fmt.Errorf("the response is over the limit of %d bytes that can be stored; answer with a link to it", inboxstore.MaxResult)

// recorder is the ResponseWriter that a Handler gets.
type recorder struct {
	pending  http.Header
	written  response
	overflow bool
	// credentials are the headers that result kept out of what is stored.
	credentials http.Header
}

func (r *recorder) Header() http.Header { return r.pending }

func (r *recorder) WriteHeader(status int) {
	if r.written.status == 0 && status >= http.StatusOK {
		r.written.status, r.written.header = status, r.pending.Clone()
	}
}

func (r *recorder) Write(data []byte) (int, error) {
	r.WriteHeader(http.StatusCreated)
	if r.overflow = r.overflow || len(r.written.body)+len(data) > inboxstore.MaxResult; r.overflow {
		return 0, errTooLarge
	}
	r.written.body = append(r.written.body, data...)
	return len(data), nil
}

func (r *recorder) result() (inbox.Result, error) {
	r.WriteHeader(http.StatusCreated)
	status := r.written.status
	switch {
	case r.overflow:
		return inbox.Result{}, errTooLarge
	case status >= http.StatusInternalServerError, status == http.StatusUnauthorized,
		status == http.StatusRequestTimeout, status == http.StatusTooEarly, status == http.StatusTooManyRequests:
		return inbox.Result{}, &unstoredError{&r.written}
	}
	r.credentials = takeCredentials(r.written.header)
	stored := r.written.encode()
	if _, readable := decodeResponse(stored); !readable {
		return inbox.Result{}, errBadHeader
	}
	return inbox.Result{Value: stored, Refused: status >= http.StatusBadRequest}, nil
}

var errBadHeader = errors.New("a header of the response has a control character")

// unstoredError makes the inbox roll back, and carries the handler's response, which is sent and not stored.
type unstoredError struct{ response *response }

func (e *unstoredError) Error() string {
	return fmt.Sprintf("the handler answered with status %d", e.response.status)
}
