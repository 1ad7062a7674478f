package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// KafkaConfig chooses a Kafka server. Its zero value is usable.
type KafkaConfig struct {
	// Version is a release of Apache Kafka. The default is KafkaVersion.
	Version string
	// ZooKeeper keeps the cluster's state there and not in KRaft. It is for releases before 4.0.
	ZooKeeper bool
	// HeapMB bounds the JVM's heap. The default is 512.
	HeapMB int
	// FullJIT turns on the optimising compiler: a slower start and a faster
	// broker, for benchmarks.
	FullJIT bool
	// Properties are lines of server.properties. They override the defaults.
	Properties []string
	// Listeners are opened beside the plaintext one.
	Listeners []KafkaListener
	// FormatArgs go to "kafka-storage format", as "--add-scram" and its value.
	FormatArgs []string
	// Logger is told of downloads. It may be nil.
	Logger *slog.Logger
}

// KafkaListener is a further way into the broker.
type KafkaListener struct {
	// Name identifies it in Properties and to Kafka.Addr.
	Name string
	// Protocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.
	Protocol string
	// Advertised is the address that clients are sent to, such as a proxy's.
	// The default is the listener's own.
	Advertised string
}

const (
	plainListener      = "PLAINTEXT"
	controllerListener = "CONTROLLER"
	clusterID          = "b25jZXBvc3QtdGVzdGluZw"
)

var kafkaDefaults = []string{
	"process.roles=broker,controller",
	"node.id=1",
	"controller.listener.names=" + controllerListener,
	"inter.broker.listener.name=" + plainListener,
	"auto.create.topics.enable=false",
	"group.initial.rebalance.delay.ms=0",
	"group.min.session.timeout.ms=500",
	"offsets.topic.num.partitions=1",
	"offsets.topic.replication.factor=1",
	"transaction.state.log.num.partitions=1",
	"transaction.state.log.replication.factor=1",
	"transaction.state.log.min.isr=1",
	"share.coordinator.state.topic.num.partitions=1",
	"share.coordinator.state.topic.replication.factor=1",
	"share.coordinator.state.topic.min.isr=1",
	"broker.heartbeat.interval.ms=500",
	"log.cleaner.dedupe.buffer.size=8388608",
	"log.segment.delete.delay.ms=1000",
}

// Kafka is a throwaway Apache Kafka cluster of one node.
type Kafka struct {
	// Properties may be changed. They take effect at the next Start.
	Properties []string

	jvmFlags  []string
	listeners []KafkaListener
	addresses map[string]string // by listener name
	libDir    string
	dir       string
	ready     func(context.Context) error
	process   *process
	zooKeeper *process // nil with KRaft
}

// StartKafka creates a cluster and returns when it serves clients. It needs
// Java 17 or later, and Maven on first use. The context bounds the start, not
// the server's life: call Close.
func StartKafka(ctx context.Context, config KafkaConfig) (*Kafka, error) {
	k, err := newKafka(ctx, config)
	if err != nil {
		return nil, err
	}
	if config.ZooKeeper {
		err = k.startZooKeeper(ctx)
	} else {
		err = k.format(ctx, config.FormatArgs)
	}
	if err == nil {
		err = k.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, k.Close())
	}
	return k, nil
}

