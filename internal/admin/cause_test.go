package admin_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
	"github.com/oncepost/oncepost/internal/txn"
	"github.com/oncepost/oncepost/migrations"
)

func panicOf(crash func()) string {
	return txn.Protect(func() error { crash(); return nil }).Error()
}

func decodingError(value string) string {
	var order struct {
		Amount int64 `json:"amount"`
		Items  []struct {
			Count int64 `json:"count"`
		} `json:"items"`
	}
	return json.Unmarshal([]byte(value), &order).Error()
}

// faults has a row for each fault, with errors that it causes.
func faults() [][]string {
	at := func(i int) func() { return func() { _ = []int{1}[i] } }
	var nothing *struct{ field int }
	return [][]string{
		{"order 17 not found", "order 90210 not found", "order ord-7f not found", "order " + uuid.NewString() + " not found", "order deadbeef not found",
			"order cus_NffrFeUfNVbHib not found", "order KQWNZHXBYRTLMVCPDFGJSAEUIO not found", "order #12 not found", "order -3 not found"},
		{"order 17 is closed", "order 18 is closed"},
		{"customer 17 not found"},
		{`no rate for "EUR"`, `no rate for "a \"b\" c"`, `no rate for 'JPY'`, "no rate for `x y`", "no rate for “é”", `no rate for ""`},
		{"can't pay 1,200.50 to ann@example.com: it's blocked", "can't pay $3 to bob.b+x@mail.example.org: it's blocked"},
		{"can't pay 3 to ann@example.com: it's unknown"},
		{"dial tcp 10.0.0.1:5432: connect: connection refused", "dial tcp [fe80::abcd]:443: connect: connection refused", "dial tcp tax.internal:80: connect: connection refused"},
		{"dial tcp 10.0.0.1:5432: i/o timeout"},
		{"read tcp 10.0.0.1:51234->10.0.0.2:443: read: connection reset by peer", "read tcp 192.168.1.20:6->172.16.0.1:8443: read: connection reset by peer"},
		{"GET https://tax.example/rates/de?at=now: status 503", "GET https://tax.example/rates/fr: status 503"},
		{"GET https://tax.example/rates/de: status 404"},
		{`provider said {"error": "card_declined", "id": "a"}`, `provider said {"error": "card_declined", "id": "b", "more": [1]}`},
		{`provider said {"error": "rate_limited", "id": "a"}`},
		{"rpc error: code = NotFound desc = user=ann", "rpc error: code = NotFound desc = user=bob"},
		{"rpc error: code = PermissionDenied desc = user=ann"},
		{"expired at 2026-01-02 15:04:05.123 +0000 UTC, 1m30s ago", "expired at 2025-12-31 01:02:03 +0000 UTC, 1.5µs ago"},
		{"stale since Mon, 02 Jan 2026 15:04:05 GMT", "stale since Sat, 14 Mar 2026 01:00:00 GMT"},
		{"[billing] unknown items [a b c]", "[billing] unknown items [7]"},
		{"[shipping] unknown items [a b c]"},
		{"orders/3@1207: too late", "orders/11@5: too late"},
		{`ERROR: new row for relation "account" violates check constraint "balance_check" (SQLSTATE 23514)`},
		{`ERROR: new row for relation "account" violates check constraint "limit_check" (SQLSTATE 23514)`},
		{`ERROR: invalid input syntax for type integer: "abc" (SQLSTATE 22P02)`, `ERROR: invalid input syntax for type integer: "1.5" (SQLSTATE 22P02)`},
		{"ERROR: no (SQLSTATE P0001)"},
		{"ERROR: no (SQLSTATE P0002)"},
		{"Key (id)=(ann) already exists", "Key (id)=(bob b) already exists"},
		{`header "id" is missing`},
		{`header "tenant" is missing`},
		{decodingError(`{"amount": "x"}`), decodingError(`{"items": [], "amount": "yy"}`)},
		{decodingError(`{"items": [{"count": "x"}]}`), decodingError(`{"items": [{}, {}, {"count": "z"}]}`)},
		{decodingError(`{"amount": 1, "it`), decodingError(`{"amount": 12345, "i`)},
		{decodingError(`<a>`), decodingError(`?`)},
		{panicOf(at(3)), panicOf(at(4000))},
		{panicOf(func() { nothing.field++ })},
		{panicOf(func() { nothing.field-- })},
		{"too long: " + strings.Repeat("item 7 is wrong; ", 200), "too long: " + strings.Repeat("item 70001 is wrong; ", 200)},
		{`cannot use "` + rand.Text() + strings.Repeat("x y", 1000), `cannot use "` + strings.Repeat("\xff", 3000)},
	}
}

func TestErrorsGroupByTheirFaultAndNotByTheirValues(t *testing.T) {
	t.Parallel()
	pool := testenv.Pool(t, testenv.DatabaseURL(t))
	require.NoError(t, migrations.Apply(t.Context(), pool, ""))
	schema, err := pg.ParseSchema("")
	require.NoError(t, err)
	a, all := admin.New(pool, schema, nil), faults()
	store := func(consumer, reason string, fault, n int, text string) {
		testenv.Exec(t, pool, `
			insert into oncepost.quarantine (consumer, topic, partition, topic_id, "offset", leader_epoch, headers, timestamp_ms, reason, cause)
			values ($1, 't', $3, gen_random_uuid(), $4, 0, '{}', 0, $2, $5)`, consumer, reason, fault, n, safetext.Error(errors.New(text)))
	}
	for fault, texts := range all {
		for n, text := range texts {
			store("shop", "failed", fault, n, text)
		}
	}

	ofFault, ofID := map[int32]admin.Record{}, map[admin.CauseID]admin.Record{}
	for r, err := range a.Records(t.Context(), admin.RecordFilter{}, 0) {
		require.NoError(t, err)
		if first, seen := ofFault[r.Partition]; seen {
			assert.Equal(t, first.CauseID, r.CauseID, "one fault:\n%.300s\n%.300s", first.Cause, r.Cause)
		}
		if first, seen := ofID[r.CauseID]; seen {
			assert.Equal(t, first.Partition, r.Partition, "two faults:\n%.300s\n%.300s", first.Cause, r.Cause)
		}
		ofFault[r.Partition], ofID[r.CauseID] = r, r
	}

	store("other", "failed", 0, 0, all[0][0])
	store("shop", "undecodable", 0, 0, all[0][0])
	seen := map[admin.CauseID]bool{}
	for page := (admin.Causes{More: true}); page.More; {
		page, err = a.Causes(t.Context(), admin.RecordFilter{}, len(seen), 10)
		require.NoError(t, err)
		for _, cause := range page.Causes {
			require.False(t, seen[cause.ID])
			seen[cause.ID] = true
		}
	}
	require.Len(t, seen, len(all)+2, "another consumer or reason is another cause")
}

func TestALabelCopiesNothingFromTheError(t *testing.T) {
	t.Parallel()
	for _, reason := range admin.Reasons {
		for _, format := range []string{"%s", "no customer %s", "panic: %s", "ERROR: %s (SQLSTATE 23514)", "(SQLSTATE %s)", `header "%s" is missing`} {
			label := admin.CauseLabel(reason, fmt.Sprintf(format, "ZELDA"))
			require.NotEmpty(t, label)
			require.NotContains(t, label, "ZELDA")
		}
	}
	require.Equal(t, "the handler failed: a check constraint was violated", admin.CauseLabel("failed", "ERROR: no (SQLSTATE 23514)"))
}
