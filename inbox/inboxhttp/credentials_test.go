package inboxhttp_test

import (
	"maps"
	"net/http"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

func TestCredentialsReachTheFirstAnswerAndAreNeverStored(t *testing.T) {
	s := newShop(t)
	m := s.middleware()
	credentials := http.Header{
		"Set-Cookie": {"a=hidden", "b=hidden"}, "Authorization": {"Bearer hidden"}, "Proxy-Authorization": {"hidden"},
		"Authentication-Info": {"hidden"}, "X-Auth-Token": {"hidden"}, "X-Api-Key": {"hidden"}, "X-Csrf-Token": {"hidden"},
	}
	ordinary := http.Header{"Idempotency-Key": {"k"}, "X-Author": {"ada"}, "Access-Control-Allow-Credentials": {"true"}}
	for first, repeat := range map[int]int{201: 200, 402: 402} {
		handler := m.Handle(func(w http.ResponseWriter, _ *http.Request, _ pgx.Tx) error {
			maps.Copy(w.Header(), credentials)
			maps.Copy(w.Header(), ordinary)
			w.Header()["set-cookie"] = []string{"c=hidden"}
			w.WriteHeader(first)
			return nil
		})
		key := strconv.Itoa(first)
		got := expect(t, first, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Set-Cookie", "outer=1")
			handler.ServeHTTP(w, r)
		}), order(key, `{}`)).Header()
		require.ElementsMatch(t, []string{"outer=1", "a=hidden", "b=hidden", "c=hidden"}, got["Set-Cookie"])
		got["Set-Cookie"] = credentials["Set-Cookie"]
		require.Subset(t, got, credentials)
		require.Subset(t, got, ordinary)

		for _, route := range []http.Handler{handler, lookup(m, key)} {
			got := expect(t, repeat, route, order(key, `{}`)).Header()
			got.Del("Idempotent-Replayed")
			require.Equal(t, ordinary, got)
		}
	}
	require.Zero(t, s.count(`oncepost.receipt where position('hidden' in result) > 0`))
}

func TestWithNoCallerNamedAnAnswerGoesOnlyToTheFirstCredentials(t *testing.T) {
	s := newShop(t)
	m := s.middleware()
	orders := m.Handle(placeOrder)
	for name, values := range map[string]struct{ first, same, other string }{
		"Authorization": {"Bearer ada", "Bearer ada", "Bearer bob"},
		"X-Api-Key":     {"ada", "ada", "bob"},
		"Cookie":        {"theme=dark; sid=ada", "new=1; sid=ada; theme=dark", "theme=dark; sid=bob"},
	} {
		answer := expect(t, 201, orders, order(name, `{}`, header(name, values.first))).Body.String()
		for _, stranger := range []func(*http.Request){header(name, values.other), header(name)} {
			// This may be the first caller with a refreshed token, so it must not run either.
			require.Contains(t, problemIn(t, expect(t, 409, orders, order(name, `{}`, stranger))).Detail, "other credentials")
			expect(t, 404, lookup(m, name), order("", "", stranger))
		}
		for _, route := range []http.Handler{orders, lookup(m, name)} {
			require.Equal(t, answer, expect(t, 200, route, order(name, `{}`, header(name, values.same))).Body.String())
		}
	}
	s.requireState(3, 3)
}
