package inboxhttp_test

import (
	"bytes"
	"cmp"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
)

var asForm = header("Content-Type", "application/x-www-form-urlencoded")

// pay records the amount that Go's own decoders find in the request.
func pay(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
	var payment struct{ Amount int }
	if strings.Contains(r.Header.Get("Content-Type"), "json") {
		if err := json.NewDecoder(r.Body).Decode(&payment); err != nil {
			return err
		}
	}
	amount := cmp.Or(r.FormValue("amount"), strconv.Itoa(payment.Amount))
	_, _ = fmt.Fprint(w, "paid ", amount)
	_, err := tx.Exec(r.Context(), `insert into orders (key) values ($1)`, amount)
	return err
}

func inFront(first func(*http.Request), next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		first(r)
		next.ServeHTTP(w, r)
	})
}

// overTheWire gives handler the bodies of a real server, in place of httptest's.
func overTheWire(t *testing.T, handler http.Handler) http.Handler {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.RequestURI, r.URL.Scheme, r.URL.Host = "", "http", server.Listener.Addr().String()
		response, err := server.Client().Do(r)
		require.NoError(t, err)
		defer response.Body.Close()
		w.WriteHeader(response.StatusCode)
		_, _ = io.Copy(w, response.Body)
	})
}

func chunked(r *http.Request) { r.ContentLength, r.TransferEncoding = -1, []string{"chunked"} }

// upload is a multipart form of names and values. The name "file:NAME" sends a file.
func upload(key, boundary string, pairs ...string) *http.Request {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	_ = form.SetBoundary(boundary)
	for i := 0; i < len(pairs); i += 2 {
		if name, isFile := strings.CutPrefix(pairs[i], "file:"); isFile {
			file, _ := form.CreateFormFile("file", name)
			_, _ = io.WriteString(file, pairs[i+1])
		} else {
			_ = form.WriteField(name, pairs[i+1])
		}
	}
	_ = form.Close()
	return order(key, body.String(), header("Content-Type", form.FormDataContentType()))
}

func compress(format string, level int, text string) string {
	var out bytes.Buffer
	var writer io.WriteCloser
	switch format {
	case "gzip":
		writer, _ = gzip.NewWriterLevel(&out, level)
	case "zlib":
		writer, _ = zlib.NewWriterLevel(&out, level)
	default:
		writer, _ = flate.NewWriter(&out, level)
	}
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return out.String()
}

func encoded(values ...string) func(*http.Request) { return header("Content-Encoding", values...) }

func TestAFormParsedInFrontIsStillCompared(t *testing.T) {
	s := newShop(t)
	m := s.middleware()
	byBody := m.HandleOperation(func(r *http.Request, body []byte) (inboxhttp.Operation, error) {
		key, err := inboxhttp.Key(r)
		return inboxhttp.Operation{Key: key, Fingerprint: body, Run: func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
			return inbox.Result{Value: []byte("paid 30")}, pay(httptest.NewRecorder(), r.WithContext(ctx), tx)
		}}, err
	})
	paid := 0
	for _, route := range []http.Handler{m.Handle(pay), m.Handle(pay, "amount"), byBody} {
		route = overTheWire(t, inFront(func(r *http.Request) { _ = r.ParseMultipartForm(1) }, route))
		for _, framing := range []func(*http.Request){func(*http.Request) {}, chunked} {
			for _, payment := range []func(key, amount string) *http.Request{
				func(key, amount string) *http.Request { return order(key, "to=a%20b%2Dc&amount="+amount, asForm) },
				func(key, amount string) *http.Request {
					return upload(key, "b", "amount", amount, "file:a.txt", "text")
				},
			} {
				paid++
				key := strconv.Itoa(paid)
				for i, status := range []int{201, 409, 200} {
					r := payment(key, []string{"30", "90", "30"}[i])
					framing(r)
					if w := expect(t, status, route, r); status != 409 {
						require.Equal(t, "paid 30", w.Body.String())
					}
				}
			}
		}
	}
	s.requireState(paid, paid)
	require.Equal(t, paid, s.count("orders where key = '30'"))
}

