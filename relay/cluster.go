package relay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/kafka"
)

// askNextAfter is how long a broker has a question to itself, before the next is asked too.
const askNextAfter = 200 * time.Millisecond

var errSilent = errors.New("the broker does not answer")

// cluster asks Kafka questions that any broker can answer, and knows which brokers are
// silent. It has a client for each broker, because one client for all of them waits
// ten seconds whenever it happens to ask a frozen one. It is safe for concurrent use.
type cluster struct {
	config   Config
	dial     dialFunc // as KafkaOptions set it up
	lifetime context.Context
	end      context.CancelFunc
	pings    sync.WaitGroup

	mu        sync.Mutex
	addresses []string // the seeds, and the brokers of the last metadata
	clients   map[string]*kgo.Client
	pinged    map[string]*ping // those not yet answered
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

type ping struct {
	sent time.Time
	done chan struct{}
}

func newCluster(ctx context.Context, config Config) (*cluster, error) {
	client, err := config.newClient()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	c := &cluster{config: config, addresses: config.Brokers, clients: map[string]*kgo.Client{}, pinged: map[string]*ping{}}
	c.dial, _ = client.OptValue(kgo.Dialer).(dialFunc)
	c.lifetime, c.end = context.WithCancel(context.WithoutCancel(ctx))
	return c, nil
}

func (c *cluster) close() {
	c.end()
	c.pings.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, client := range c.clients {
		client.Close()
	}
}

// newClient returns a client that does not wait for a silent broker, but turns to another.
func (c *cluster) newClient(more ...kgo.Opt) (*kgo.Client, error) {
	return c.config.newClient(append(more, kgo.DialTLSConfig(nil), // dial does TLS already
		kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			if c.isSilent(address) {
				return nil, &net.OpError{Op: "dial", Net: network, Err: errSilent}
			}
			return c.dial(ctx, network, address)
		}))...)
}

// reach fails unless some broker answers.
func (c *cluster) reach(ctx context.Context) error {
	if _, err := c.metadata(ctx, nil, false); err != nil {
		return fmt.Errorf("reach Kafka: %w", err)
	}
	return nil
}

// checkVersion is for the start only, since it lists every topic.
func (c *cluster) checkVersion(ctx context.Context) error {
	c.pingAll(ctx)
	client, err := c.newClient()
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, c.config.PublishTimeout)
	defer cancel()
	return kafka.CheckVersion(ctx, client)
}

// metadata describes the topics. Only with create can it make one, and then only if KafkaOptions allow it.
func (c *cluster) metadata(ctx context.Context, topics []string, create bool) (*kmsg.MetadataResponse, error) {
	response, err := askAny[*kmsg.MetadataResponse](ctx, c, func() kmsg.Request { return metadataRequest(topics, create) })
	if err != nil {
		return nil, err
	}
	addresses := slices.Clone(c.config.Brokers)
	for _, broker := range response.Brokers {
		addresses = append(addresses, addressOf(broker.Host, broker.Port))
	}
	slices.Sort(addresses)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addresses = slices.Compact(addresses)
	maps.DeleteFunc(c.clients, func(address string, client *kgo.Client) bool {
		gone := !slices.Contains(c.addresses, address)
		if gone {
			go client.Close()
		}
		return gone
	})
	return response, nil
}

func metadataRequest(topics []string, create bool) *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = create
	request.Topics = make([]kmsg.MetadataRequestTopic, len(topics)) // nil would mean all
	for i := range topics {
		request.Topics[i].Topic = &topics[i]
	}
	return request
}

