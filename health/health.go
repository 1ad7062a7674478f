package health

import (
	"context"
	"net/http"
	"reflect"

	"github.com/oncepost/oncepost/internal/prose"
	"github.com/oncepost/oncepost/internal/readiness"
)

// Part is a *consumer.Consumer, a *relay.Relay, an *effect.Runner or an *inbox.Inbox.
type Part interface{ readiness.Part }

// Handler answers requests whose path ends in /healthz or /readyz, so it can be a
// server's only handler or be mounted anywhere. Give it the context that the parts'
// Run gets: when that ends, /readyz says "stopping", and /healthz stays 200.
//
// /readyz answers within three seconds whatever the servers do. It has one
// connection of its own for each pool, so a busy pool is not an outage, and one
// Kafka client for each consumer and relay. They close when ctx ends.
//
// Handler does no I/O. It panics if it is given no part, or a nil one.
func Handler(ctx context.Context, parts ...Part) http.Handler {
	if len(parts) == 0 {
		panic("health: Handler needs at least one consumer, relay, effect runner or inbox")
	}
	checked := make([]readiness.Part, len(parts))
	for i, part := range parts {
		if value := reflect.ValueOf(part); part == nil || value.Kind() == reflect.Pointer && value.IsNil() {
			panic("health: Handler was given a nil part; leave out those that the program does not run")
		}
		checked[i] = part
	}
	return readiness.New(ctx, prose.Line, checked...)
}
