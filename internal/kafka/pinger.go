package kafka

import (
	"context"
	"net"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl"
)

// Pinger reaches a cluster as another client does, for health checks.
type Pinger struct{ options []kgo.Opt }

// NewPinger keeps only the options that connect and log in. Hooks are left out, since some,
// such as kprom's, cannot serve two clients at once. For that reason too, call it before any client runs.
func NewPinger(brokers []string, options []kgo.Opt) (Pinger, error) {
	configured, err := kgo.NewClient(append([]kgo.Opt{kgo.ClientID("oncepost")}, options...)...)
	if err != nil {
		return Pinger{}, err
	}
	defer configured.Close()
	return Pinger{[]kgo.Opt{
		kgo.SeedBrokers(brokers...), kgo.DisableClientMetrics(),
		kgo.ClientID(configured.OptValue(kgo.ClientID).(string)),
		kgo.Dialer(configured.OptValue(kgo.Dialer).(func(context.Context, string, string) (net.Conn, error))),
		kgo.SASL(configured.OptValue(kgo.SASL).([]sasl.Mechanism)...),
		kgo.MaxVersions(configured.OptValue(kgo.MaxVersions).(*kversion.Versions)),
	}}, nil
}

// Open returns a [Ping] on a client of its own, which connects at the first call and closes when ctx ends.
func (p Pinger) Open(ctx context.Context) func(context.Context) error {
	client, err := kgo.NewClient(p.options...)
	if err != nil {
		return func(context.Context) error { return err }
	}
	context.AfterFunc(ctx, client.Close)
	return func(ctx context.Context) error { return Ping(ctx, client) }
}
