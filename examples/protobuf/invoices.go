// Package protobuf raises an invoice for each order. Both are Protobuf, with their schemas in a registry.
package protobuf

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/consumer/registry"
	"github.com/oncepost/oncepost/examples/protobuf/shoppb"
	"github.com/oncepost/oncepost/outbox"
)

// Config returns the consumer's settings, all but its Brokers.
func Config(ctx context.Context, schemas *registry.Client) (consumer.Config, error) {
	events, err := outbox.New(outbox.Config{})
	if err != nil {
		return consumer.Config{}, err
	}
	invoices, err := registry.ProtobufEncoder[shoppb.Invoice](ctx, schemas, registry.EncoderConfig{Topic: "invoices", Schema: shoppb.Source})
	if err != nil {
		return consumer.Config{}, err
	}
	raise := func(ctx context.Context, tx pgx.Tx, m *consumer.Message[*shoppb.Order]) error {
		event, err := invoices.Event(m.Record.Key, &shoppb.Invoice{OrderId: m.Value.GetId(), Total: m.Value.GetTotal()})
		if err != nil {
			return err
		}
		return events.Enqueue(ctx, tx, event)
	}
	return consumer.Config{
		Group: "invoices", Topics: []string{"orders"},
		Identity: schemas.Field("id"),
		Handler:  consumer.Handle(registry.Protobuf[shoppb.Order](schemas), raise),
	}, nil
}
