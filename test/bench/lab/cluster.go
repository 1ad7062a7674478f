package lab

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/harness/servers"
)

// startBrokers starts three, which close with the lab.
func (l *Lab) startBrokers(ctx context.Context) (*servers.KafkaCluster, error) {
	cluster, err := servers.StartKafkaCluster(ctx, servers.KafkaClusterConfig{HeapMB: 512, Logger: l.Logger})
	if err == nil {
		l.Cleanup(func(context.Context) error { return cluster.Close() })
	}
	return cluster, err
}

// Replicated returns a lab of its own, which closes with this one. Its topics have three replicas on
// three brokers, and its PostgreSQL has a synchronous standby.
func (l *Lab) Replicated(ctx context.Context) (*Lab, error) {
	cluster, err := l.startBrokers(ctx)
	if err != nil {
		return nil, err
	}
	pair, err := servers.StartPostgresPair(ctx, servers.PostgresConfig{Version: 18, Settings: settings, Logger: l.Logger})
	if err != nil {
		return nil, err
	}
	l.Cleanup(func(context.Context) error { return pair.Close() })
	config := l.Config
	config.DatabaseURL, config.Brokers = pair.Primary.URL(), cluster.Brokers()
	replicated, err := New(config)
	if err == nil {
		l.Cleanup(func(context.Context) error { return replicated.Close() })
	}
	return replicated, err
}

// StoppedBroker is the one of the cluster's three that is down.
const StoppedBroker = 3

// cluster returns three brokers, of which one has stopped. A write needs two in-sync replicas.
func (l *Lab) cluster(ctx context.Context) (*Kafka, error) {
	return Shared(l, "a Kafka cluster", func(l *Lab) (*Kafka, error) {
		started, err := l.startBrokers(ctx)
		if err != nil {
			return nil, err
		}
		if err := started.Broker(StoppedBroker).Stop(); err != nil {
			return nil, err
		}
		return l.connectKafka([]string{started.Broker(1).Addr(), started.Broker(2).Addr()})
	})
}

// ReplicatedTopic creates a topic on the cluster, with one partition for each list of brokers.
func (l *Lab) ReplicatedTopic(ctx context.Context, replicas [][]int32) (*Topic, error) {
	kafka, err := l.cluster(ctx)
	if err != nil {
		return nil, err
	}
	wanted := kmsg.CreateTopicsRequestTopic{
		Topic: Name(), NumPartitions: -1, ReplicationFactor: -1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "message.timestamp.type", Value: new("LogAppendTime")}},
	}
	for partition, brokers := range replicas {
		wanted.ReplicaAssignment = append(wanted.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(partition), Replicas: brokers})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, wanted)
	response, err := request.RequestWith(ctx, kafka)
	if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	t := &Topic{Name: wanted.Topic, Kafka: kafka}
	return t, l.adopt(ctx, t, int32(len(replicas)))
}
