package view

import (
	"context"

	"github.com/oncepost/oncepost/internal/admin"
)

// MessageQuery names a message or a request.
type MessageQuery struct {
	ID       string `json:"id" doc:"The message's ID, or the request's idempotency key."`
	Consumer string `json:"consumer"`
	Tenant   string `json:"tenant"`
}

// Message returns a story for each identity that has the ID, and at least one.
func (v View) Message(ctx context.Context, q MessageQuery) ([]*admin.Story, error) {
	return read(ctx, v, func(ctx context.Context, a *admin.Admin) ([]*admin.Story, error) {
		return a.Inspect(ctx, admin.MessageQuery{MessageID: q.ID, Consumer: q.Consumer, Tenant: q.Tenant})
	})
}

// KeyQuery names a Kafka key.
type KeyQuery struct {
	Key      string `json:"key"`
	Consumer string `json:"consumer"`
	Tenant   string `json:"tenant"`
}

// Key returns a key's story.
func (v View) Key(ctx context.Context, q KeyQuery) (admin.KeyStory, error) {
	return read(ctx, v, func(ctx context.Context, a *admin.Admin) (admin.KeyStory, error) {
		return a.InspectKey(ctx, admin.KeyQuery{Key: q.Key, Consumer: q.Consumer, Tenant: q.Tenant})
	})
}
