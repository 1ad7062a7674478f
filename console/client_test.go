package console_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/console"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
)

// Each token is also its holder's name.
const (
	reader   = "reader"   // read
	support  = "support"  // read, payloads
	repairer = "repairer" // read, repair
	onCall   = "on-call"  // all
	nobody   = "nobody"   // none
)

func tokensFile() []byte {
	var entries []string
	for token, roles := range map[string]string{
		reader: `"read"`, support: `"read", "payloads"`, repairer: `"read", "repair"`, onCall: `"read", "payloads", "repair"`, nobody: ``,
	} {
		entries = append(entries, fmt.Sprintf(`{"sha256": "%x", "name": %q, "roles": [%s]}`, sha256.Sum256([]byte(token)), token, roles))
	}
	return []byte("[" + strings.Join(entries, ",") + "]")
}

// document is made strict, so that a member which it lacks fails the test.
var document = sync.OnceValue(func() *openapi3.T {
	doc, err := openapi3.NewLoader().LoadFromFile("internal/api/openapi.json")
	if err != nil {
		panic(err)
	}
	for _, schema := range doc.Components.Schemas {
		schema.Value.WithoutAdditionalProperties()
	}
	return doc
})

// documented finds a request's operation, or leaves Pattern empty.
var documented = sync.OnceValue(func() *http.ServeMux {
	mux := http.NewServeMux()
	for path, item := range document().Paths.Map() {
		for method := range item.Operations() {
			mux.Handle(method+" "+path, http.NotFoundHandler())
		}
	}
	return mux
})

func newDatabase(t *testing.T) *pgxpool.Pool {
	pool := testenv.Pool(t, testenv.DatabaseURL(t))
	require.NoError(t, migrations.Apply(t.Context(), pool, ""))
	return pool
}

// site is a console behind a server, whose every answer is checked against the OpenAPI document.
type site struct {
	t       *testing.T
	pool    *pgxpool.Pool
	console *console.Console
	url     string
}

func newConsole(t *testing.T, pool *pgxpool.Pool, config console.Config) *console.Console {
	if config.Authenticate == nil && config.OnLoginLink == nil {
		config.Tokens = tokensFile()
	}
	config.Logger = testenv.Logger(t)
	c, err := console.New(pool, config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Shutdown(t.Context()) })
	return c
}

func newSite(t *testing.T, pool *pgxpool.Pool, config console.Config) *site {
	c := newConsole(t, pool, config)
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	return &site{t, pool, c, server.URL}
}

type answer struct {
	status int
	header http.Header
	body   string
}

// send may be called from any goroutine. The headers are names and values in turn.
func send(t *testing.T, client *http.Client, method, url, body string, headers ...string) answer {
	request, err := http.NewRequestWithContext(context.WithoutCancel(t.Context()), method, url, strings.NewReader(body))
	if err != nil {
		t.Error(err)
		return answer{}
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := client.Do(request)
	if err != nil {
		t.Error(err)
		return answer{}
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		t.Error(err)
	}
	return answer{response.StatusCode, response.Header, string(content)}
}

func (s *site) call(token, method, path, body string, headers ...string) answer {
	s.t.Helper()
	got := send(s.t, http.DefaultClient, method, s.url+"/api/v1"+path, body, append(headers, "Authorization", "Bearer "+token)...)
	request := httptest.NewRequest(method, "/api/v1"+path, nil)
	_, pattern := documented().Handler(request)
	if pattern == "" {
		assert.Contains(s.t, []int{401, 404, 405}, got.status, "%s %s is served and not documented", method, path)
		assert.Equal(s.t, "application/problem+json", got.header.Get("Content-Type"))
		return got
	}
	item := document().Paths.Value(strings.TrimPrefix(pattern, method+" "))
	route := &routers.Route{Spec: document(), PathItem: item, Method: method, Operation: item.GetOperation(method)}
	assert.NoError(s.t, openapi3filter.ValidateResponse(s.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: route},
		Status:                 got.status, Header: got.header, Body: io.NopCloser(bytes.NewBufferString(got.body)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	}), "%s %s", method, path)
	return got
}

func (s *site) must(token, method, path, body string) string {
	s.t.Helper()
	got := s.call(token, method, path, body)
	require.Equal(s.t, http.StatusOK, got.status, "%s %s: %s", method, path, got.body)
	return got.body
}

func (s *site) get(token, path string) string {
	s.t.Helper()
	return s.must(token, http.MethodGet, path, "")
}

func (s *site) refuses(status int, cause, token, method, path, body string) {
	s.t.Helper()
	got := s.call(token, method, path, body)
	require.Equal(s.t, status, got.status, "%s %s: %s", method, path, got.body)
	require.Contains(s.t, decode[struct{ Detail string }](s.t, got.body).Detail, cause)
}

func decode[T any](t *testing.T, body string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(body), &value), body)
	return value
}

// list follows a list to its end. The path must have a query.
func list[Item any](s *site, token, path string) (items []Item, pages int) {
	s.t.Helper()
	for cursor := ""; ; {
		page := decode[struct {
			Items []Item
			Next  *string
		}](s.t, s.get(token, path+"&cursor="+url.QueryEscape(cursor)))
		if items, pages = append(items, page.Items...), pages+1; page.Next == nil {
			return items, pages
		}
		cursor = *page.Next
	}
}

// plan returns a plan's summary, and the body that confirms it. The arguments are members of a JSON object.
func (s *site) plan(token, path, arguments string) (summary, confirmation string) {
	s.t.Helper()
	plan := decode[struct{ Summary, Plan string }](s.t, s.must(token, http.MethodPost, path+"/plan", "{"+arguments+"}"))
	if arguments != "" {
		arguments += ", "
	}
	return plan.Summary, fmt.Sprintf(`{%s"reason": "a test", "plan": %q}`, arguments, plan.Plan)
}

func (s *site) exec(sql string, args ...any) {
	s.t.Helper()
	testenv.Exec(s.t, s.pool, sql, args...)
}

func (s *site) count(from string) int {
	s.t.Helper()
	return testenv.Value[int](s.t, s.pool, "select count(*) from "+from)
}

// quarantine stores failed records of the consumer "bulk", as a worker would.
func (s *site) quarantine(count int) {
	s.t.Helper()
	s.exec(`insert into oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset)
		values ('bulk', 'bulk', 0, gen_random_uuid(), 'bulk', 0, 0) on conflict do nothing`)
	s.exec(`with p as (update oncepost.consumer_position set next_offset = next_offset + $1 where consumer = 'bulk' returning *)
		insert into oncepost.quarantine (consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause)
		select consumer, topic, partition, topic_id, n, 0, ('k-' || n)::bytea, '{}', '{}', 0, 'default', '', 'm-' || n, 'failed', 'no'
		from p, generate_series(next_offset - $1, next_offset - 1) n`, count)
}
