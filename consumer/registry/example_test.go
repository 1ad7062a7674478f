package registry_test

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/consumer/registry"
	"github.com/oncepost/oncepost/consumer/registry/registrytest"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
)

func ExampleAvro() {
	env := exampleenv.New(`create table invoice (order_id text, total bigint, currency text)`)
	defer env.Close()
	orders, url := env.Topic(), registrytest.New(env.T()).URL()

	schemas := exampleenv.Must(registry.New(registry.Config{URL: url}))
	type OrderPlaced struct {
		OrderID  string
		Total    int64
		Currency string `avro:"currency,default=EUR"`
	}
	invoice := func(ctx context.Context, tx pgx.Tx, m *consumer.Message[OrderPlaced]) error {
		_, err := tx.Exec(ctx, `insert into invoice values ($1, $2, $3)`, m.Value.OrderID, m.Value.Total, m.Value.Currency)
		return err
	}
	env.Start(exampleenv.Must(consumer.New(env.Pool, consumer.Config{
		Brokers: env.Brokers, Group: env.Group, Topics: []string{orders},
		Identity: schemas.Field("order_id"),
		Handler: consumer.Route(schemas.RecordName(), map[string]consumer.Handler{
			"shop.OrderPlaced": consumer.Handle(registry.Avro[OrderPlaced](schemas), invoice),
		}),
	})).Run)

	// The producer sends o-1, is upgraded to a schema with a currency, and sends o-1 again.
	produce := func(moreFields string, value map[string]any) *kgo.Record {
		encoder := exampleenv.Must(registry.AvroEncoder[map[string]any](context.Background(), schemas, registry.EncoderConfig{
			Topic: orders,
			Schema: `{"type": "record", "name": "shop.OrderPlaced", "fields": [
				{"name": "order_id", "type": "string"}, {"name": "total", "type": "int"}` + moreFields + `]}`,
		}))
		return &kgo.Record{Value: exampleenv.Must(encoder.Event(nil, value)).Value}
	}
	const currency = `, {"name": "currency", "type": "string", "default": "EUR"}`
	env.Deliver(orders,
		produce("", map[string]any{"order_id": "o-1", "total": 30}),
		produce(currency, map[string]any{"order_id": "o-1", "total": 30, "currency": "EUR"}),
		produce(currency, map[string]any{"order_id": "o-2", "total": 12, "currency": "USD"}))

	env.Print("invoice", `select * from invoice order by 1`)
	env.Print("quarantined", `select count(*) from oncepost.quarantine`)
	// Output:
	// invoice: o-1 30 EUR
	// invoice: o-2 12 USD
	// quarantined: 0
}

func ExampleJSONEncoder() {
	env := exampleenv.New()
	defer env.Close()
	schemas := registrytest.New(env.T()).Client

	type InvoiceRaised struct {
		Total int64 `json:"total"`
	}
	// Make the encoder at the start. Event asks the registry nothing, so a handler can call it and enqueue the event.
	raised := exampleenv.Must(registry.JSONEncoder[InvoiceRaised](context.Background(), schemas, registry.EncoderConfig{
		Topic:  "invoices",
		Schema: `{"title": "InvoiceRaised", "properties": {"total": {"type": "integer", "minimum": 1}}}`,
	}))
	event := exampleenv.Must(raised.Event([]byte("o-1"), InvoiceRaised{Total: 30}))
	fmt.Printf("%s %s %q\n", event.Topic, event.Type, event.Value)
	fmt.Println(registry.JSON[InvoiceRaised](schemas)(&kgo.Record{Value: event.Value}))

	_, err := raised.Event([]byte("o-2"), InvoiceRaised{Total: 0})
	fmt.Println(err)
	// Output:
	// invoices InvoiceRaised "\x00\x00\x00\x00\x01{\"total\":30}"
	// {30} <nil>
	// encode InvoiceRaised: "/total" breaks the rule "minimum"
}
