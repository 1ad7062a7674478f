package console_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/console"
)

func asReader(*http.Request) (console.User, bool) {
	return console.User{Name: "ada", Roles: []console.Role{console.Read}}, true
}

func TestAConfigThatIsOpenOrWrongIsRefused(t *testing.T) {
	t.Parallel()
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte("t")))
	for cause, config := range map[string]console.Config{
		"exactly one of Authenticate": {},
		"set exactly one":             {Authenticate: asReader, Tokens: tokensFile()},
		"JSON array":                  {Tokens: []byte{}},
		"it has no token":             {Tokens: []byte("[]")},
		`"role"`:                      {Tokens: []byte(`[{"sha256": "` + hash + `", "role": ["read"]}]`)},
		`"admin" is none`:             {Tokens: []byte(`[{"sha256": "` + hash + `", "roles": ["admin"]}]`)},
		"64 hex digits":               {Tokens: []byte(`[{"sha256": "t", "roles": ["read"]}]`)},
		"not a plain path":            {Authenticate: asReader, Prefix: "/a/../b"},
		"a trusted origin":            {Authenticate: asReader, TrustedOrigins: []string{"example.com"}},
		"must not be negative":        {Authenticate: asReader, QueryTimeout: -time.Second},
		"schema":                      {Authenticate: asReader, Schema: "a b"},
	} {
		_, err := console.New(new(pgxpool.Pool), config)
		require.ErrorContains(t, err, cause)
	}
}

func TestAccess(t *testing.T) {
	t.Parallel()
	pool := newDatabase(t)
	for name, test := range map[string]func(*testing.T, *pgxpool.Pool){
		"every route needs a known token and its role": everyRouteNeedsItsRole,
		"a session lasts from sign-in to sign-out":     sessionLastsUntilSignOut,
		"a login link works once":                      loginLinkWorksOnce,
		"a service's login decides":                    serviceDecides,
		"it mounts under any prefix":                   mountsAnywhere,
		"a bad request gets a problem with its cause":  badRequestsAreExplained,
	} {
		t.Run(name, func(t *testing.T) { test(t, pool) })
	}
}

func everyRouteNeedsItsRole(t *testing.T, pool *pgxpool.Pool) {
	s := newSite(t, pool, console.Config{})
	for template, item := range document().Paths.Map() {
		path := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(strings.TrimPrefix(template, "/api/v1"), "1")
		for method := range item.Operations() {
			const body = `{"reason": "a test"}`
			for _, stranger := range []string{"", "guess", fmt.Sprintf("%x", sha256.Sum256([]byte(onCall)))} {
				s.refuses(http.StatusUnauthorized, "Bearer", stranger, method, path, body)
			}
			if path != "/me" && path != "/openapi.json" {
				s.refuses(http.StatusForbidden, "needs the role", nobody, method, path, body)
			}
			if method == http.MethodPost && path != "/outbox/verify" {
				s.refuses(http.StatusForbidden, "needs the role repair", support, method, path, body)
			}
		}
	}
	require.Zero(t, s.count("oncepost.audit")+s.count("oncepost.console_repair"))
	s.refuses(http.StatusUnauthorized, "Bearer", "guess", http.MethodGet, "/nothing", "")
	require.JSONEq(t, `{"name": "support", "roles": ["read", "payloads"]}`, s.get(support, "/me"))
}

