package console_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/oncepost/oncepost/console"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
)

// staffMember stands for the service's own login.
func staffMember(r *http.Request) (email string, ok bool) {
	cookie, err := r.Cookie("staff")
	if err != nil {
		return "", false
	}
	email, ok = map[string]string{"session-1": "ada@example.com", "session-2": "on-call@example.com"}[cookie.Value]
	return email, ok
}

// All staff may look, and whoever is on call may repair.
func Example() {
	env := exampleenv.New()
	defer env.Close()

	c, err := console.New(env.Pool, console.Config{
		Prefix: "/ops/oncepost",
		Authenticate: func(r *http.Request) (console.User, bool) {
			email, ok := staffMember(r)
			user := console.User{Name: email, Roles: []console.Role{console.Read}}
			if email == "on-call@example.com" {
				user.Roles = append(user.Roles, console.Payloads, console.Repair)
			}
			return user, ok
		},
	})
	if err != nil {
		panic(err)
	}
	defer c.Shutdown(context.Background()) //nolint:errcheck // it fails only when its context ends
	mux := http.NewServeMux()
	mux.Handle("/ops/oncepost/", c)

	for _, session := range []string{"none", "session-1", "session-2"} {
		request := httptest.NewRequest(http.MethodPost, "/ops/oncepost/api/v1/effects/pause", strings.NewReader(`{"reason": "the bank is down"}`))
		request.AddCookie(&http.Cookie{Name: "staff", Value: session})
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, request)
		fmt.Println(session, response.Code)
	}
	var actor string
	if err := env.Pool.QueryRow(context.Background(), `select actor from oncepost.audit`).Scan(&actor); err != nil {
		panic(err)
	}
	fmt.Println("paused by", actor)
	// Output:
	// none 401
	// session-1 403
	// session-2 200
	// paused by on-call@example.com
}
