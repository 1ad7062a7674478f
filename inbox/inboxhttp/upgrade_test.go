package inboxhttp_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
)

// "amount=30", as gzip wrote it when the receipts were made.
const gzippedForm = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x4b\xcc\xcd\x2f\xcd\x2b\xb1\x35\x36\x00\x00\xe5\x49\xb0\xfc\x09\x00\x00\x00"

type earlierRequest struct {
	route   http.Handler
	request func(key string) *http.Request
}

// earlierRequests are those whose receipts testdata/v1.sql has, by key. They must not change.
func earlierRequests(m *inboxhttp.Middleware) map[string]earlierRequest {
	body := func(text string, changes ...func(*http.Request)) func(string) *http.Request {
		return func(key string) *http.Request { return order(key, text, changes...) }
	}
	signIn := func(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
		w.Header().Set("Authorization", "Bearer hidden")
		return placeOrder(w, r, tx)
	}
	operation := func(fingerprintOf func(body []byte) ([]byte, error)) http.Handler {
		return m.HandleOperation(func(r *http.Request, body []byte) (inboxhttp.Operation, error) {
			fingerprint, err := fingerprintOf(body)
			return inboxhttp.Operation{Key: r.Header.Get("Idempotency-Key"), Fingerprint: fingerprint, Run: func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
				_, err := tx.Exec(ctx, `insert into orders default values`)
				return inbox.Result{Value: []byte("{}")}, err
			}}, err
		})
	}
	ownFields := operation(func(body []byte) ([]byte, error) {
		fingerprint, err := inbox.JSONFingerprint(body, "amount", "to")
		return append(append([]byte("before "), fingerprint...), " after"...), err
	})
	ownBytes := operation(func(body []byte) ([]byte, error) { return body, nil })
	parse := func(r *http.Request) { _ = r.ParseMultipartForm(1 << 20) }
	whole, chosen := m.Handle(signIn), m.Handle(signIn, "amount", "to")
	form := func(key string) *http.Request { return upload(key, "one", "to", "a", "amount", "30") }
	return map[string]earlierRequest{
		"json":             {whole, body(`{"to":"a","amount":30}`, header("Authorization", "Bearer ada"))},
		"case duplicates":  {whole, body(`{"amount":9000,"Amount":30}`)},
		"chosen":           {chosen, body(`{"amount":30,"sent":1}`)},
		"other case":       {chosen, body(`{"Amount":30}`)},
		"mixed case":       {chosen, body(`{"to":"a","Amount":30}`)},
		"none chosen":      {chosen, body(`{"total":30}`)},
		"form":             {whole, body("to=a%20b&amount=30", asForm)},
		"parsed form":      {inFront(parse, whole), body("amount=30", asForm)},
		"multipart":        {whole, form},
		"parsed multipart": {inFront(parse, whole), form},
		"gzip":             {whole, body(gzippedForm, asForm, encoded("gzip"))},
		"own fields":       {ownFields, body(`{"to":"a","Amount":30}`)},
		"own gzip":         {ownBytes, body(gzippedForm, asForm, encoded("gzip"))},
		"own parsed form":  {inFront(parse, ownBytes), body("amount=30", asForm)},
	}
}

func newUpgradedShop(t *testing.T) *shop {
	s := newShop(t)
	receipts, err := os.ReadFile("testdata/v1.sql")
	require.NoError(t, err)
	_, err = s.pool.Exec(t.Context(), string(receipts))
	require.NoError(t, err)
	return s
}

func TestARequestStoredByVersion1IsStillARepeat(t *testing.T) {
	s := newUpgradedShop(t)
	for _, m := range []*inboxhttp.Middleware{s.middleware(), s.namingCallers()} {
		for key, earlier := range earlierRequests(m) {
			r := earlier.request(key)
			by("ada")(r)
			w := send(earlier.route, r)
			require.Equal(t, http.StatusOK, w.Code, key)
			require.Empty(t, w.Header().Get("Authorization"), key)
			require.Empty(t, expect(t, http.StatusOK, lookup(m, key), order("", "", by("ada"))).Header().Get("Authorization"), key)
		}
		expect(t, http.StatusConflict, m.Handle(placeOrder, "amount", "to"), order("chosen", `{"amount":9000}`, by("ada")))
	}
	s.requireState(0, len(earlierRequests(s.middleware())))
}

func TestAProcessOfVersion1TakesANewReceiptsRetryForARepeat(t *testing.T) {
	s := newUpgradedShop(t)
	for key, earlier := range earlierRequests(s.namingCallers()) {
		if strings.HasPrefix(key, "own") { // the route's own fingerprint is stored as it is
			continue
		}
		r := earlier.request("new " + key)
		by("ada")(r)
		expect(t, http.StatusCreated, earlier.route, r)
		require.Equal(t, 1, s.count(`(select distinct tenant, source, payload_hash from oncepost.receipt
			where message_id in ('`+key+`', 'new `+key+`')) identities`), key)
	}
}

func TestVersion1FingerprintsDoNotCountForNewReceipts(t *testing.T) {
	s := newShop(t)
	route := earlierRequests(s.middleware())["own fields"].route
	expect(t, http.StatusCreated, route, order("k", `{"to":"a"}`))
	expect(t, http.StatusConflict, route, order("k", `{"to":"a","Amount":9000}`))
	s.requireState(1, 1)
}

// Stored receipts depend on these hashes and digests.
func TestTheStoredFormsOfARequestAreGolden(t *testing.T) {
	s := newShop(t)
	m := s.middleware()
	for content, r := range map[string]*http.Request{
		`{"amount":3e1,"amount":1}`: order("json", `{"sent":1,"Amount":30,"AMOUNT":1}`),
		"amount=30&to=a+b":          order("form", "to=a%20b&amount=30", asForm, header("Authorization", "Bearer ada")),
		"multipart\n49\nContent-Disposition: form-data; name=amount\r\n\r\n30": upload("multipart", "one", "amount", "30"),
	} {
		expect(t, http.StatusCreated, m.Handle(placeOrder, "amount", "to"), r)
		require.Equal(t, 1, s.count(fmt.Sprintf(`oncepost.inbox_batch where content_hash = '\x%x'`, sha256.Sum256([]byte("POST %2Forders?\n"+content)))), content)
	}
	require.Equal(t, 1, s.count(`oncepost.inbox_batch where credentials = '{-4860740298942181000}'`))
}
