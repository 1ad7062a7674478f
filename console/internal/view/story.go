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
	Paging
}

// Key returns the latest part of a key's story, whose Next leads to the earlier ones.
func (v View) Key(ctx context.Context, q KeyQuery) (admin.KeyStory, error) {
	return read(ctx, v, func(ctx context.Context, a *admin.Admin) (admin.KeyStory, error) {
		return a.InspectKey(ctx, admin.KeyQuery{Key: q.Key, Consumer: q.Consumer, Tenant: q.Tenant, Before: q.Cursor, Limit: min(q.Limit, MaxLimit)})
	})
}

// SearchQuery is what somebody has typed or pasted.
type SearchQuery struct {
	Q string `json:"q" doc:"A key, a message ID, an idempotency key, an event ID or an effect's key."`
}

// Search finds all that has the text as its key or ID. It looks in no stored content.
func (v View) Search(ctx context.Context, q SearchQuery) (admin.SearchResult, error) {
	return read(ctx, v, func(ctx context.Context, a *admin.Admin) (admin.SearchResult, error) { return a.Search(ctx, q.Q) })
}
