package kit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/inbox"
)

// Serve gives the kit your HTTP service, for [Kit.Send] and [Trial.Requests]. build must make
// it on the pool that it is given, which the kit can break. It is called again for each
// restart and each replica, so it should keep nothing from one call to the next.
func (k *Kit) Serve(build func(*pgxpool.Pool) (http.Handler, error)) {
	k.t.Helper()
	s, err := k.openService()
	if err == nil {
		s.build = build
		err = s.restart()
	}
	if err != nil {
		k.t.Fatalf("kit: %v", err)
	}
}

// Send sends each request once, in order, to the service of [Kit.Serve]. The result
// has their Answers. No socket is used: make them with [httptest.NewRequest].
func (k *Kit) Send(requests ...*http.Request) Result {
	k.t.Helper()
	return k.mustObserve(func(ctx context.Context, result *Result) error {
		return k.request(ctx, Trial{Requests: requests}, (*service).send, result)
	})
}

// Operation is a request that does not come by HTTP: your code that calls [inbox.Inbox.Do]. It must
// make its inbox on the pool that it is given, and use the same identity each time that it is called.
type Operation func(ctx context.Context, pool *pgxpool.Pool) inbox.Report

// Do calls each operation once, in order. The result has their Reports.
func (k *Kit) Do(operations ...Operation) Result {
	k.t.Helper()
	return k.mustObserve(func(ctx context.Context, result *Result) error {
		return k.request(ctx, Trial{Operations: operations}, (*service).send, result)
	})
}

// request has the client send the trial's requests and operations, and adds the replies to the result.
func (k *Kit) request(ctx context.Context, trial Trial, send client, result *Result) error {
	if len(trial.Requests)+len(trial.Operations) == 0 {
		return nil
	}
	s, err := k.openService()
	if err != nil {
		return err
	}
	for i, request := range trial.Requests {
		if s.build == nil {
			return errors.New("there is no service to send requests to; call Serve first")
		}
		c, err := httpCall(request)
		var got reply
		if err == nil {
			got, err = send(s, ctx, c)
		}
		if err != nil {
			return fmt.Errorf("request %d, %s %s: %w", i+1, request.Method, request.URL.Path, err)
		}
		result.Answers = append(result.Answers, Answer(got.(httpReply)))
	}
	for i, operation := range trial.Operations {
		got, err := send(s, ctx, func(ctx context.Context, _ http.Handler) reply { return operationReply(operation(ctx, s.faulty.pool)) })
		if err != nil {
			return fmt.Errorf("operation %d: %w", i+1, err)
		}
		result.Reports = append(result.Reports, inbox.Report(got.(operationReply)))
	}
	return nil
}

// call is one try at a request, on an instance of the service.
type call func(context.Context, http.Handler) reply

// reply is what a client gets.
type reply interface {
	// invitesRetry reports whether the client should send the request again.
	invitesRetry() bool
	// outcome is what must be the same for a repeat.
	outcome() string
}

// httpCall leaves the request fit to be sent again. Each try keeps the values of the request's context.
func httpCall(request *http.Request) (_ call, err error) {
	var body []byte
	if request.Body != nil {
		if body, err = io.ReadAll(request.Body); err != nil {
			return nil, fmt.Errorf("read its body: %w", err)
		}
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	return func(ctx context.Context, instance http.Handler) reply {
		try, recorder := request.Clone(withValues{ctx, context.WithoutCancel(request.Context())}), httptest.NewRecorder()
		try.Body = io.NopCloser(bytes.NewReader(body))
		instance.ServeHTTP(recorder, try)
		return httpReply{Status: recorder.Code, Header: recorder.Header(), Body: recorder.Body.String()}
	}, nil
}

// withValues is a context that also has another's values.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.values.Value(key)
}

type httpReply Answer

func (r httpReply) invitesRetry() bool {
	return r.Status >= http.StatusInternalServerError ||
		slices.Contains([]int{http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests}, r.Status)
}

func (r httpReply) outcome() string {
	if r.Status == http.StatusCreated { // which a repeat gets as 200
		return fmt.Sprintf("%d %q", http.StatusOK, r.Body)
	}
	return fmt.Sprintf("%d %q", r.Status, r.Body)
}

type operationReply inbox.Report

func (r operationReply) invitesRetry() bool {
	return r.Outcome == inbox.Unknown || r.Outcome == inbox.RolledBack
}

func (r operationReply) outcome() string {
	switch {
	case r.invitesRetry():
		return fmt.Sprintf("%s (%v)", r.Outcome, r.Cause)
	case r.Outcome == inbox.Replayed:
		return fmt.Sprintf("%s %q", inbox.Applied, r.Result.Value)
	}
	return fmt.Sprintf("%s %q", r.Outcome, r.Result.Value)
}
