// Package requests_test drives real `ledger serve` processes over HTTP.
package requests_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

const documentPath = "../../cmd/ledger/internal/api/openapi.yaml"

// Each token is also its holder's name.
const (
	owner      = "owner"
	agent      = "agent"
	otherAgent = "other-agent"
	stranger   = "stranger" // of another tenant, with every role
)

func tokensFile(t *testing.T) string {
	entry := func(token, tenant, roles string) string {
		return fmt.Sprintf(`{"sha256": "%x", "name": %q, "tenant": %q, "roles": [%s]}`, sha256.Sum256([]byte(token)), token, tenant, roles)
	}
	const all = `"write", "approve", "execute"`
	entries := []string{
		entry(owner, "default", all), entry(stranger, "other", all),
		entry(agent, "default", `"execute"`), entry(otherAgent, "default", `"execute"`),
	}
	path := filepath.Join(t.TempDir(), "tokens.json")
	require.NoError(t, os.WriteFile(path, []byte("["+strings.Join(entries, ",\n")+"]"), 0o600))
	return path
}

type server struct {
	*rig.Process
	t       *testing.T
	address string
	client  *http.Client
}

func serve(t *testing.T, l *rig.Ledger, options ...rig.Option) *server {
	return serveAt(t, l, rig.FreeAddr(t), options...)
}

func serveAt(t *testing.T, l *rig.Ledger, address string, options ...rig.Option) *server {
	t.Helper()
	args := rig.Args("serve", "--listen", address, "--tokens-file", tokensFile(t), "--events-topic", l.EventsTopic)
	s := &server{Process: l.Start(rig.LedgerProgram, append([]rig.Option{args}, options...)...), t: t, address: address}
	// On a connection that it has used before, Go's client would retry a request with a key by itself.
	s.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}
	s.AwaitLog("serving")
	return s
}

type request struct{ token, method, path, key, body string }

func get(token, path string) request {
	return request{token: token, method: http.MethodGet, path: path}
}

func open(token, account string) request {
	return request{token: token, method: http.MethodPut, path: "/v1/accounts/" + account}
}

func change(token, key, account, body string) request {
	return request{token, http.MethodPost, "/v1/accounts/" + account + "/changes", key, body}
}

func approve(token, key, body string) request {
	return request{token, http.MethodPost, "/v1/intents", key, body}
}

func execute(token, intent, key, body string) request {
	return request{token, http.MethodPost, "/v1/intents/" + intent + "/execute", key, body}
}

type answer struct {
	status int
	header http.Header
	body   string
	// undocumented says how the answer departs from the OpenAPI document.
	undocumented error
	members
}

type members struct {
	ID        string   `json:"id"`
	Tenant    string   `json:"tenant"`
	Balance   int64    `json:"balance"`
	Version   int64    `json:"version"`
	Reason    string   `json:"reason"`
	Outcome   string   `json:"outcome"`
	Key       string   `json:"key"`
	Detail    string   `json:"detail"`
	ExpiresAt string   `json:"expires_at"`
	Result    *members `json:"result"`
}

var router = sync.OnceValues(func() (routers.Router, error) {
	document, err := openapi3.NewLoader().LoadFromFile(documentPath)
	if err == nil {
		err = document.Validate(context.Background())
	}
	if err != nil {
		return nil, err
	}
	return gorillamux.NewRouter(document)
})

func checkAgainstDocument(r *http.Request, a answer) error {
	routes, err := router()
	if err != nil {
		return err
	}
	route, parameters, err := routes.FindRoute(r)
	if err != nil {
		return err
	}
	return openapi3filter.ValidateResponse(r.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: r, Route: route, PathParams: parameters},
		Status:                 a.status, Header: a.header, Body: io.NopCloser(strings.NewReader(a.body)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	})
}

// try fails only if no whole answer arrives. Any goroutine may call it.
func (s *server) try(r request) (a answer, err error) {
	sent, err := http.NewRequestWithContext(s.t.Context(), r.method, "http://"+s.address+r.path, bytes.NewReader([]byte(r.body)))
	if err != nil {
		return a, err
	}
	sent.Header.Set("Authorization", "Bearer "+r.token)
	if r.key != "" {
		sent.Header.Set("Idempotency-Key", r.key)
	}
	response, err := s.client.Do(sent)
	if err != nil {
		return a, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	a = answer{status: response.StatusCode, header: response.Header, body: string(body)}
	if a.undocumented = json.Unmarshal(body, &a.members); a.undocumented == nil {
		a.undocumented = checkAgainstDocument(sent, a)
	}
	return a, err
}

// expect requires the status, in an answer that the OpenAPI document allows.
func (s *server) expect(status int, r request) answer {
	s.t.Helper()
	a, err := s.try(r)
	require.NoError(s.t, err)
	require.Equal(s.t, status, a.status, "%s %.80s: %s", r.method, r.path, a.body)
	require.NoError(s.t, a.undocumented)
	return a
}

// start sends a request now, and returns a function that waits for its answer.
func (s *server) start(r request) func() answer {
	var a answer
	done := make(chan error, 1)
	go func() {
		var err error
		a, err = s.try(r)
		done <- err
	}()
	return func() answer {
		s.t.Helper()
		require.NoError(s.t, <-done)
		require.NoError(s.t, a.undocumented)
		return a
	}
}

// lockAccounts holds up every change until release is called.
func lockAccounts(t *testing.T, l *rig.Ledger) (release func()) {
	tx, err := l.Pool.Begin(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	_, err = tx.Exec(t.Context(), `select from ledger.account for update`)
	require.NoError(t, err)
	return func() { require.NoError(t, tx.Rollback(t.Context())) }
}

func awaitWaiting(t *testing.T, l *rig.Ledger, n int) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("%d transactions wait for a lock", n), func() bool {
		return l.Count(`pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`) == n
	})
}

func requireAccount(t *testing.T, l *rig.Ledger, id string, balance, version int64) {
	t.Helper()
	account := l.Accounts()[id]
	require.Equal(t, [2]int64{balance, version}, [2]int64{account.Balance, account.Version}, "balance and version of %s", id)
}

// newLedger has the account acc-1 open.
func newLedger(t *testing.T) *rig.Ledger {
	l := rig.NewLedger(t)
	l.Open("acc-1")
	return l
}
