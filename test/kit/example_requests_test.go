package kit_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
	"github.com/oncepost/oncepost/test/kit"
)

// docs/kit.md quotes this file.

// api builds the service on a pool, as its main function would.
func api(handler inboxhttp.Handler) func(*pgxpool.Pool) (http.Handler, error) {
	return func(pool *pgxpool.Pool) (http.Handler, error) {
		box, err := inbox.New(pool, inbox.Config{Consumer: "api"})
		if err != nil {
			return nil, err
		}
		once, err := inboxhttp.New(box, inboxhttp.Config{Tenant: func(*http.Request) string { return "default" }})
		if err != nil {
			return nil, err
		}
		return once.Handle(handler), nil
	}
}

func raiseInvoice(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
	var o Order
	if err := json.NewDecoder(r.Body).Decode(&o); err != nil {
		return &inboxhttp.Problem{Status: http.StatusBadRequest, Detail: err.Error()}
	}
	_, err := tx.Exec(r.Context(), addInvoice, o.Customer, o.Total)
	fmt.Fprintf(w, "billed %d", o.Total)
	return err
}

func post(key, customer string, total int) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/invoices", strings.NewReader(fmt.Sprintf(`{"customer": %q, "total": %d}`, customer, total)))
	r.Header.Set("Idempotency-Key", key)
	return r
}

// Send makes one request. Withstand repeats it, races it and crashes the service under it.
func ExampleKit_Serve() {
	env := exampleenv.New(createInvoice)
	defer env.Close()
	k := kit.NewWithoutConsumer(env.T(), env.Pool, "")
	k.Serve(api(raiseInvoice))

	for _, answer := range k.Send(post("k-1", "ada", 30), post("k-1", "ada", 30)).Answers {
		fmt.Println(answer.Status, answer.Body)
	}

	fmt.Println("broken by faults:", k.Withstand(func(unique string) kit.Trial {
		return kit.Trial{
			Requests:  []*http.Request{post(unique, unique, 30)},
			Invariant: func(kit.Result) error { return checkBilled(env.Pool, unique, 30) },
		}
	}))
	// Output:
	// 201 billed 30
	// 200 billed 30
	// broken by faults: <nil>
}

// An operation records an effect for later, and the result follows it to its end.
func ExampleKit_Do() {
	env := exampleenv.New()
	defer env.Close()
	queue := exampleenv.Must(effect.NewQueue(effect.QueueConfig{}))
	k := kit.NewWithoutConsumer(env.T(), env.Pool, "")
	k.RunEffects(effect.Config{Kinds: []effect.Kind{{Name: "welcome", Provider: effect.Provider{
		Call: func(context.Context, effect.Effect) (effect.Answer, error) {
			return effect.Answer{Body: []byte("sent")}, nil
		},
	}}}})

	result := k.Do(func(ctx context.Context, pool *pgxpool.Pool) inbox.Report {
		box := exampleenv.Must(inbox.New(pool, inbox.Config{Consumer: "sign-ups"}))
		return box.Do(ctx, inbox.Identity{ID: "ada"}, nil, func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
			_, err := queue.Enqueue(ctx, tx, effect.Effect{Kind: "welcome", After: time.Hour})
			return inbox.Result{}, err
		})
	})
	fmt.Println(result.Reports[0].Outcome, result.Effects[0].Kind, result.Effects[0].State)

	welcome := k.Advance(time.Hour).Effects[0]
	fmt.Printf("%s %s\n", welcome.State, welcome.Answer)
	// Output:
	// applied welcome scheduled
	// succeeded sent
}
