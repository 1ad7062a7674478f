package servers_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestKafkaKeepsRecordsThroughStopAndKill(t *testing.T) {
	kafka, err := servers.StartKafka(t.Context(), servers.KafkaConfig{
		Listeners:  []servers.KafkaListener{{Name: "SECURE", Protocol: "SASL_PLAINTEXT"}},
		FormatArgs: []string{"--add-scram", "SCRAM-SHA-256=[name=app,password=secret]"},
		Properties: []string{
			"sasl.enabled.mechanisms=SCRAM-SHA-256",
			"listener.name.secure.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
		},
	})
	require.NoError(t, err)
	closeAtEnd(t, kafka)
	cluster := testenv.Cluster(kafka.Brokers())
	cluster.CreateTopic(t, "kept", 1)

	secure := testenv.Cluster{kafka.Addr("SECURE")}.Client(t, kgo.SASL(scram.Auth{User: "app", Pass: "secret"}.AsSha256Mechanism()))
	require.NoError(t, secure.ProduceSync(t.Context(), &kgo.Record{Topic: "kept", Value: []byte("before the stop")}).FirstErr())
	require.NoError(t, kafka.Stop())
	require.NoError(t, kafka.Start(t.Context()))
	cluster.Produce(t, &kgo.Record{Topic: "kept", Value: []byte("before the kill")})
	require.NoError(t, kafka.Kill())
	require.NoError(t, kafka.Start(t.Context()))

	records := cluster.Consume(t, "kept", 2)
	require.Equal(t, "before the stop", string(records[0].Value))
	require.Equal(t, "before the kill", string(records[1].Value))
}

func TestJavaToolsWriteAndRead(t *testing.T) {
	target := []string{"--bootstrap-server", strings.Join(testenv.Brokers(t), ","), "--topic", testenv.Topic(t, 1)}
	producer, err := servers.KafkaTool(t.Context(), servers.ConsoleProducer, target...)
	require.NoError(t, err)
	producer.Stdin, producer.Stderr = strings.NewReader("hello\n"), t.Output()
	require.NoError(t, producer.Run())

	consumer, err := servers.KafkaTool(t.Context(), servers.ConsoleConsumer,
		append(target, "--from-beginning", "--max-messages", "1", "--timeout-ms", "90000")...)
	require.NoError(t, err)
	consumer.Stderr = t.Output()
	output, err := consumer.Output()
	require.NoError(t, err)
	require.Equal(t, "hello\n", string(output))
}
