package effect

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func serve(t *testing.T, handler http.HandlerFunc) *HTTP {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	caller, err := NewHTTP(HTTPConfig{URL: server.URL + "/pay/?secret=1", Header: http.Header{"authorization": {"Bearer t"}}})
	require.NoError(t, err)
	return caller
}

func TestRequestsCarryTheKey(t *testing.T) {
	caller := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, r.Method+" "+r.RequestURI+" "+r.Header.Get("Authorization")+" "+r.Header.Get("Idempotency-Key")+" "+string(body))
	})
	effect := Effect{Key: "a/../b?%", Payload: []byte("{}")}

	answer, err := caller.Call(t.Context(), effect)
	require.NoError(t, err)
	require.Equal(t, "POST /pay/?secret=1 Bearer t a/../b?% {}", string(answer.Body))
	answer, err = caller.Lookup(t.Context(), effect)
	require.NoError(t, err)
	require.Equal(t, "GET /pay/a%2F..%2Fb%3F%25?secret=1 Bearer t  ", string(answer.Body))
}

func TestEveryPayloadIsSentWithItsLength(t *testing.T) {
	caller := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Header["Content-Length"], r.TransferEncoding, r.Header["Idempotency-Key"])
	})
	for _, payload := range [][]byte{nil, {}, []byte("{}")} {
		answer, err := caller.Call(t.Context(), Effect{Key: "a", Payload: payload})
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf("[%d] [] [a]", len(payload)), string(answer.Body))
	}
}

func TestEmptyPayloadIsSentOverHTTP2(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		_, _ = fmt.Fprintln(w, r.Proto, len(body), err, r.TransferEncoding)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	caller, err := NewHTTP(HTTPConfig{URL: server.URL, Transport: server.Client().Transport})
	require.NoError(t, err)
	answer, err := caller.Call(t.Context(), Effect{Key: "a"})
	require.NoError(t, err)
	require.Equal(t, "HTTP/2.0 0 <nil> []\n", string(answer.Body))
}

func TestBrokenReusedConnectionIsNotResent(t *testing.T) {
	for _, payload := range []string{"{}", ""} {
		var calls atomic.Int64
		var first atomic.Value
		caller := serve(t, func(_ http.ResponseWriter, r *http.Request) {
			calls.Add(1)
			if first.Swap(r.RemoteAddr) == r.RemoteAddr {
				panic(http.ErrAbortHandler)
			}
		})
		var err error
		made := int64(0)
		for ; err == nil && made < 100; made++ {
			_, err = caller.Call(t.Context(), Effect{Key: "a", Payload: []byte(payload)})
		}
		require.Error(t, err)
		require.False(t, wasNotSent(err))
		require.NotContains(t, err.Error(), "secret")
		require.Equal(t, made, calls.Load())
	}
}

func TestFailedHandshakeWasNotSent(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config.ConnState = func(conn net.Conn, _ http.ConnState) { _ = conn.Close() }
	server.Start()
	t.Cleanup(server.Close)
	caller, err := NewHTTP(HTTPConfig{URL: "https://" + server.Listener.Addr().String()})
	require.NoError(t, err)

	_, err = caller.Call(t.Context(), Effect{Key: "a"})
	require.True(t, wasNotSent(err), err)
}

type opaqueTransport struct{}

func (opaqueTransport) RoundTrip(*http.Request) (*http.Response, error) { return nil, io.EOF }

func TestFailureOfAnUnknownTransportMayHaveLanded(t *testing.T) {
	caller, err := NewHTTP(HTTPConfig{URL: "http://provider.invalid", Transport: opaqueTransport{}})
	require.NoError(t, err)
	_, err = caller.Call(t.Context(), Effect{Key: "a"})
	require.ErrorIs(t, err, io.EOF)
	require.False(t, wasNotSent(err))
}

func TestRedirectIsNotFollowed(t *testing.T) {
	var requests atomic.Int64
	caller := serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.Redirect(w, r, "/elsewhere", http.StatusSeeOther)
	})
	_, err := caller.Call(t.Context(), Effect{Key: "a"})
	require.ErrorContains(t, err, "303")
	require.EqualValues(t, 1, requests.Load())
}

func TestEndlessBodyIsLeftOut(t *testing.T) {
	caller := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for chunk := make([]byte, 64<<10); ; {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	})
	answer, err := caller.Call(t.Context(), Effect{Key: "a"})
	require.NoError(t, err)
	require.Equal(t, Answer{}, answer)
}

func TestRetryAfterIsReadInBothForms(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"120": 2 * time.Minute, "99999999999999999999999": maxRetryAfter, "-5": 0, "soon": 0, "": 0,
		time.Now().Add(time.Hour).UTC().Format(http.TimeFormat): time.Hour,
	} {
		caller := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", value)
			w.WriteHeader(http.StatusTooManyRequests)
		})
		_, err := caller.Call(t.Context(), Effect{Key: "a"})
		require.InDelta(t, want, requestedWait(err), float64(time.Minute), value)
	}
}

func TestUnsafeHTTPSettingsAreRefused(t *testing.T) {
	for _, url := range []string{"", "localhost:8080", "ftp://host", "http://"} {
		_, err := NewHTTP(HTTPConfig{URL: url})
		require.ErrorContains(t, err, "http:// or https://")
	}
	for _, status := range []int{200, 401, 409, 429, 500} {
		_, err := NewHTTP(HTTPConfig{URL: "http://provider.invalid", Declined: []int{status}})
		require.ErrorContains(t, err, "cannot be in Declined")
	}
}