func TestABodyDrainedInFrontIsAnErrorThatSaysSo(t *testing.T) {
	s := newShop(t)
	payments := s.middleware().Handle(pay)
	drain := func(r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }
	nibble := func(r *http.Request) { _, _ = io.CopyN(io.Discard, r.Body, 10) }
	const form = "amount=30&to=a"
	for name, c := range map[string]struct {
		first   func(*http.Request)
		request *http.Request
	}{
		"read":                  {drain, order("k", `{"amount":30}`)},
		"read, of no type":      {drain, order("k", form, header("Content-Type"))},
		"read, chunked":         {drain, order("k", `{"amount":30}`, chunked)},
		"closed":                {func(r *http.Request) { _ = r.Body.Close() }, order("k", form, asForm)},
		"read in part":          {nibble, order("k", form, asForm)},
		"read, then parsed":     {func(r *http.Request) { drain(r); _ = r.ParseForm() }, order("k", form, asForm)},
		"parsed from partway":   {func(r *http.Request) { nibble(r); _ = r.ParseForm() }, order("k", form, asForm)},
		"a part was read":       {func(r *http.Request) { parts, _ := r.MultipartReader(); _, _ = parts.NextPart() }, upload("k", "b", "amount", "30")},
		"replaced with nothing": {func(r *http.Request) { r.Body = http.NoBody }, order("k", form, asForm)},
	} {
		w := send(overTheWire(t, inFront(c.first, payments)), c.request)
		require.Equal(t, http.StatusInternalServerError, w.Code, name)
		require.Contains(t, w.Body.String(), "drained", name)
	}
	s.requireState(0, 0)

	// A drained stream cannot be told from an empty one, so it may run but is never a repeat.
	route := overTheWire(t, inFront(drain, payments))
	expect(t, http.StatusCreated, route, order("k", "amount=30", asForm, chunked))
	require.Contains(t, expect(t, http.StatusConflict, route, order("k", "amount=90", asForm, chunked)).Body.String(), "drained")
	s.requireState(1, 1)
}

func TestABodyThatIsPutBackOrEmptyIsNotTakenForDrained(t *testing.T) {
	s := newShop(t)
	payments := s.middleware().Handle(pay)
	putBack := overTheWire(t, inFront(func(r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		_ = r.ParseForm()
		r.Body = io.NopCloser(bytes.NewReader(body))
	}, payments))
	gunzipped := overTheWire(t, inFront(func(r *http.Request) { r.Body, _ = gzip.NewReader(r.Body) }, payments))
	for _, status := range []int{201, 200} {
		expect(t, status, putBack, order("form", "amount=30", asForm))
		expect(t, status, s.middleware().Handle(placeOrder), order("empty", ""))
		expect(t, status, overTheWire(t, payments), order("empty stream", "", chunked, header("Content-Type")))
		expect(t, status, gunzipped, order("gzip", compress("gzip", 9, `{"amount":30}`), encoded("gzip")))
		expect(t, status, gunzipped, order("gzip form", compress("gzip", 9, "amount=30"), encoded("gzip"), asForm))
	}
	s.requireState(5, 5)
}

func TestChosenFieldsAreFoundAsDecodersFindThem(t *testing.T) {
	s := newShop(t)
	m := s.middleware()
	cases := []struct {
		fields             []string
		first, same, other string
	}{
		{[]string{"amount"}, `{"Amount":30,"sent":1}`, `{"amount":30,"sent":2}`, `{"Amount":9000,"sent":1}`},
		{[]string{"Amount", "to"}, `{"to":1,"amount":30}`, `{"AMOUNT":30,"To":1}`, `{"to":1,"amount":9000}`},
		{[]string{"amount", "to"}, `{"to":1}`, `{"to":1,"sent":1}`, `{"to":1,"Amount":9000}`},
		{[]string{"to", "stake"}, `{"to":1,"ſta\u212ae":30}`, `{"to":1,"stake":30}`, `{"to":1,"ſta\u212ae":9000}`},
		{[]string{"to", "unit_price"}, `{"to":1,"unitPrice":30}`, `{"to":1,"unitPrice":30,"sent":1}`, `{"to":1,"unitPrice":9000}`},
		{[]string{"amount"}, `{"amount":30}`, `{"amount":30,"sent":1}`, `{"amount":30,"Amount":9000}`},
		{[]string{"amount"}, `{"amount":9000,"Amount":30}`, `{"amount":9000,"sent":1,"Amount":30}`, `{"Amount":30,"amount":9000}`},
		{nil, `{"to":1,"amount":9000,"Amount":30}`, `{"amount":9000,"to":1,"Amount":30}`, `{"to":1,"Amount":30,"amount":9000}`},
		{[]string{"card"}, `{"card":[{"n":1,"N":2}]}`, `{"Card":[{"n":1,"N":2}]}`, `{"card":[{"N":2,"n":1}]}`},
		{[]string{"to", "card.n"}, `{"to":1,"card":{"n":1}}`, `{"to":1,"card":{"n":1},"sent":1}`, `{"to":1,"card":{"n":2}}`},
		{[]string{"total"}, `{"amount":30}`, `{ "amount": 3e1 }`, `{"amount":9000}`},
		{[]string{"amount"}, `{}`, `{ }`, `{"payment":{"amount":9000}}`},
		{[]string{"amount"}, `amount=30&csrf=1`, `csrf=2&amount=%330`, `amount=9000&csrf=1`},
		{[]string{"amount", "to"}, `to=1&Amount=30`, `Amount=30&to=1&sent=1`, `to=1&Amount=9000`},
		{[]string{"card", "to"}, `to=1&card[n]=1`, `to=1&card[n]=1&sent=1`, `to=1&card[n]=2`},
		{[]string{"total"}, `amount=30&to=1`, `to=1&amount=30`, `amount=9000&to=1`},
		{nil, `amount=30&amount=9000&to=1`, `to=1&amount=30&amount=9000`, `amount=9000&amount=30&to=1`},
	}
	for i, c := range cases {
		t.Run(c.first, func(t *testing.T) {
			payments := m.Handle(pay, c.fields...)
			for n, body := range []string{c.first, c.other, c.same} {
				r := order(strconv.Itoa(i), body)
				if body[0] != '{' {
					asForm(r)
				}
				expect(t, []int{201, 409, 200}[n], payments, r)
			}
			expect(t, http.StatusConflict, payments, order(strconv.Itoa(i), `{"amount":30}`, to("POST", "/orders?Amount=9000")))
		})
	}
	s.requireState(len(cases), len(cases))
	require.Zero(t, s.count("orders where key = '9000'"))
}

