package health_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/health"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
)

// A paused partition is named in /readyz, which stays 200, and Partitions gives it as a value.
func ExampleHandler() {
	env := exampleenv.New()
	defer env.Close()
	env.UseOwnKafka("billing", "orders")
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	worker := exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: "billing", Topics: []string{"orders"}, Identity: consumer.JSONField("id"), MaxFailures: 2,
		Handler: consumer.Handle(consumer.JSON, func(context.Context, pgx.Tx, *consumer.Message[struct{}]) error {
			return consumer.Permanent(errors.New("a bad deploy"))
		}),
	}))
	env.Start(worker.Run)
	server := httptest.NewServer(health.Handler(ctx, worker)) // a service calls http.ListenAndServe
	defer server.Close()

	env.Deliver("orders", exampleenv.Record("ada", `{"id": "o-1"}`), exampleenv.Record("bob", `{"id": "o-2"}`))

	for _, path := range []string{"/healthz", "/readyz"} {
		answer, err := http.Get(server.URL + path)
		exampleenv.Check(err)
		fmt.Printf("%s %d\n%.104s\n", path, answer.StatusCode, exampleenv.Must(io.ReadAll(answer.Body)))
		_ = answer.Body.Close()
	}
	for _, p := range worker.Partitions() {
		fmt.Println(p.Topic, p.Partition, p.State, p.Pause, p.NextOffset, p.Quarantined)
	}
	// Output:
	// /healthz 200
	// ok
	//
	// /readyz 200
	// postgresql: ok
	// kafka: ok
	// consumer billing: orders/0 is paused (failures): 2 records in a row have failed
	// orders 0 paused failures 2 2
}
