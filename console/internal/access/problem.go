package access

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/prose"
	"github.com/oncepost/oncepost/internal/reportjson"
	"github.com/oncepost/oncepost/internal/txn"
)

// maxDetail cuts short an error that repeats a long argument.
const maxDetail = 2000

// Problem is an error that is fit to show, as application/problem+json (RFC 9457).
type Problem struct { //nolint:errname // named as in the RFC
	Status int    `json:"status"`
	Title  string `json:"title"`
	// Detail gives the cause and the next step.
	Detail string `json:"detail"`
}

// Problemf is for a text that has no stored content in it.
func Problemf(status int, format string, args ...any) *Problem {
	detail := fmt.Sprintf(format, args...)
	if len(detail) > maxDetail {
		detail = strings.ToValidUTF8(detail[:maxDetail], "") + "..."
	}
	return &Problem{Status: status, Title: http.StatusText(status), Detail: detail}
}

func (p *Problem) Error() string { return p.Detail }

// ServeHTTP sends the problem.
func (p *Problem) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	body, _ := reportjson.Marshal(p, jsontext.EscapeForHTML(true)) // strings and numbers cannot fail to encode
	w.Header().Set("Content-Type", "application/problem+json")
	switch p.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "5")
	}
	w.WriteHeader(p.Status)
	_, _ = w.Write(append(body, '\n'))
}

// Explain turns an error into what the viewer may be told of it.
func Explain(viewer Viewer, err error) *Problem {
	if problem, is := errors.AsType[*Problem](err); is {
		return problem
	}
	if tooLarge, is := errors.AsType[*http.MaxBytesError](err); is {
		return Problemf(http.StatusRequestEntityTooLarge, "The request's body is over the limit of %d bytes.", tooLarge.Limit)
	}
	switch code := pg.Code(err); {
	case errors.Is(err, admin.ErrNoKafka):
		return Problemf(http.StatusServiceUnavailable, "This needs Kafka, and the console was started with no brokers.")
	case code == "22021":
		return Problemf(http.StatusBadRequest, "A name or a filter has a NUL byte or is not valid UTF-8, and nothing is stored under such a name.")
	case code == "42P01" || code == "42703" || code == "3F000":
		return Problemf(http.StatusServiceUnavailable, "The schema is missing or out of date: check its name, and run oncepost migrate.")
	case viewer.Has(Payloads) || !mayQuoteContent(err):
		return Problemf(statusOf(err), "%s", prose.Explain(err))
	case code != "":
		return Problemf(statusOf(err), "PostgreSQL failed with SQLSTATE %s. Its message may quote stored content, so it is left to the console's log.", code)
	}
	return Problemf(statusOf(err), "This failed. The error may quote stored content, so it is left to the console's log.")
}

// serverClasses are the SQLSTATE classes that are about the server, a lock or a grant, and never about a value.
var serverClasses = []string{"08", "25", "28", "3D", "40", "42", "53", "55", "57"}

func isAboutServer(sqlState string) bool {
	return len(sqlState) > 2 && slices.Contains(serverClasses, sqlState[:2])
}

func statusOf(err error) int {
	_, isNetwork := errors.AsType[net.Error](err)
	_, isKafka := errors.AsType[*kerr.Error](err)
	_, isConnect := errors.AsType[*pgconn.ConnectError](err)
	switch code := pg.Code(err); {
	case errors.Is(err, admin.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, admin.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, admin.ErrStale), errors.Is(err, admin.ErrInUse):
		return http.StatusConflict
	case isNetwork, isKafka, isConnect, isAboutServer(code), errors.Is(err, context.Canceled), errors.Is(err, io.EOF),
		errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, txn.ErrUnknown), errors.Is(err, pg.ErrIncompatible):
		return http.StatusServiceUnavailable
	case mayQuoteContent(err):
		return http.StatusInternalServerError
	}
	return http.StatusConflict // oncepost itself refused, because of the state that it found
}

// contentFreePackages make errors that are oncepost's own words, or about a connection.
var contentFreePackages = []string{
	"errors", "fmt", "context", "net", "os", "syscall", "internal/poll", "crypto/tls", "crypto/x509",
	"github.com/jackc/pgx/v5/pgconn", "github.com/twmb/franz-go/pkg/kerr",
}

// mayQuoteContent is true unless every error in the chain is of a type that is known not to.
func mayQuoteContent(err error) bool {
	if err == nil {
		return false
	}
	errorType := reflect.TypeOf(err)
	if errorType.Kind() == reflect.Pointer {
		errorType = errorType.Elem()
	}
	if from := errorType.PkgPath(); !slices.Contains(contentFreePackages, from) && !strings.HasPrefix(from, "github.com/oncepost/oncepost/internal/") {
		return true
	}
	switch link := err.(type) { //nolint:errorlint // this walks the chain
	case *pgconn.PgError:
		return !isAboutServer(link.Code)
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(link.Unwrap(), mayQuoteContent)
	}
	return mayQuoteContent(errors.Unwrap(err))
}
