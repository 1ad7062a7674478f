package api

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/oncepost/oncepost/cmd/ledger/internal/books"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
	"github.com/oncepost/oncepost/internal/tokenfile"
)

type role string

const (
	anyRole role = ""
	write   role = "write"
	approve role = "approve"
	execute role = "execute"
)

// caller is an entry of the tokens file.
type caller struct {
	SHA256 string `json:"sha256"`
	Tenant string `json:"tenant"`
	Roles  []role `json:"roles"`
	Name   string `json:"name"`
}

// Tokens says who holds each bearer token.
type Tokens tokenfile.Tokens[caller]

// ParseTokens reads a tokens file.
func ParseTokens(file []byte) (Tokens, error) {
	callers, err := tokenfile.Parse(file, `{"sha256": "<hex>", "tenant": "a", "roles": ["write"], "name": "optional"}`,
		func(c caller) (string, caller, error) {
			err := c.normalize()
			return c.SHA256, c, err
		})
	return Tokens(callers), err
}

func (c *caller) normalize() error {
	c.SHA256 = strings.ToLower(strings.TrimSpace(c.SHA256))
	if err := books.CheckName("the tenant", c.Tenant); err != nil {
		return err
	}
	if c.Tenant != strings.TrimSpace(c.Tenant) || c.Name != strings.TrimSpace(c.Name) {
		return fmt.Errorf("the tenant %q or the name %q has spaces around it, which would make it another; remove them", c.Tenant, c.Name)
	}
	for i, written := range c.Roles {
		c.Roles[i] = role(strings.ToLower(strings.TrimSpace(string(written))))
		if !slices.Contains([]role{write, approve, execute}, c.Roles[i]) {
			return fmt.Errorf("the role %q is none of write, approve and execute", written)
		}
	}
	return nil
}

type callerKey struct{}

func callerOf(r *http.Request) caller {
	c, _ := r.Context().Value(callerKey{}).(caller)
	return c
}

// require checks the role before the middleware runs, since that answers a repeat without calling the handler.
func (t Tokens) require(needed role, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, known := tokenfile.Tokens[caller](t).Holder(tokenfile.Bearer(r))
		switch {
		case !known:
			w.Header().Set("WWW-Authenticate", "Bearer")
			problem(http.StatusUnauthorized, "Send Authorization: Bearer TOKEN, with a token that this server knows.").ServeHTTP(w, r)
		case needed != anyRole && !slices.Contains(c.Roles, needed):
			problem(http.StatusForbidden, "This needs a token with the role %s.", needed).ServeHTTP(w, r)
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, c)))
		}
	})
}

func problem(status int, format string, args ...any) *inboxhttp.Problem {
	return &inboxhttp.Problem{Status: status, Detail: fmt.Sprintf(format, args...)}
}