func newBrowser(t *testing.T, transport http.RoundTripper) *http.Client {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	return &http.Client{Transport: transport, Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

func signIn(t *testing.T, browser *http.Client, base, form string) answer {
	return send(t, browser, http.MethodPost, base+"/login", form, "Content-Type", "application/x-www-form-urlencoded")
}

func sessionLastsUntilSignOut(t *testing.T, pool *pgxpool.Pool) {
	server := httptest.NewTLSServer(newConsole(t, pool, console.Config{Prefix: "/ops"}))
	defer server.Close()
	base, browser := server.URL+"/ops", newBrowser(t, server.Client().Transport)
	me := func(client *http.Client, headers ...string) int {
		return send(t, client, http.MethodGet, base+"/api/v1/me", "", headers...).status
	}
	require.Empty(t, signIn(t, browser, base, "token=guess").header.Get("Set-Cookie"))
	require.Equal(t, http.StatusUnauthorized, me(browser))

	got := signIn(t, browser, base, "token=+on-call%0A&next=//elsewhere.test/")
	require.Equal(t, "/ops/", got.header.Get("Location"))
	cookie, err := http.ParseSetCookie(got.header.Get("Set-Cookie"))
	require.NoError(t, err)
	require.True(t, cookie.HttpOnly && cookie.Secure && cookie.SameSite == http.SameSiteLaxMode && cookie.Path == "/ops/", cookie)
	require.NotContains(t, cookie.Value, onCall)
	require.Equal(t, http.StatusOK, me(browser))
	require.Equal(t, http.StatusUnauthorized, me(browser, "Authorization", "Bearer guess"))
	require.Equal(t, "no-store", got.header.Get("Cache-Control"))
	require.Regexp(t, `script-src 'self';.*frame-ancestors 'none'`, got.header.Get("Content-Security-Policy"))

	pause := func(headers ...string) int {
		return send(t, browser, http.MethodPost, base+"/api/v1/effects/pause/plan", "", headers...).status
	}
	require.Equal(t, http.StatusForbidden, pause("Sec-Fetch-Site", "cross-site"))
	require.Equal(t, http.StatusForbidden, pause("Origin", "https://elsewhere.test"))
	require.Equal(t, http.StatusOK, pause("Sec-Fetch-Site", "same-origin"))

	copied := []string{"Cookie", cookie.Name + "=" + cookie.Value}
	require.Equal(t, http.StatusOK, me(server.Client(), copied...))
	send(t, browser, http.MethodPost, base+"/logout", "")
	require.Equal(t, http.StatusUnauthorized, me(browser))
	require.Equal(t, http.StatusUnauthorized, me(server.Client(), copied...))

	// A token's sessions are bounded, and push out no other token's.
	other := newBrowser(t, server.Client().Transport)
	signIn(t, other, base, "token=support")
	signIn(t, browser, base, "token=reader")
	for range 100 {
		signIn(t, newBrowser(t, server.Client().Transport), base, "token=reader")
	}
	require.Equal(t, http.StatusUnauthorized, me(browser))
	require.Equal(t, http.StatusOK, me(other))
}

func loginLinkWorksOnce(t *testing.T, pool *pgxpool.Pool) {
	links := make(chan string, 10)
	s := newSite(t, pool, console.Config{OnLoginLink: func(path string) { links <- path }})
	link := <-links
	open := func(path string) int {
		browser := newBrowser(t, nil)
		send(t, browser, http.MethodGet, s.url+path, "")
		return send(t, browser, http.MethodGet, s.url+"/api/v1/status", "").status
	}
	for _, path := range []string{"/", "/login", "/login?code=", "/login?code=guess"} {
		require.Equal(t, http.StatusUnauthorized, open(path))
	}
	require.Empty(t, links, "a stranger cannot replace the link")
	s.refuses(http.StatusUnauthorized, "Sign in", strings.TrimPrefix(link, "/login?code="), http.MethodGet, "/status", "")
	require.Equal(t, http.StatusOK, open(link))
	require.Equal(t, http.StatusUnauthorized, open(link))
	require.Len(t, links, 1)
	require.Equal(t, http.StatusOK, open(<-links))
}

func serviceDecides(t *testing.T, pool *pgxpool.Pool) {
	read := []console.Role{console.Read}
	s := newSite(t, pool, console.Config{Authenticate: func(r *http.Request) (console.User, bool) {
		name := r.Header.Get("User")
		return map[string]console.User{
			"ada": {Name: "ada", Roles: read}, "left": {Name: "left", Roles: read}, "nameless": {Roles: read}, "roleless": {Name: "roleless"},
			"misspelt": {Name: "misspelt", Roles: []console.Role{"reed"}},
		}[name], name != "left"
	}})
	for user, status := range map[string]int{"ada": 200, "left": 401, "nameless": 401, "misspelt": 401, "roleless": 403, "": 401} {
		require.Equal(t, status, s.call(onCall, http.MethodGet, "/status", "", "User", user).status, user)
	}
}

func mountsAnywhere(t *testing.T, pool *pgxpool.Pool) {
	for name, mount := range map[string]struct{ prefix, stripped, sent string }{
		"by its prefix":            {prefix: "ops/once/", sent: "/ops/once"},
		"stripped":                 {stripped: "/ops/once", sent: "/ops/once"},
		"stripped with the slash":  {stripped: "/ops/once/", sent: "/ops/once"},
		"both":                     {prefix: "/ops/once", stripped: "/ops/once", sent: "/ops/once"},
		"partly stripped":          {prefix: "/ops/once", stripped: "/ops", sent: "/ops/once"},
		"stripped by a proxy":      {prefix: "/ops/once"},
		"by a proxy and by Go too": {prefix: "/ops/once", stripped: "/once", sent: "/once"},
	} {
		server := httptest.NewServer(http.StripPrefix(mount.stripped, newConsole(t, pool, console.Config{Prefix: mount.prefix})))
		t.Cleanup(server.Close)
		got := send(t, http.DefaultClient, http.MethodGet, server.URL+mount.sent+"/api/v1/messages/a%2Fb", "", "Authorization", "Bearer "+reader)
		require.Contains(t, got.body, `message \"a/b\"`, name)
		got = signIn(t, newBrowser(t, nil), server.URL+mount.sent, "token=reader&next=/audit%3Fsearch%3Dx")
		require.Equal(t, "/ops/once/audit?search=x", got.header.Get("Location"), name)
	}
	response := httptest.NewRecorder()
	newConsole(t, pool, console.Config{Prefix: "/bü ro"}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/b%C3%BC%20ro?q=1", nil))
	require.Equal(t, "/b%C3%BC%20ro/?q=1", response.Header().Get("Location"))
}

func badRequestsAreExplained(t *testing.T, pool *pgxpool.Pool) {
	s := newSite(t, pool, console.Config{})
	const get, post = http.MethodGet, http.MethodPost
	for _, bad := range []struct {
		status                    int
		cause, method, path, body string
	}{
		{404, "openapi.json", get, "/nothing", ""},
		{405, "takes POST", get, "/quarantine/1/retry", ""},
		{405, "takes GET", http.MethodDelete, "/quarantine/1", ""},
		{404, "ID 7", get, "/quarantine/7", ""},
		{404, "ID 7", post, "/quarantine/7/retry", `{"reason": "a test"}`},
		{404, "no repair", get, "/repairs/none", ""},
		{400, "whole number", get, "/quarantine/seven", ""},
		{400, "whole number", get, "/quarantine/99999999999999999999", ""},
		{400, `no parameter "consumers"`, get, "/quarantine?consumers=a", ""},
		{400, "is not one of", get, "/quarantine?with_reason=bad", ""},
		{400, "time ago", get, "/audit?since=yesterday", ""},
		{400, "cursor", get, "/timers?cursor=MQ", ""},
		{400, "limit", get, "/effects?limit=-1", ""},
		{400, "NUL", get, "/quarantine?consumer=%00", ""},
		{400, "UTF-8", get, "/audit?search=%ff", ""},
		{400, "Give a reason", post, "/effects/pause", `{"reason": " "}`},
		{400, "Give a reason", post, "/effects/pause", ``},
		{400, "over the limit", post, "/effects/pause", `{"reason": "` + strings.Repeat("x", 2001) + `"}`},
		{400, "JSON object", post, "/effects/pause", `reason=x`},
		{400, "Say which records", post, "/quarantine/discard", `{"reason": "a test"}`},
		{400, "id: it is empty", post, "/quarantine/discard", `{"id": [], "consumer": "a", "reason": "a test"}`},
		{400, "key: it is empty", post, "/quarantine/discard", `{"key": "", "consumer": "a", "reason": "a test"}`},
		{400, "topic: it is blank", post, "/quarantine/discard", `{"topic": " ", "consumer": "a", "reason": "a test"}`},
		{400, "plan: it is null", post, "/quarantine/discard", `{"all": true, "plan": null, "reason": "a test"}`},
		{400, `no member "consumers"`, post, "/quarantine/discard", `{"all": true, "consumers": "a", "reason": "a test"}`},
		{400, `no member "id"`, post, "/quarantine/1/discard", `{"id": 2, "reason": "a test"}`},
		{400, "not in the query", post, "/quarantine/discard?consumer=a", `{"all": true, "reason": "a test"}`},
		{400, "not a token", post, "/effects/pause", `{"plan": "x", "reason": "a test"}`},
		{503, "no brokers", post, "/outbox/verify", `{"topic": "a"}`},
	} {
		s.refuses(bad.status, bad.cause, onCall, bad.method, bad.path, bad.body)
	}
	s.refuses(http.StatusRequestEntityTooLarge, "limit", reader, post, "/outbox/verify", strings.Repeat(" ", 65<<10))
	s.get(reader, "/quarantine?with_reason=No-Identity,+failed&since=2H&consumer=")
	require.Zero(t, s.count("oncepost.audit"))
	newSite(t, pool, console.Config{Schema: "missing"}).refuses(http.StatusServiceUnavailable, "oncepost migrate", reader, get, "/status", "")
}
