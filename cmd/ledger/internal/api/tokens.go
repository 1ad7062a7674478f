package api

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/oncepost/oncepost/cmd/ledger/internal/books"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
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

// Tokens says who holds each bearer token. It knows only their hashes, so
// neither the file nor the time that a look-up takes gives a token away.
type Tokens map[[sha256.Size]byte]caller

// ParseTokens reads a tokens file. A misspelt member is an error, since it
// would change who may do what.
func ParseTokens(file []byte) (Tokens, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	var callers []caller
	if err == nil {
		err = json.Unmarshal(text, &callers, json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true))
	}
	if err == nil && len(callers) == 0 {
		err = errors.New("it has no token")
	}
	if err != nil {
		return nil, fmt.Errorf(`%w; it must be a UTF-8 JSON array, with no comments, of {"sha256": "<hex>", "tenant": "a", "roles": ["write"], "name": "optional"}`, err)
	}
	tokens := Tokens{}
	for i, c := range callers {
		if err := tokens.add(c); err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
	}
	return tokens, nil
}

func (t Tokens) add(c caller) error {
	c.SHA256 = strings.ToLower(strings.TrimSpace(c.SHA256))
	decoded, err := hex.DecodeString(c.SHA256)
	if err != nil || len(decoded) != sha256.Size {
		return errors.New(`sha256 must be the 64 hex digits from: printf %s "$TOKEN" | sha256sum`)
	}
	hash := [sha256.Size]byte(decoded)
	if hash == sha256.Sum256(nil) {
		return errors.New("sha256 is the hash of an empty token")
	}
	if _, listed := t[hash]; listed {
		return errors.New("an earlier entry has the same token; give each token one entry")
	}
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
	t[hash] = c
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
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		c, known := t[sha256.Sum256([]byte(strings.TrimSpace(token)))]
		switch {
		case !known || !strings.EqualFold(scheme, "Bearer"):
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
