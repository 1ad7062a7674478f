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
// the first answer. franz-go waits ten seconds or more for a broker that has gone
// silent, and gives up on a load balancer that hangs up for a dead one. But it
// sends each request to the next broker in turn, so the request is repeated when
// a call is slow or fails. The slower calls end with ctx.
func AskAnyBroker[T any](ctx context.Context, ask func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	results := make(chan result, maxAsked)
	var failed result
	for asked, ended := 0, 0; ; {
		var slow <-chan time.Time
		if asked == 0 || asked < maxAsked && ctx.Err() == nil {
			asked, slow = asked+1, time.After(askAnotherAfter)
			go func() {
				value, err := ask()
				results <- result{value, err}
			}()
		}
		if ended == asked {
			return failed.value, failed.err
		}
		select {
		case r := <-results:
			if r.err == nil || Refused(r.err) != nil {
				return r.value, r.err
			}
			if ended++; failed.err == nil {
				failed = r // later ones may only say that ctx ended
			}
		case <-slow:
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

// Ping succeeds if any broker answers. franz-go's own waits for each in turn, a silent one included.
func Ping(ctx context.Context, client *kgo.Client) error {
	_, err := AskAnyBroker(ctx, func() (*kmsg.MetadataResponse, error) {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = []kmsg.MetadataRequestTopic{} // none; nil means all
		return request.RequestWith(ctx, client)
	})
	return err
}

// retrying sends a request to one broker, and again if the connection breaks,
// as it does when a slower call of [AskAnyBroker] is cancelled on it.
type retrying struct{ broker *kgo.Broker }

func (r retrying) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return r.broker.RetriableRequest(ctx, request)
}