func addressOf(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// askAny returns the first answer. It asks one broker after another, without waiting long for any.
func askAny[R kmsg.Response](ctx context.Context, c *cluster, request func() kmsg.Request) (R, error) {
	type answer struct {
		response R
		err      error
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.PublishTimeout)
	defer cancel()
	addresses := c.responsiveFirst()
	answers := make(chan answer, len(addresses))
	var last answer
	for asked, failed := 0, 0; failed < len(addresses); {
		var slow <-chan time.Time
		if asked < len(addresses) {
			go func(address string) {
				response, err := ask[R](ctx, c, address, request())
				answers <- answer{response, err}
			}(addresses[asked])
			asked, slow = asked+1, time.After(askNextAfter)
		}
		select {
		case next := <-answers:
			if next.err == nil {
				return next.response, nil
			}
			if failed++; kafka.Refused(last.err) == nil { // a refused login says more than a broker that is down
				last = next
			}
		case <-slow:
			c.ping(addresses[asked-1])
		}
	}
	return last.response, last.err
}

// ask sends a request to one broker. It tries twice, since a connection that has been closed is found out only by using it.
func ask[R kmsg.Response](ctx context.Context, c *cluster, address string, request kmsg.Request) (response R, err error) {
	for range 2 {
		var client *kgo.Client
		if client, err = c.clientOf(address); err == nil {
			response, err = requestFromSeed[R](ctx, client, request)
		}
		if err == nil || ctx.Err() != nil {
			break
		}
	}
	return response, err
}

// requestFromSeed returns as soon as ctx ends, which the client does not while it sets a connection up.
func requestFromSeed[R kmsg.Response](ctx context.Context, client *kgo.Client, request kmsg.Request) (none R, err error) {
	var response kmsg.Response
	done := make(chan error, 1)
	go func() {
		var err error
		response, err = client.SeedBrokers()[0].Request(ctx, request)
		done <- err
	}()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return none, err
	}
	typed, ok := response.(R)
	if !ok {
		return none, fmt.Errorf("the answer to %s is a %T", kmsg.NameForKey(request.Key()), response)
	}
	return typed, nil
}

func (c *cluster) clientOf(address string) (client *kgo.Client, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.lifetime.Err(); err != nil {
		return nil, err
	}
	if client = c.clients[address]; client == nil {
		if client, err = c.config.newClient(kgo.SeedBrokers(address)); err == nil {
			c.clients[address] = client
		}
	}
	return client, err
}

// responsiveFirst shuffles the brokers, so that one with stale metadata is not always believed.
func (c *cluster) responsiveFirst() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var responsive, doubtful []string
	for _, i := range rand.Perm(len(c.addresses)) {
		if address := c.addresses[i]; c.pinged[address] == nil {
			responsive = append(responsive, address)
		} else {
			doubtful = append(doubtful, address)
		}
	}
	return append(responsive, doubtful...)
}

// ping asks a broker until it answers or refuses. Meanwhile it soon counts as silent.
func (c *cluster) ping(address string) *ping {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.pinged[address]; p != nil {
		return p
	}
	p := &ping{sent: time.Now(), done: make(chan struct{})}
	c.pinged[address] = p
	c.pings.Go(func() {
		defer close(p.done)
		for c.timesOut(address) {
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.pinged, address)
	})
	return p
}

// timesOut pings a broker with a new client. If that is answered it replaces the old
// one, whose connection can stay silent after the broker is back.
func (c *cluster) timesOut(address string) bool {
	client, err := c.config.newClient(kgo.SeedBrokers(address))
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(c.lifetime, 3*c.config.answerTimeout())
	defer cancel()
	started := time.Now()
	_, err = requestFromSeed[*kmsg.MetadataResponse](ctx, client, metadataRequest(nil, false))
	c.mu.Lock()
	again := err != nil && time.Since(started) > c.config.answerTimeout() && c.lifetime.Err() == nil && slices.Contains(c.addresses, address)
	if err == nil {
		client, c.clients[address] = c.clients[address], client
	}
	c.mu.Unlock()
	if client != nil {
		client.Close()
	}
	return again
}

// pingAll returns once it is known which brokers are silent.
func (c *cluster) pingAll(ctx context.Context) {
	var pings []*ping
	for _, address := range c.responsiveFirst() {
		pings = append(pings, c.ping(address))
	}
	for _, p := range pings {
		select {
		case <-p.done:
		case <-time.After(time.Until(p.sent.Add(c.config.answerTimeout()))):
		case <-ctx.Done():
		}
	}
}

// isSilent reports whether a broker has left a ping unanswered for long, while another has not.
// If all are slow, the cause is the network or this process, and no broker is singled out.
func (c *cluster) isSilent(address string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.pinged[address]
	return p != nil && time.Since(p.sent) >= c.config.answerTimeout() && len(c.pinged) < len(c.addresses)
}
