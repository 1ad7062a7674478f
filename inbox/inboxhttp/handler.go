package inboxhttp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/receipt"
)

// Handler serves a request in tx, which it cannot commit. What it writes to w,
// up to 1 MiB with the headers, is held back until the commit. The status is
// 201 unless it writes another.
//
// A 4xx is a refusal: it commits and is replayed. A 5xx, and 401, 408, 425 and
// 429, which invite a retry, roll back and are sent without being stored. So is
// a returned [*Problem]; any other error, or a panic, rolls back and gives 500.
// Set-Cookie is dropped from a stored response, the first one included.
//
// Return the database's errors rather than writing a 500: deadlocks and
// serialization failures are then retried. The handler may thus run more than
// once, and must change nothing outside tx.
type Handler func(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error

// Handle runs handler once for each Idempotency-Key.
//
// Two requests have the same content if their method, path, query and body are
// the same. JSON bodies are compared as by [inbox.JSONFingerprint], and others
// byte for byte. With fields, the body must be a JSON object and only those
// members count; leave out what differs between retries, such as a timestamp.
func (m *Middleware) Handle(handler Handler, fields ...string) http.Handler {
	return m.HandleOperation(func(r *http.Request, body []byte) (Operation, error) {
		key, err := Key(r)
		if err != nil {
			return Operation{}, err
		}
		fingerprint, err := fingerprintOf(r, body, fields)
		run := func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
			attempt := r.WithContext(ctx)
			attempt.Body = io.NopCloser(bytes.NewReader(body))
			recorded := &recorder{pending: http.Header{}}
			if err := handler(recorded, attempt, tx); err != nil {
				return inbox.Result{}, err
			}
			return recorded.result()
		}
		return Operation{Key: key, Fingerprint: fingerprint, Run: run}, err
	})
}

// fingerprintOf is a stored format: changing it turns repeats into conflicts.
func fingerprintOf(r *http.Request, body []byte, fields []string) ([]byte, error) {
	address := target(r)
	query, err := url.ParseQuery(address.RawQuery)
	if err != nil {
		return nil, badRequest(fmt.Sprintf("The query string is malformed: %.200s.", err))
	}
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	required := len(fields) > 0 || len(body) > 0 && (mediaType == "application/json" || strings.HasSuffix(mediaType, "+json"))
	// Clients such as curl send JSON under another type unless told otherwise.
	canonical, err := inbox.JSONFingerprint(body, fields...)
	switch {
	case err == nil && (required || canonical[0] == '{' || canonical[0] == '['):
		body = canonical
	case required:
		return nil, badRequest(fmt.Sprintf("The body is not usable JSON: %.300s.", err))
	}
	return append(fmt.Appendf(nil, "%s %s?%s\n", r.Method, url.PathEscape(address.Path), query.Encode()), body...), nil
}

// target is the URL as the client sent it, before any router stripped a prefix.
func target(r *http.Request) *url.URL {
	sent, _ := url.ParseRequestURI(r.RequestURI)
	return cmp.Or(sent, r.URL)
}

var errTooLarge = fmt.Errorf("the response is over the limit of %d bytes that can be stored; answer with a link to it", receipt.MaxResult)

// recorder is the ResponseWriter that a Handler gets.
type recorder struct {
	pending  http.Header
	written  response
	overflow bool
}

func (r *recorder) Header() http.Header { return r.pending }

func (r *recorder) WriteHeader(status int) {
	if r.written.status == 0 && status >= http.StatusOK {
		r.written.status, r.written.header = status, r.pending.Clone()
	}
}

func (r *recorder) Write(data []byte) (int, error) {
	r.WriteHeader(http.StatusCreated)
	if r.overflow = r.overflow || len(r.written.body)+len(data) > receipt.MaxResult; r.overflow {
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
	stored := r.written.encode()
	if _, readable := decode(stored); !readable {
		return inbox.Result{}, errBadHeader
	}
	return inbox.Result{Value: stored, Refused: status >= http.StatusBadRequest}, nil
}

var errBadHeader = errors.New("a header of the response has a control character")

// unstoredError rolls back, and carries the handler's own answer out.
type unstoredError struct{ response *response }

func (e *unstoredError) Error() string {
	return fmt.Sprintf("the handler answered with status %d", e.response.status)
}
