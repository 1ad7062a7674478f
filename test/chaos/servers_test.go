package chaos_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/pgproxy"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/tcpproxy"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// A file system that can be filled needs a mount namespace.
const canFillDisk = runtime.GOOS == "linux"

// replicated is the servers of one run. The processes reach them through
// proxies, and the test reaches them directly.
type replicated struct {
	postgres *servers.PostgresPair
	// postgresLinks stand for the network, one in front of each ledger's proxy.
	postgresLinks []*tcpproxy.Proxy
	// losingCommits is set while what the primary shows is about to be lost.
	losingCommits bool

	kafka   *servers.KafkaCluster
	cluster testenv.Cluster
}

func (r *run) startServers() {
	config := servers.PostgresConfig{Version: *postgres, Settings: []string{"max_prepared_transactions=4"}}
	if canFillDisk {
		config.DiskMB = 1024 + r.messages/400
	}
	pair, err := servers.StartPostgresPair(r.t.Context(), config)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { require.NoError(r.t, pair.Close()) })
	r.keepLog("postgres-1.log", pair.Primary.LogPath())
	r.keepLog("postgres-2.log", pair.Standby.LogPath())

	kafka, err := servers.StartKafkaCluster(r.t.Context(), servers.KafkaClusterConfig{})
	require.NoError(r.t, err)
	r.t.Cleanup(func() { require.NoError(r.t, kafka.Close()) })
	for _, id := range brokerIDs {
		r.keepLog(fmt.Sprintf("kafka-%d.log", id), kafka.Broker(id).LogPath())
	}
	r.replicated = &replicated{postgres: pair, kafka: kafka, cluster: kafka.Brokers()}
}

func (r *run) keepLog(name, path string) {
	r.t.Cleanup(func() {
		log, err := os.ReadFile(path)
		require.NoError(r.t, err)
		require.NoError(r.t, os.WriteFile(filepath.Join(r.logDir, name), log, 0o644))
	})
}

// addReplicatedLedger makes a ledger with a database and topics of its own. Its
// proxy stands for a virtual IP, which a promotion moves.
func (r *run) addReplicatedLedger(transactional bool) *ledger {
	name := relayKind(transactional)
	testenv.Exec(r.t, testenv.Pool(r.t, r.postgres.URL("postgres")), "create database "+name)
	commands, events := name+".commands", name+".events"
	r.cluster.CreateTopic(r.t, commands, partitions)
	r.cluster.CreateTopic(r.t, events, partitions)

	proxy, err := pgproxy.Start(r.primaryURL(name))
	require.NoError(r.t, err)
	r.t.Cleanup(proxy.Close)
	address, err := url.Parse(proxy.URL())
	require.NoError(r.t, err)
	link, err := tcpproxy.Start(r.t.Context(), address.Host)
	require.NoError(r.t, err)
	r.t.Cleanup(link.Close)
	r.postgresLinks, address.Host = append(r.postgresLinks, link), link.Addr()

	l := r.addLedger(rig.NewLedgerOn(r.t, r.postgres.URL(name), r.cluster, commands, events), transactional,
		rig.Env("DATABASE_URL="+address.String(), "KAFKA_BROKERS="+strings.Join(r.kafka.ProxiedBrokers(), ",")))
	l.proxy = proxy
	require.NoError(r.t, os.Symlink(l.LogDir(), filepath.Join(r.logDir, name)))
	return l
}

func (r *run) primaryURL(database string) string {
	return strings.Replace(r.postgres.Primary.URL(), "/postgres?", "/"+database+"?", 1)
}
