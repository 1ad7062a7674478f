package books

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
)

// Handler applies commands from Kafka.
func (b *Books) Handler() consumer.Handler { return consumer.HandleBatch(decode, b.handle) }

func decode(r *kgo.Record) (Command, error) {
	written, err := consumer.JSON[Written](r)
	if err != nil {
		return Command{}, err
	}
	return written.Command()
}

func (b *Books) handle(ctx context.Context, tx pgx.Tx, messages []*consumer.Message[Command]) error {
	commands := make([]Command, len(messages))
	for i, m := range messages {
		commands[i] = m.Value
		commands[i].MessageID, commands[i].Tenant = m.ID, m.Tenant
	}
	results, err := b.Apply(ctx, tx, commands, func(i int) context.Context { return messages[i].Context(ctx) })
	for i, result := range results {
		if result.Refused {
			messages[i].Refuse(result.JSON)
		} else {
			messages[i].SetResult(result.JSON)
		}
	}
	return err
}
