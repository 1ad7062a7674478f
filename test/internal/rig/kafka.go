package rig

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
)

// Kafka is a broker of one test's own, with a second way in that can be broken.
type Kafka struct {
	*servers.Kafka

	listener  net.Listener
	silent    atomic.Bool
	swallowed atomic.Int64

	mu      sync.Mutex
	clients map[net.Conn]struct{}
}

// StartKafka starts a broker, which is removed when the test ends.
func StartKafka(t testing.TB, config servers.KafkaConfig) *Kafka {
	t.Helper()
	const proxied = "PROXIED"
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	k := &Kafka{listener: listener, clients: map[net.Conn]struct{}{}}
	t.Cleanup(func() {
		_ = listener.Close()
		k.CutAll()
	})
	config.Listeners = append(config.Listeners, servers.KafkaListener{Name: proxied, Protocol: "PLAINTEXT", Advertised: listener.Addr().String()})
	k.Kafka, err = servers.StartKafka(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, k.Close()) })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go k.forward(client, k.Addr(proxied))
		}
	}()
	return k
}

// Proxied sends a process to the broker by the way that can be broken.
func (k *Kafka) Proxied() Option { return Env("KAFKA_BROKERS=" + k.listener.Addr().String()) }

// CutAll closes the proxied connections, and returns how many there were.
func (k *Kafka) CutAll() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	for client := range k.clients {
		_ = client.Close()
	}
	return len(k.clients)
}

// SwallowReplies lets proxied requests reach the broker, and drops its answers until RestoreReplies.
func (k *Kafka) SwallowReplies() { k.silent.Store(true) }

// Swallowed counts the bytes dropped so far.
func (k *Kafka) Swallowed() int64 { return k.swallowed.Load() }

// RestoreReplies ends SwallowReplies, and cuts the connections, which have missed bytes.
func (k *Kafka) RestoreReplies() {
	k.CutAll()
	k.silent.Store(false)
	k.CutAll()
}

func (k *Kafka) forward(client net.Conn, broker string) {
	defer client.Close()
	server, err := net.Dial("tcp", broker)
	if err != nil {
		return
	}
	k.mu.Lock()
	k.clients[client] = struct{}{}
	k.mu.Unlock()
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(replies{k, client}, server)
	k.mu.Lock()
	delete(k.clients, client)
	k.mu.Unlock()
}

type replies struct {
	kafka  *Kafka
	client io.Writer
}

func (r replies) Write(bytes []byte) (int, error) {
	if r.kafka.silent.Load() {
		r.kafka.swallowed.Add(int64(len(bytes)))
		return len(bytes), nil
	}
	return r.client.Write(bytes)
}
