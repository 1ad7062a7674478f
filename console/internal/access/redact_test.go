package access_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/internal/admin"
)

var (
	reader  = access.Viewer{Name: "reader", Roles: []access.Role{access.Read}}
	support = access.Viewer{Name: "support", Roles: []access.Role{access.Read, access.Payloads}}
)

func TestAFieldThatNoRuleListsIsHidden(t *testing.T) {
	type word string
	type added struct {
		Count   int
		Text    string
		Word    word
		Pointer *string
		Bytes   []byte
		Texts   []string
		Array   [1]string
		Map     map[string]string
		Any     any
		Nested  []*admin.EffectDetail
	}
	const secret = "secret"
	build := func() added {
		return added{1, secret, secret, new(secret), []byte(secret), []string{secret}, [1]string{secret}, map[string]string{secret: secret}, secret,
			[]*admin.EffectDetail{{Summary: admin.Effect{Key: "key", Detail: secret}, Payload: []byte(secret)}}}
	}
	original := build()
	require.Equal(t, added{
		Count: 1, Text: access.Hidden, Word: access.Hidden, Pointer: new(access.Hidden),
		Nested: []*admin.EffectDetail{{Summary: admin.Effect{Key: "key", Detail: access.Hidden}}},
	}, access.Redact(reader, original))
	require.Equal(t, build(), original, "a repair goes on to use the original")
	require.Equal(t, original, access.Redact(support, original))
	require.Len(t, access.Unlisted(reflect.TypeFor[added]()), 8)
}

func TestAnErrorThatMayQuoteContentNeedsPayloads(t *testing.T) {
	for _, quoting := range []error{
		fmt.Errorf("stopped: %w", &pgconn.PgError{Code: "23514", Message: "secret"}),
		errors.Join(io.EOF, pgx.ScanArgError{Err: errors.New("secret")}),
		json.Unmarshal([]byte(`{"secret": 1}`), new(struct{}), json.RejectUnknownMembers(true)),
	} {
		require.NotContains(t, access.Explain(reader, quoting).Detail, "secret")
		require.Contains(t, access.Explain(support, quoting).Detail, "secret")
	}
	require.Equal(t, access.Problemf(http.StatusConflict, "it has finished"), access.Explain(reader, errors.New("it has finished")))
	require.Contains(t, access.Explain(reader, &pgconn.PgError{Code: "42501", Message: "permission denied"}).Detail, "permission denied")
}
