package servers

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// kraftProperties mean nothing, or the wrong thing, to a broker on ZooKeeper.
var kraftProperties = []string{"process.roles=", "controller.listener.names=", "controller.quorum.voters="}

func isKRaftProperty(line string) bool {
	return slices.ContainsFunc(kraftProperties, func(prefix string) bool { return strings.HasPrefix(line, prefix) })
}

// startZooKeeper starts one from Kafka's jars, on the port that was chosen for the KRaft controller.
func (k *Kafka) startZooKeeper(ctx context.Context) error {
	addr := k.Addr(controllerListener)
	_, port, err := net.SplitHostPort(addr)
	if err != nil {
		return err
	}
	settings := filepath.Join(k.dir, "zookeeper.properties")
	err = os.WriteFile(settings, fmt.Appendf(nil, "dataDir=%s\nclientPortAddress=%s\nclientPort=%s\nadmin.enableServer=false\nforceSync=no\n",
		filepath.Join(k.dir, "zookeeper"), loopback, port), 0o600)
	if err != nil {
		return err
	}
	k.listeners = slices.DeleteFunc(k.listeners, func(listener KafkaListener) bool { return listener.Name == controllerListener })
	k.Properties = append(k.Properties, "broker.id=1", "zookeeper.connect="+addr)
	k.zooKeeper, err = launch{
		cmd: kafkaTool(context.WithoutCancel(ctx), k.libDir, "org.apache.zookeeper.server.ZooKeeperServerMain", []string{settings}),
		dir: k.dir, log: filepath.Join(k.dir, "zookeeper.log"), kill: syscall.SIGKILL,
		ready: func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
			if err != nil {
				return err
			}
			return conn.Close()
		},
	}.start(ctx)
	if err != nil {
		return fmt.Errorf("start ZooKeeper: %w", err)
	}
	return nil
}
