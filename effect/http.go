package effect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/oncepost/oncepost/internal/telemetry"
)

const maxBody = 1 << 20

// HTTPConfig describes a provider's endpoint. Only URL is required.
type HTTPConfig struct {
	// URL is where calls are posted. A look-up gets URL/{key}.
	URL string
	// Header is sent with every request. Content-Type defaults to application/json.
	Header http.Header
	// Succeeded are the statuses that mean "done": 200 and 201 by default.
	Succeeded []int
	// Declined are the statuses that mean "not done, and never under this key":
	// 402 by default. Any status in neither list leaves the outcome open.
	//
	// Any but 402 counts only in answer to the first call that reaches the
	// provider. Later, a 400 or a 422 may refuse the repeat or the look-up of a
	// payment that was made.
	Declined []int
	// Transport, if set, must not send a request twice. Unless it is, or wraps,
	// an [http.Transport], every failure counts as one that may have landed.
	Transport http.RoundTripper
}

// HTTP calls a provider in the usual way: a POST of the payload with an
// Idempotency-Key header. It follows no redirect and honours Retry-After. The
// status is the answer; a body that breaks off, or is over 1 MiB, is left out.
// It is safe for concurrent use.
type HTTP struct {
	url                 *url.URL
	header              http.Header
	succeeded, declined []int
	client              http.Client
}

// NewHTTP checks the settings. It sends nothing.
func NewHTTP(config HTTPConfig) (*HTTP, error) {
	address, err := url.Parse(strings.TrimSpace(config.URL))
	if err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" {
		// The URL may hold a secret, so it is not repeated.
		return nil, errors.New("effect: the provider's URL must be http:// or https:// and a host, as in https://pay.example.com/v1")
	}
	h := &HTTP{
		url: address, header: http.Header{}, succeeded: slices.Clone(config.Succeeded), declined: slices.Clone(config.Declined),
		client: http.Client{
			Transport:     config.Transport,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	for name, values := range config.Header {
		for _, value := range values {
			h.header.Add(name, value)
		}
	}
	if h.succeeded == nil {
		h.succeeded = []int{http.StatusOK, http.StatusCreated}
	}
	if h.declined == nil {
		h.declined = []int{http.StatusPaymentRequired}
	}
	for _, status := range h.declined {
		if status/100 != 4 || slices.Contains(inconclusiveStatuses, status) || slices.Contains(h.succeeded, status) {
			return nil, fmt.Errorf("effect: status %d cannot be in Declined: it does not prove that an earlier call under the key did nothing", status)
		}
	}
	if h.client.Transport == nil {
		h.client.Transport = &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxResponseHeaderBytes: 64 << 10,
			// A request sent just as the provider closes an idle connection may or may not
			// have landed. So idle connections are closed from this end first.
			MaxIdleConnsPerHost: 1024, IdleConnTimeout: 2 * time.Second, TLSHandshakeTimeout: 10 * time.Second,
		}
	}
	return h, nil
}

// inconclusiveStatuses are those that a repeat can get although the first call was carried out.
var inconclusiveStatuses = []int{
	http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusProxyAuthRequired,
	http.StatusRequestTimeout, http.StatusConflict, http.StatusTooEarly, http.StatusTooManyRequests,
}

// Call posts the effect's payload. It is a [Provider]'s Call.
func (h *HTTP) Call(ctx context.Context, effect Effect) (Answer, error) {
	// net/http resends a request that has an Idempotency-Key when a reused
	// connection breaks, unless it cannot rewind the body. Whether a repeat is safe
	// is for the runner to say, so the reader's type is hidden.
	request, err := h.request(ctx, http.MethodPost, h.url, io.NopCloser(bytes.NewReader(effect.Payload)))
	if err != nil {
		return Answer{}, err
	}
	request.ContentLength = int64(len(effect.Payload))
	if request.ContentLength == 0 {
		// Given a hidden reader, net/http takes a length of 0 for "unknown" and sends
		// chunks; given no reader, it may resend. So the header is set by hand, in lower
		// case, because net/http drops one that is spelled Content-Length.
		request.TransferEncoding = []string{"identity"}
		request.Header["content-length"] = []string{"0"}
	}
	request.Header.Set("Idempotency-Key", effect.Key)
	if request.Header.Get("Content-Type") == "" {
		request.Header.Set("Content-Type", "application/json")
	}
	return h.send(request)
}

// Lookup gets URL/{key}, and takes a 404 for [ErrNotFound]. It is a
// [Provider]'s Lookup, if the provider answers there as it does to a call.
func (h *HTTP) Lookup(ctx context.Context, effect Effect) (Answer, error) {
	request, err := h.request(ctx, http.MethodGet, h.url.JoinPath(url.PathEscape(effect.Key)), nil)
	if err != nil {
		return Answer{}, err
	}
	return h.send(request)
}

func (h *HTTP) request(ctx context.Context, method string, address *url.URL, body io.Reader) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, address.String(), body)
	if err != nil || ctx.Err() != nil {
		return nil, NotSent(errors.Join(err, context.Cause(ctx)))
	}
	request.Header = h.header.Clone()
	if trace := telemetry.TraceOf(ctx); trace.Parent != "" {
		request.Header.Set(telemetry.TraceParentHeader, trace.Parent)
		if trace.State != "" {
			request.Header.Set(telemetry.TraceStateHeader, trace.State)
		}
	}
	return request, nil
}

func (h *HTTP) send(request *http.Request) (Answer, error) {
	var connecting, connected atomic.Bool
	response, err := h.client.Do(request.WithContext(httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{
		GetConn: func(string) { connecting.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})))
	if err != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		if connecting.Load() && !connected.Load() {
			return Answer{}, NotSent(err)
		}
		return Answer{}, fmt.Errorf("no reply: %w", err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody+1))
	if err != nil || len(body) > maxBody {
		body = nil
	}
	switch status := response.StatusCode; {
	case slices.Contains(h.succeeded, status):
		return Answer{Body: body}, nil
	case slices.Contains(h.declined, status):
		if status == http.StatusPaymentRequired || request.Method == http.MethodPost && !isRepeat(request.Context()) {
			return Answer{Declined: true, Body: body}, nil
		}
		err = fmt.Errorf("the provider answered %d %s, which does not prove that an earlier call did nothing", status, http.StatusText(status))
	case status == http.StatusNotFound && request.Method == http.MethodGet:
		err = ErrNotFound
	default:
		err = fmt.Errorf("the provider answered %d %s", status, http.StatusText(status))
	}
	return Answer{}, RetryAfter(err, retryAfter(response.Header.Get("Retry-After")))
}

// retryAfter reads seconds or a date. Anything else asks for no wait.
func retryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	return 0
}
