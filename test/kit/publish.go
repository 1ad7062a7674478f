package kit

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/eventrecord"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	"github.com/oncepost/oncepost/relay"
)

// publish delivers the new events that are for the consumer's own topics, and reports
// whether there were any. They stay in the outbox, where results are read from.
func (k *Kit) publish(ctx context.Context, deliver delivery) (bool, error) {
	events, err := outboxstore.Peek(ctx, k.pool, k.schema, k.config.Topics, k.started.Event, k.published)
	if err != nil || len(events) == 0 {
		return false, err
	}
	format := relay.Format(strings.ToLower(strings.TrimSpace(string(k.RelayFormat))))
	if format != "" && format != relay.CloudEvents && format != relay.Debezium {
		return false, fmt.Errorf("the RelayFormat %q is unknown; use %q or %q", k.RelayFormat, relay.CloudEvents, relay.Debezium)
	}
	installation, err := k.store.Installation(ctx)
	if err != nil {
		return false, err
	}
	var records []*kgo.Record
	for event, record := range eventrecord.NewEncoder(format == relay.Debezium, installation).Records(events) {
		records, k.published = append(records, record), append(k.published, event.Seq)
	}
	return true, deliver(ctx, records)
}
