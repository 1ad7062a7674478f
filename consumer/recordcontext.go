package consumer

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/oncepost/oncepost/internal/fingerprint"
)

// recordContexts gives the user's fields and decoder their context, for one record at a time.
// A timer for each record would cost more than many decoders do, so records share
// a context until a hundredth of its time has passed.
type recordContexts struct {
	timeout time.Duration
	// topicID is the current record's, and offered has what its decoder gave as a fingerprint.
	topicID uuid.UUID
	offered fingerprint.Offered

	current context.Context
	cancel  context.CancelFunc
	made    time.Time
}

type topicIDKey struct{}

func (c *recordContexts) next(parent context.Context, topicID uuid.UUID) context.Context {
	if c.topicID = topicID; c.current == nil || time.Since(c.made) > c.timeout/100 {
		c.close()
		parent = fingerprint.WithOffer(context.WithValue(parent, topicIDKey{}, &c.topicID), &c.offered)
		c.current, c.cancel = context.WithTimeout(parent, c.timeout)
		c.made = time.Now()
	}
	return c.current
}

func (c *recordContexts) close() {
	if c.cancel != nil {
		c.cancel()
	}
}

// topicIDIn takes a record's context. The ID is zero if Kafka has given none.
func topicIDIn(ctx context.Context) uuid.UUID {
	if ctx != nil {
		if id, is := ctx.Value(topicIDKey{}).(*uuid.UUID); is {
			return *id
		}
	}
	return uuid.Nil
}
