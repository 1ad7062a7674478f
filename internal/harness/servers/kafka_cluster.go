package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/internal/harness/tcpproxy"
)

// KafkaClusterConfig chooses a replicated cluster. Its zero value is usable.
type KafkaClusterConfig struct {
	// HeapMB bounds each broker's heap. The default is 384.
	HeapMB int
	// Properties are lines of every node's server.properties. They override the defaults.
	Properties []string
	// Logger is told of downloads. It may be nil.
	Logger *slog.Logger
}

const (
	clusterSize     = 3
	controllerID    = 100
	proxiedListener = "PROXIED"
)

var clusterDefaults = []string{
	"default.replication.factor=3",
	"min.insync.replicas=2",
	"offsets.topic.replication.factor=3",
	"transaction.state.log.replication.factor=3",
	"transaction.state.log.min.isr=2",
	// A dead or frozen broker loses its partitions after this long.
	"broker.session.timeout.ms=5000",
	"replica.lag.time.max.ms=10000",
	"replica.fetch.backoff.ms=200",
	// Leaders stay where a test put them.
	"auto.leader.rebalance.enable=false",
	"num.network.threads=2",
	"num.io.threads=4",
	"background.threads=2",
	"group.coordinator.threads=1",
	"log.index.size.max.bytes=1048576",
	"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,PROXIED:PLAINTEXT",
}

// KafkaCluster is a throwaway Apache Kafka cluster of three brokers, with
// replication 3 and min.insync.replicas 2. Its controller is a fourth process,
// which outlives any fault of theirs.
type KafkaCluster struct {
	controller *Kafka
	brokers    []*KafkaBroker
}

// KafkaBroker is one broker of a KafkaCluster. Different brokers may be stopped
// and started at the same time.
type KafkaBroker struct {
	// ID is 1, 2 or 3.
	ID int32
	// Proxy carries this broker's connections from the clients that were given
	// KafkaCluster.ProxiedBrokers. Replication does not pass through it.
	Proxy *tcpproxy.Proxy

	node *Kafka
}

// StartKafkaCluster creates a cluster and returns when every broker serves
// clients. The context bounds the start, not the cluster's life: call Close.
func StartKafkaCluster(ctx context.Context, config KafkaClusterConfig) (*KafkaCluster, error) {
	c := new(KafkaCluster)
	if err := c.start(ctx, config); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *KafkaCluster) start(ctx context.Context, config KafkaClusterConfig) error {
	var err error
	if c.controller, err = newNode(ctx, config, controllerID, "controller"); err != nil {
		return err
	}
	quorum := c.controller.Addr(controllerListener)
	voters := fmt.Sprintf("controller.quorum.voters=%d@%s", controllerID, quorum)
	c.controller.Properties = append(c.controller.Properties, voters)
	c.controller.listeners = []KafkaListener{{Name: controllerListener}}
	c.controller.ready = func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", quorum)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	for id := int32(1); id <= clusterSize; id++ {
		if err := c.addBroker(ctx, config, id, voters); err != nil {
			return err
		}
	}
	if err := c.controller.format(ctx, nil); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.controller.Start(ctx) })
	for _, broker := range c.brokers {
		group.Go(func() error { return broker.Start(ctx) })
	}
	return group.Wait()
}

func newNode(ctx context.Context, config KafkaClusterConfig, id int32, role string) (*Kafka, error) {
	archive, err := classArchive(ctx, config.Logger)
	if err != nil {
		return nil, err
	}
	node, err := newKafka(ctx, KafkaConfig{
		HeapMB: cmp.Or(config.HeapMB, 384), Logger: config.Logger,
		Listeners:  []KafkaListener{{Name: proxiedListener}},
		Properties: slices.Concat(clusterDefaults, []string{fmt.Sprintf("node.id=%d", id), "process.roles=" + role}, config.Properties),
	})
	if err != nil {
		return nil, err
	}
	node.jvmFlags = slices.Concat(node.jvmFlags, quickStart, []string{"-XX:SharedArchiveFile=" + archive})
	return node, nil
}

// Verifying Kafka's own classes takes a large part of each start.
var quickStart = []string{"-Xms128m", "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"}

