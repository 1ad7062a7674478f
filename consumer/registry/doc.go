// Package registry reads and writes Avro, Protobuf and JSON Schema in the wire
// format of Confluent's Schema Registry.
//
//	schemas, err := registry.New(registry.Config{URL: "https://registry.example.com"})
//	...
//	config := consumer.Config{
//		Identity: schemas.Field("event_id"),
//		Handler: consumer.Route(schemas.RecordName(), map[string]consumer.Handler{
//			"shop.OrderPlaced":    consumer.Handle(registry.Avro[OrderPlaced](schemas), place),
//			"shop.OrderCancelled": consumer.Handle(registry.Avro[OrderCancelled](schemas), cancel),
//		}),
//	}
//
// # When the registry fails
//
// Each schema is fetched once. While the registry cannot be asked, or refuses the
// credentials, a partition that needs a new schema waits, and nothing is quarantined.
// If the registry answers that it has no such schema, it may be lagging, or the
// record may be wrong. So that message is postponed with its key, and other keys flow.
//
// # Repeats
//
// A repeat is compared by the values that its producer wrote, whichever of them your
// type reads. The schema's ID, the order of fields and of maps, and fields that have
// their default or zero value make no difference. So a repeat is still a duplicate after
// the schema or your type has gained a field.
//
// # Events
//
// An [Encoder] reaches the registry when it is made, and never inside a transaction.
package registry
