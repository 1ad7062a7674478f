package rig

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/tcpproxy"
)

// Kafka is a broker of one test's own, with a second way in that can be broken.
type Kafka struct {
	*servers.Kafka

	proxy *tcpproxy.Proxy
}

// StartKafka starts a broker, which is removed when the test ends.
func StartKafka(t testing.TB, config servers.KafkaConfig) *Kafka {
	t.Helper()
	const proxied = "PROXIED"
	proxy, err := tcpproxy.Start(t.Context(), "")
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	config.Listeners = append(config.Listeners, servers.KafkaListener{Name: proxied, Protocol: "PLAINTEXT", Advertised: proxy.Addr()})
	broker, err := servers.StartKafka(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, broker.Close()) })
	proxy.Retarget(broker.Addr(proxied))
	return &Kafka{broker, proxy}
}

// Proxied sends a process to the broker by the way that can be broken.
func (k *Kafka) Proxied() Option { return Env("KAFKA_BROKERS=" + k.proxy.Addr()) }

// SwallowReplies lets proxied requests reach the broker, and drops its answers.
func (k *Kafka) SwallowReplies() { k.proxy.DropReplies() }

// Swallowed counts the bytes dropped so far.
func (k *Kafka) Swallowed() int64 { return k.proxy.Dropped() }
