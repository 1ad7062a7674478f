package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	askAnotherAfter = 500 * time.Millisecond
	maxAsked        = 4
)

// AskAnyBroker runs a read-only request that any broker can answer, and returns
// the first result. franz-go waits ten seconds or more for a broker that has gone
// silent, but sends each request to the next broker in turn, so the request is
// repeated while none has returned. The slower calls end with ctx.
func AskAnyBroker[T any](ctx context.Context, ask func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	results := make(chan result, maxAsked)
	for asked := 1; ; asked++ {
		go func() {
			value, err := ask()
			results <- result{value, err}
		}()
		var another <-chan time.Time
		if asked < maxAsked && ctx.Err() == nil {
			another = time.After(askAnotherAfter)
		}
		select {
		case first := <-results:
			return first.value, first.err
		case <-another:
		}
	}
}

// AskMetadata describes the brokers and the topics, or all topics if none is named. It uses no cache.
func AskMetadata(ctx context.Context, client *kgo.Client, topics ...string) (*kmsg.MetadataResponse, error) {
	return AskAnyBroker(ctx, func() (*kmsg.MetadataResponse, error) {
		request := kmsg.NewPtrMetadataRequest()
		for _, topic := range topics {
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
		}
		return request.RequestWith(ctx, client)
	})
}

// retrying sends a request to one broker, and again if the connection breaks,
// as it does when a slower call of [AskAnyBroker] is cancelled on it.
type retrying struct{ broker *kgo.Broker }

func (r retrying) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return r.broker.RetriableRequest(ctx, request)
}
