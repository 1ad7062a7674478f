package registry_test

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/oncepost/oncepost/consumer/registry"
	"github.com/oncepost/oncepost/internal/pg"
)

const password = "hunter2"

func connect(t *testing.T, config registry.Config) func(*kgo.Record) (Order, error) {
	client, err := registry.New(config)
	require.NoError(t, err)
	return registry.Avro[Order](client)
}

// answer repeats the request's credentials in place of $auth, as a careless proxy would.
func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, strings.ReplaceAll(body, "$auth", r.Header.Get("Authorization")+" "+password))
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func cutOff(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestEveryFailureOfTheRegistryIsAnOutageThatNamesNoPassword(t *testing.T) {
	t.Parallel()
	for cause, fault := range map[string]http.HandlerFunc{
		"500 Internal":                 answer(500, `{"error_code": 50001, "message": "$auth"}`),
		"503 Service":                  answer(503, `<html>$auth</html>`),
		"429 Too Many":                 answer(429, ``),
		"401 Unauthorized; check":      answer(401, `{"error_code": 40101, "message": "$auth"}`),
		"403 Forbidden; check":         answer(403, `$auth`),
		"404 Not Found; check the URL": answer(404, `{"error_code": 404, "message": "HTTP 404 Not Found"}`),
		"invalid character '<'":        answer(200, `<html>Sign in, $auth</html>`),
		"not a schema":                 answer(200, `{"status": "ok"}`),
		"too large":                    answer(200, strings.Repeat(" ", 17<<20)),
		"EOF":                          cutOff,
	} {
		t.Run(cause, func(t *testing.T) {
			f := newFixture(t)
			money := f.reference("money", sr.TypeAvro, record("Money", ``))
			r := f.raw(sr.TypeAvro, orderV1, "\x06o-1\x3c", money)
			decode := connect(t, registry.Config{URL: strings.Replace(f.URL(), "//", "//ada:"+password+"@", 1), Timeout: time.Minute})
			for _, path := range []string{"/schemas/", "/subjects/"} {
				f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
					if strings.HasPrefix(r.URL.Path, path) {
						fault(w, r)
					}
					return strings.HasPrefix(r.URL.Path, path)
				})
				_, err := decode(r)
				require.ErrorContains(t, err, cause)
				assert.Equal(t, pg.Outage, pg.FaultOf(err))
				assert.NotContains(t, err.Error(), password)
				assert.NotContains(t, err.Error(), base64.StdEncoding.EncodeToString([]byte("ada:"+password)))
				f.ClearInterceptors()
			}
			require.NoError(t, failure(decode(r)), "the outage was remembered")
		})
	}
}

func TestRegistryThatHangsOrRefusesIsAnOutage(t *testing.T) {
	f := newFixture(t)
	r := f.avro(orderV1, fields{"id": "o-1", "total": 30})
	hanging := httptest.NewServer(http.HandlerFunc(hang))
	defer hanging.Close()
	_, err := connect(t, registry.Config{URL: hanging.URL, Timeout: 10 * time.Millisecond})(r)
	assert.Equal(t, pg.Outage, pg.FaultOf(err), err)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	broken := httptest.NewServer(http.HandlerFunc(cutOff))
	defer broken.Close()
	require.NoError(t, failure(connect(t, registry.Config{URL: broken.URL + ", " + f.URL() + "/"})(r)), "a replica answers")

	f.Close()
	_, err = registry.Avro[Order](f.Client)(r)
	assert.Equal(t, pg.Outage, pg.FaultOf(err), err)
}

func TestSchemaIsFetchedOnceForAllWhoAskThoughOneGivesUp(t *testing.T) {
	f := newFixture(t)
	value := f.avro(orderV1, fields{"id": "o-1", "total": 30}).Value
	decode := connect(t, registry.Config{URL: f.URL(), Timeout: time.Minute})
	impatient, giveUp := context.WithCancel(t.Context())
	var requests atomic.Int32
	release := make(chan struct{})
	f.Intercept(func(http.ResponseWriter, *http.Request) bool {
		requests.Add(1)
		giveUp()
		<-release
		return false
	})
	_, err := decode(&kgo.Record{Value: value, Context: impatient})
	assert.Equal(t, pg.Outage, pg.FaultOf(err), err)

	var partitions sync.WaitGroup
	for range 32 {
		partitions.Go(func() { assert.NoError(t, failure(decode(&kgo.Record{Value: value}))) })
	}
	close(release)
	partitions.Wait()
	assert.EqualValues(t, 1, requests.Load())
	f.Close()
	assert.NoError(t, failure(decode(&kgo.Record{Value: value})), "a known schema needs no registry")
}

