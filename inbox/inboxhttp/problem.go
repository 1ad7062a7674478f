package inboxhttp

import (
	"errors"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const problemType = "application/problem+json"

// Problem is an error to answer with, as application/problem+json (RFC 9457).
// It is never stored, so the request can be put right and sent with the same key.
type Problem struct { //nolint:errname // named as in the RFC
	// Status is 400 or above. A 503 is sent with Retry-After.
	Status int `json:"status"`
	// Detail tells the client the cause and what to do next.
	Detail string `json:"detail"`
	// Outcome is the name of an [inbox.Outcome], where one applies.
	Outcome string `json:"outcome,omitempty"`
	// Key is the operation's identity, where it has one.
	Key string `json:"key,omitempty"`
	// Location is where to look for the outcome. It is sent as a header too.
	Location string `json:"location,omitempty"`
}

func (p *Problem) Error() string { return p.Detail }

// ServeHTTP sends the problem.
func (p *Problem) ServeHTTP(w http.ResponseWriter, _ *http.Request) { p.response().send(w) }

func (p *Problem) response() *response {
	type members Problem
	sent := members(*p)
	if sent.Status < http.StatusBadRequest || sent.Status > 599 {
		sent.Status = http.StatusInternalServerError
	}
	// Strings and numbers cannot fail to encode once invalid UTF-8 is replaced.
	body, _ := json.Marshal(struct {
		Title string `json:"title"`
		members
	}{http.StatusText(sent.Status), sent}, jsontext.AllowInvalidUTF8(true))

	header := http.Header{"Content-Type": {problemType}}
	if sent.Status == http.StatusServiceUnavailable {
		header.Set("Retry-After", "1")
	}
	if sent.Location != "" {
		header.Set("Location", sent.Location)
	}
	return &response{status: sent.Status, header: header, body: body}
}

func badRequest(detail string) *Problem {
	return &Problem{Status: http.StatusBadRequest, Detail: detail}
}

func problemOf(err error) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	return &Problem{Status: http.StatusInternalServerError, Detail: "The request failed before it was attempted. It may be retried with the same key."}
}
