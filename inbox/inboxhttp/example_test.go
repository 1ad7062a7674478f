package inboxhttp_test

import (
	"context"
	"encoding/json"
	"log"
	"net/http"
	"net/url"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
)

func Example() {
	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	box, err := inbox.New(pool, inbox.Config{Consumer: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Println(box.Run(context.Background())) }() // prunes expired keys

	once, err := inboxhttp.New(box, inboxhttp.Config{
		Tenant:   func(*http.Request) string { return "default" },
		Caller:   func(r *http.Request) string { return r.Header.Get("X-Forwarded-User") }, // set by an authenticating proxy
		Location: func(key string) string { return "/operations/" + url.PathEscape(key) },
	})
	if err != nil {
		log.Fatal(err)
	}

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
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", mux))
}