// newKafka chooses a node's ports and directory.
func newKafka(ctx context.Context, config KafkaConfig) (*Kafka, error) {
	if _, err := exec.LookPath("java"); err != nil {
		return nil, fmt.Errorf("start Kafka: %w; install Java 17 or later", err)
	}
	k := &Kafka{
		Properties: slices.Clone(config.Properties),
		jvmFlags:   []string{fmt.Sprintf("-Xmx%dm", cmp.Or(config.HeapMB, 512)), "-Dorg.slf4j.simpleLogger.showDateTime=true"},
		listeners: append([]KafkaListener{
			{Name: plainListener, Protocol: "PLAINTEXT"}, {Name: controllerListener, Protocol: "PLAINTEXT"},
		}, config.Listeners...),
		addresses: map[string]string{},
	}
	if !config.FullJIT {
		k.jvmFlags = append(k.jvmFlags, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
	}
	var err error
	if k.libDir, err = kafkaLibDir(ctx, cmp.Or(config.Version, KafkaVersion), config.Logger); err != nil {
		return nil, err
	}
	for _, listener := range k.listeners {
		port, err := FreePort(ctx)
		if err != nil {
			return nil, err
		}
		k.addresses[listener.Name] = address(port)
	}
	if k.dir, err = os.MkdirTemp("", "oncepost-kafka-"); err != nil {
		return nil, err
	}
	k.ready = k.ping
	return k, nil
}

func (k *Kafka) format(ctx context.Context, args []string) error {
	properties, err := k.writeProperties()
	if err != nil {
		return err
	}
	return run(kafkaTool(ctx, k.libDir, "kafka.tools.StorageTool", append([]string{"format", "--cluster-id", clusterID, "--config", properties}, args...)))
}

func (k *Kafka) writeProperties() (string, error) {
	var bound, advertised, protocols []string
	for _, listener := range k.listeners {
		addr := k.Addr(listener.Name)
		bound = append(bound, listener.Name+"://"+addr)
		advertised = append(advertised, listener.Name+"://"+cmp.Or(listener.Advertised, addr))
		protocols = append(protocols, listener.Name+":"+listener.Protocol)
	}
	lines := slices.Concat(kafkaDefaults, []string{
		"log.dirs=" + filepath.Join(k.dir, "data"),
		"controller.quorum.voters=1@" + k.Addr(controllerListener),
		"listeners=" + strings.Join(bound, ","),
		"advertised.listeners=" + strings.Join(advertised, ","),
		"listener.security.protocol.map=" + strings.Join(protocols, ","),
	}, k.Properties)
	if k.zooKeeper != nil {
		lines = slices.DeleteFunc(lines, isKRaftProperty)
	}
	path := filepath.Join(k.dir, "server.properties")
	return path, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

// Start starts a stopped server again on its data and ports.
func (k *Kafka) Start(ctx context.Context) error {
	if k.process.running() {
		return errRunning
	}
	properties, err := k.writeProperties()
	if err != nil {
		return err
	}
	k.process, err = launch{
		cmd: java(context.WithoutCancel(ctx), k.libDir, slices.Concat(k.jvmFlags, []string{"kafka.Kafka", properties})),
		dir: k.dir, log: k.LogPath(), kill: syscall.SIGKILL, ready: k.ready,
	}.start(ctx)
	if err != nil {
		return fmt.Errorf("start Kafka: %w", err)
	}
	return nil
}

func (k *Kafka) ping(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Brokers()...), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client.SeedBrokers()[0])
	if err == nil && len(metadata.Brokers) == 0 {
		return errors.New("the broker is still fenced")
	}
	return err
}

// Stop shuts the server down cleanly. The data stays.
func (k *Kafka) Stop() error { return k.process.stop(syscall.SIGTERM) }

// Kill ends the server with SIGKILL. The data stays.
func (k *Kafka) Kill() error { return k.process.stop(syscall.SIGKILL) }

// Close ends the server and removes its data.
func (k *Kafka) Close() error {
	return errors.Join(k.Kill(), k.zooKeeper.stop(syscall.SIGKILL), os.RemoveAll(k.dir))
}

// Brokers returns the plaintext listener's address.
func (k *Kafka) Brokers() []string { return []string{k.Addr(plainListener)} }

// Addr returns the address that the named listener is bound to.
func (k *Kafka) Addr(listener string) string { return k.addresses[listener] }

// LogPath is the server's log file.
func (k *Kafka) LogPath() string { return filepath.Join(k.dir, "kafka.log") }
