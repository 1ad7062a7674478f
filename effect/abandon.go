package effect

import (
	"context"
	"errors"
	"time"

	"github.com/oncepost/oncepost/internal/identity"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/internal/txn"
)

// requestGrace is how long a call or a look-up has to return after its context ends. It
// must leave time, within recordGrace, to store the attempt's end.
const requestGrace = time.Second

type reply struct {
	answer Answer
	err    error
}

// watchRequest returns what send does, or an ambiguous error if send outlasts ctx.
func (a *attempt) watchRequest(ctx context.Context, step string, send func() (Answer, error)) (Answer, error) {
	// The step is part of the subject, so that a look-up can settle a call that never returns.
	subject := &identity.Identity{Source: step, MessageID: a.claimed.Key}
	if err := a.kind.requests.Admit(subject); errors.Is(err, txn.ErrAbandoned) {
		return Answer{}, err
	} else if err != nil {
		return Answer{}, NotSent(err)
	}
	replies := make(chan reply, 1)
	watch := &txn.Watch{Timeout: a.kind.Timeout, Grace: requestGrace, OnAbandon: func() { a.late = replies }}
	err := a.kind.requests.Run(ctx, watch, func() error {
		defer close(replies)
		return watch.Call(subject, func() error {
			answer, err := send()
			replies <- reply{answer, err}
			return err
		})
	})
	if err != nil {
		return Answer{}, err
	}
	return (<-replies).answer, nil
}

// keepLateAnswer waits for the abandoned request until ctx ends. Its answer is
// still the provider's final one, and may spare an operator an unknown effect.
func (a *attempt) keepLateAnswer(ctx context.Context) {
	select {
	case late, replied := <-a.late:
		if !replied || late.err != nil {
			return
		}
		if end := a.endAfter(late.answer, nil); !end.OnlyIfLeased {
			a.storeLateAnswer(ctx, *end.Answer)
		}
	case <-ctx.Done():
	}
}

func (a *attempt) storeLateAnswer(ctx context.Context, answer effectstore.Answer) {
	r := a.runner
	_ = r.database.Waiter().Until(ctx, func() error {
		return r.bounded(ctx, func(ctx context.Context) error { return r.store.KeepLateAnswer(ctx, r.pool, a.claimed, answer) })
	})
}