// classArchive returns a file of the classes that a node loads, made on first
// use, which saves a third of each start. A JVM that cannot use it ignores it.
func classArchive(ctx context.Context, log *slog.Logger) (string, error) {
	const name = "classes.jsa"
	dir, err := cached(ctx, log, "kafka-classes-"+KafkaVersion, func(dir string) error {
		node, err := newKafka(ctx, KafkaConfig{Logger: log})
		if err != nil {
			return err
		}
		node.jvmFlags = slices.Concat(node.jvmFlags, quickStart, []string{"-XX:ArchiveClassesAtExit=" + filepath.Join(dir, name)})
		if err = errors.Join(os.Mkdir(dir, 0o755), node.format(ctx, nil)); err == nil {
			err = node.Start(ctx)
		}
		return errors.Join(err, node.Stop(), node.Close())
	})
	return filepath.Join(dir, name), err
}

func (c *KafkaCluster) addBroker(ctx context.Context, config KafkaClusterConfig, id int32, voters string) error {
	node, err := newNode(ctx, config, id, "broker")
	if err != nil {
		return err
	}
	proxy, err := tcpproxy.Start(ctx, node.Addr(proxiedListener))
	if err != nil {
		return errors.Join(err, node.Close())
	}
	broker := &KafkaBroker{ID: id, Proxy: proxy, node: node}
	c.brokers = append(c.brokers, broker)
	node.Properties = append(node.Properties, voters)
	node.listeners = []KafkaListener{{Name: plainListener}, {Name: proxiedListener, Advertised: proxy.Addr()}}
	node.ready = broker.ping

	// A broker needs only this file of what "kafka-storage format" writes, which saves starting a JVM.
	data := filepath.Join(node.dir, "data")
	if err := os.Mkdir(data, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(data, "meta.properties"), fmt.Appendf(nil, "version=1\ncluster.id=%s\nnode.id=%d\n", clusterID, id), 0o600)
}

// Brokers returns the brokers' addresses.
func (c *KafkaCluster) Brokers() []string {
	var addresses []string
	for _, broker := range c.brokers {
		addresses = append(addresses, broker.Addr())
	}
	return addresses
}

// ProxiedBrokers returns addresses that lead a client to each broker through its Proxy.
func (c *KafkaCluster) ProxiedBrokers() []string {
	var addresses []string
	for _, broker := range c.brokers {
		addresses = append(addresses, broker.Proxy.Addr())
	}
	return addresses
}

// Broker returns the broker with an ID of 1, 2 or 3.
func (c *KafkaCluster) Broker(id int32) *KafkaBroker { return c.brokers[id-1] }

// Restore thaws and starts whichever brokers need it.
func (c *KafkaCluster) Restore(ctx context.Context) error {
	var group errgroup.Group
	for _, broker := range c.brokers {
		group.Go(func() error {
			if broker.node.process.running() {
				return broker.Thaw()
			}
			return broker.Start(ctx)
		})
	}
	return group.Wait()
}

// Close ends every node and removes its data.
func (c *KafkaCluster) Close() error {
	var errs []error
	for _, broker := range c.brokers {
		broker.Proxy.Close()
		errs = append(errs, broker.node.Close())
	}
	if c.controller != nil {
		errs = append(errs, c.controller.Close())
	}
	return errors.Join(errs...)
}

// Start starts a stopped broker again on its data and ports. It returns when
// the broker serves clients, which is before its replicas are in sync.
func (b *KafkaBroker) Start(ctx context.Context) error { return b.node.Start(ctx) }

// Stop shuts the broker down cleanly, after it has handed its partitions over.
func (b *KafkaBroker) Stop() error { return b.node.Stop() }

// Kill ends the broker with SIGKILL. Its partitions get new leaders once the controller misses it.
func (b *KafkaBroker) Kill() error { return b.node.Kill() }

// Freeze halts the broker with SIGSTOP. Its connections stay open, and new ones are accepted.
func (b *KafkaBroker) Freeze() error { return b.node.process.cmd.Process.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen broker go on.
func (b *KafkaBroker) Thaw() error { return b.node.process.cmd.Process.Signal(syscall.SIGCONT) }

// Addr is the broker's own address.
func (b *KafkaBroker) Addr() string { return b.node.Addr(plainListener) }

// LogPath is the broker's log file.
func (b *KafkaBroker) LogPath() string { return b.node.LogPath() }

func (b *KafkaBroker) ping(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr()), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{} // none; nil means all
	metadata, err := request.RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(metadata.Brokers, func(listed kmsg.MetadataResponseBroker) bool { return listed.NodeID == b.ID }) {
		return errors.New("the broker is still fenced")
	}
	return nil
}