func TestAMultipartFormIsTheSameUnderANewBoundary(t *testing.T) {
	s := newShop(t)
	m := s.middleware()
	payments := m.Handle(pay)
	require.Equal(t, "paid 30", expect(t, 201, payments, upload("k", "one", "amount", "30", "file:a.txt", "text")).Body.String())
	expect(t, 200, payments, upload("k", "two", "amount", "30", "file:a.txt", "text"))
	expect(t, 200, payments, upload("k", "a:b c", "file:a.txt", "text", "amount", "30"))
	for _, other := range [][]string{
		{"amount", "9000", "file:a.txt", "text"}, {"amount", "30", "file:a.txt", "other"}, {"amount", "30", "file:b.txt", "text"},
		{"amount", "30", "file", "text"}, {"amount", "30"}, {"amount", "30", "amount", "30", "file:a.txt", "text"},
	} {
		expect(t, 409, payments, upload("k", "one", other...))
	}

	chosen := m.Handle(pay, "amount")
	expect(t, 201, chosen, upload("chosen", "one", "amount", "30", "sent", "1"))
	expect(t, 200, chosen, upload("chosen", "two", "amount", "30", "sent", "2"))
	expect(t, 409, chosen, upload("chosen", "two", "amount", "9000", "sent", "1"))
	expect(t, 201, chosen, upload("none", "one", "total", "30"))
	expect(t, 409, chosen, upload("none", "one", "total", "9000"))
	s.requireState(3, 3)
}

func TestACompressedBodyIsItsContent(t *testing.T) {
	s := newShop(t)
	payments := s.middleware().Handle(pay)
	const body = `{"amount":30}`
	gzipped := compress("gzip", 9, body)
	require.Equal(t, "paid 30", expect(t, 201, payments, order("k", gzipped, encoded("gzip"))).Body.String())
	for _, same := range []*http.Request{
		order("k", gzipped, encoded("gzip")),
		order("k", body),
		order("k", body, encoded("identity")),
		order("k", compress("gzip", 0, `{"amount": 3e1}`), encoded(" GZip ")),
		order("k", gzipped, encoded("x-gzip"), chunked),
		order("k", compress("zlib", 9, body), encoded("deflate")),
		order("k", compress("flate", 9, body), encoded("Deflate")),
		order("k", compress("zlib", 9, gzipped), encoded("gzip, identity,deflate")),
		order("k", compress("gzip", 9, gzipped), encoded("gzip", "gzip")),
	} {
		expect(t, 200, payments, same)
	}
	expect(t, 409, payments, order("k", compress("gzip", 9, `{"amount":9000}`), encoded("gzip")))
	require.Equal(t, "paid 30", expect(t, 201, payments, order("form", compress("gzip", 9, "amount=30"), encoded("gzip"), asForm)).Body.String())
	expect(t, 200, payments, order("form", compress("gzip", 0, "amount=30"), encoded("gzip"), asForm))
	s.requireState(2, 2)
}

func TestACompressedBodyIsBounded(t *testing.T) {
	s := newShop(t)
	payments := s.middleware().Handle(pay)
	atLimit := `{"amount":30}` + strings.Repeat(" ", 1<<20-13)
	gzipped := compress("gzip", 9, `{"amount":30}`)
	for _, c := range []struct {
		status  int
		cause   string
		request *http.Request
	}{
		{413, "decompressed body is over the limit of 1048576", order("k", compress("gzip", 1, atLimit+" "), encoded("gzip"))},
		{413, "decompressed", order("k", compress("zlib", 1, atLimit+" "), encoded("deflate"))},
		{413, "decompressed", order("k", compress("flate", 1, atLimit+" "), encoded("deflate"))},
		{413, "decompressed", order("k", compress("gzip", 1, strings.Repeat(compress("gzip", 1, atLimit), 100)), encoded("gzip,gzip"))},
		{400, "limit of 4", order("k", gzipped, encoded("gzip,gzip,gzip,gzip,gzip"))},
		{400, "not valid gzip", order("k", gzipped[:len(gzipped)-1], encoded("gzip"))},
		{415, "use gzip", order("k", "\x0b\x06\x80", encoded("br"))},
	} {
		require.Contains(t, problemIn(t, expect(t, c.status, payments, c.request)).Detail, c.cause)
	}
	expect(t, 201, payments, order("k", compress("gzip", 1, atLimit), encoded("gzip")))
	s.requireState(1, 1)
}