func TestCacheIsBoundedAndMadeUpIDsPushNothingOut(t *testing.T) {
	f := newFixture(t)
	const real, madeUp = 1100, 1_000_000
	var fetched atomic.Int32
	f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if len(r.URL.Path) >= len(fmt.Sprint("/schemas/ids/", madeUp)) {
			return false
		}
		fetched.Add(1)
		fmt.Fprint(w, `{"schema": "\"int\""}`)
		return true
	})
	read := func(first, count int) (fetches int32) {
		for id := first; id < first+count; id++ {
			_, err := registry.Avro[int](f.Client)(&kgo.Record{Value: append(prefix(id), 0)})
			require.Equal(t, id >= madeUp, err != nil, err)
		}
		return fetched.Swap(0)
	}
	read(1, 10)
	read(madeUp, real)
	assert.Zero(t, read(1, 10))
	read(1, real)
	assert.GreaterOrEqual(t, read(1, real), int32(real-1000))
}

func TestCredentialsAndTLSReachTheRegistry(t *testing.T) {
	f := newFixture(t)
	r := f.avro(orderV1, fields{"id": "o-1", "total": 30})
	var sent atomic.Value
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent.Store(r.Header.Get("Authorization"))
		http.StripPrefix("/registry", f.Handler()).ServeHTTP(w, r)
	}))
	defer server.Close()
	url, trusting := server.URL+"/registry", &tls.Config{RootCAs: server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
	basic := func(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }
	for want, config := range map[string]registry.Config{
		basic("ada:one"): {URL: url, Username: "ada", Password: "one"},
		basic("ada:a/b"): {URL: strings.Replace(url, "//", "//ada:a%2Fb@", 1)},
		"Bearer fixed":   {URL: url, BearerToken: "fixed\n"},
		"Bearer fresh":   {URL: url, Authorize: func(r *http.Request) error { r.Header.Set("Authorization", "Bearer fresh"); return nil }},
	} {
		config.TLS = trusting
		require.NoError(t, failure(connect(t, config)(r)))
		assert.Equal(t, want, sent.Load())
	}
	for cause, config := range map[string]registry.Config{
		"certificate": {URL: url},
		"no token":    {URL: url, TLS: trusting, Authorize: func(*http.Request) error { return errors.New("no token") }},
	} {
		_, err := connect(t, config)(r)
		require.ErrorContains(t, err, cause)
		assert.Equal(t, pg.Outage, pg.FaultOf(err))
	}
}

func TestBadConfigIsRefusedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	for _, config := range []registry.Config{
		{}, {URL: "127.0.0.1:8081"}, {URL: "http://ada:" + password + "%@127.0.0.1"}, {URL: "http://ada:12/" + password + "@127.0.0.1"},
		{URL: "http://ada:12," + password + "@127.0.0.1"}, {URL: "http://127.0.0.1", Password: password},
		{URL: "http://ada:x@127.0.0.1", BearerToken: password}, {URL: "http://127.0.0.1", Timeout: -1},
	} {
		_, err := registry.New(config)
		require.Error(t, err, config.URL)
		assert.NotContains(t, err.Error(), password)
	}
}

func TestOtherWireFormatsAreRefusedByName(t *testing.T) {
	f := newFixture(t)
	for cause, r := range map[string]*kgo.Record{
		"is null":                     {},
		"Confluent's wire format":     {Value: []byte(`{"id": "o-1"}`)},
		"does not start with a":       {Value: []byte{0, 0}},
		"Apicurio writes IDs of 8":    {Value: []byte("\x00\x00\x00\x00\x00\x00\x00\x00\x07\x06o-1\x3c")},
		`"apicurio.value.globalId"`:   {Value: []byte("\x06o-1\x3c"), Headers: []kgo.RecordHeader{{Key: "apicurio.value.globalId", Value: make([]byte, 8)}}},
		"__value_schema_id has no sc": {Value: []byte("\x06o-1\x3c"), Headers: []kgo.RecordHeader{{Key: "__value_schema_id", Value: []byte("7")}}},
	} {
		_, err := registry.Avro[Order](f.Client)(r)
		require.ErrorContains(t, err, cause)
		assert.Equal(t, pg.Message, pg.FaultOf(err))
	}
}

// A registry answers a bare 404 for a path that it lacks, and for an ID that is no 32-bit integer.
func TestBytesThatOnlyLookLikeAnIDAreNoOutage(t *testing.T) {
	f := newFixture(t)
	f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		answer(404, `{"error_code": 404, "message": "HTTP 404 Not Found"}`)(w, r)
		return true
	})
	const tooHigh = "\x00\xc8\x01\x06o"
	for cause, r := range map[string]*kgo.Record{
		"has a schema 3355510383, so": {Value: []byte(tooHigh + "-1")},
		"no registry has":             {Value: []byte("\x06o-1\x3c"), Headers: []kgo.RecordHeader{{Key: "__value_schema_id", Value: []byte(tooHigh)}}},
		"postponed: the registry at":  {Value: []byte("\x01\x30Avro with no ID before it")},
	} {
		_, err := registry.Avro[Order](f.Client)(r)
		require.ErrorContains(t, err, cause)
		assert.Equal(t, pg.Message, pg.FaultOf(err), err)
	}
}
