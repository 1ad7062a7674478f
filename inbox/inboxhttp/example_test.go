package inboxhttp_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
)

// A retry with the same Idempotency-Key gets the first answer, and places no second order.
func Example() {
	env := exampleenv.New(`create table orders (id serial, item text)`)
	defer env.Close()

	box := exampleenv.Must(inbox.New(env.Pool, inbox.Config{Consumer: "shop"}))
	env.Start(box.Run) // prunes expired keys
	once := exampleenv.Must(inboxhttp.New(box, inboxhttp.Config{
		Tenant:   func(*http.Request) string { return "default" },
		Caller:   func(r *http.Request) string { return r.Header.Get("X-Forwarded-User") }, // set by an authenticating proxy
		Location: func(key string) string { return "/operations/" + url.PathEscape(key) },
	}))

	mux := http.NewServeMux()
	mux.Handle("POST /orders", once.Handle(func(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
		var order struct {
			ID   int64  `json:"id"`
			Item string `json:"item"`
		}
		if err := json.NewDecoder(r.Body).Decode(&order); err != nil {
			return &inboxhttp.Problem{Status: http.StatusBadRequest, Detail: err.Error()}
		}
		err := tx.QueryRow(r.Context(), `insert into orders (item) values ($1) returning id`, order.Item).Scan(&order.ID)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(order)
	}))
	mux.HandleFunc("GET /operations/{key}", func(w http.ResponseWriter, r *http.Request) {
		once.Lookup(w, r, r.PathValue("key"))
	})

	sendWithOneKey(mux, "ada", "POST", "/orders", `{"item": "tea"}`)
	sendWithOneKey(mux, "ada", "POST", "/orders", `{"item": "tea"}`)    // a retry
	sendWithOneKey(mux, "ada", "GET", "/operations/k-1", "")            // a look-up
	sendWithOneKey(mux, "ada", "POST", "/orders", `{"item": "coffee"}`) // other content
	sendWithOneKey(mux, "bob", "POST", "/orders", `{"item": "coffee"}`) // each caller has its own keys
	// Output:
	// 201 {"id":1,"item":"tea"}
	// 200 {"id":1,"item":"tea"}
	// 200 {"id":1,"item":"tea"}
	// 409 Conflict
	// 201 {"id":2,"item":"coffee"}
}

// With fields, only those count as the request's content, so a retry may carry a new timestamp.
func ExampleMiddleware_Handle_chosenFields() {
	env := exampleenv.New(`create sequence order_id`)
	defer env.Close()
	box := exampleenv.Must(inbox.New(env.Pool, inbox.Config{Consumer: "shop"}))
	once := exampleenv.Must(inboxhttp.New(box, inboxhttp.Config{Tenant: func(*http.Request) string { return "default" }}))

	orders := once.Handle(func(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
		var id int64
		if err := tx.QueryRow(r.Context(), `select nextval('order_id')`).Scan(&id); err != nil {
			return err
		}
		_, err := fmt.Fprintln(w, "order", id)
		return err
	}, "item")

	sendWithOneKey(orders, "ada", "POST", "/orders", `{"item": "tea", "sent_at": "09:00"}`)
	sendWithOneKey(orders, "ada", "POST", "/orders", `{"item": "tea", "sent_at": "09:05"}`)
	sendWithOneKey(orders, "ada", "POST", "/orders", `{"item": "coffee", "sent_at": "09:00"}`)
	// Output:
	// 201 order 1
	// 200 order 1
	// 409 Conflict
}

// sendWithOneKey makes a request with the key k-1, and prints the answer.
func sendWithOneKey(handler http.Handler, user, method, path, body string) {
	request, answer := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Idempotency-Key", "k-1")
	request.Header.Set("X-Forwarded-User", user)
	handler.ServeHTTP(answer, request)
	if answer.Code >= http.StatusBadRequest {
		fmt.Println(answer.Code, http.StatusText(answer.Code))
		return
	}
	fmt.Print(answer.Code, " ", answer.Body)
}
