package kafka_test

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/kafka"
)

func TestAnAddressThatHangsUpIsPassedOver(t *testing.T) {
	t.Parallel()
	balancer, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer balancer.Close()
	go func() {
		for {
			conn, err := balancer.Accept()
			if err != nil {
				return
			}
			_, _ = conn.Read(make([]byte, 1024))
			_ = conn.Close()
		}
	}()
	addresses := testenv.Cluster{balancer.Addr().String(), testenv.Brokers(t)[0]}
	for range 10 { // a client may begin with either
		_, err := kafka.AskMetadata(t.Context(), addresses.Client(t), "any")
		require.NoError(t, err)
	}
}
