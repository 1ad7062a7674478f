//go:build deploy

package deploy

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/harness/fakeprovider"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
	"github.com/oncepost/oncepost/test/kit"
)

// A role has one name in PostgreSQL and in Kafka.
type role string

const (
	migrator role = "migrator"
	worker   role = "worker"
	api      role = "api"
	relay    role = "relay"
	enqueuer role = "enqueuer"
	operator role = "operator"
	console  role = "console"
	reader   role = "reader"
)

var roles = []role{migrator, worker, api, relay, enqueuer, operator, console, reader}

func (r role) String() string { return "oncepost_" + string(r) }

const (
	deployDir     = "../../deploy/"
	schema        = "once" // not the default, which the Compose stack covers
	commandsTopic = "ledger.commands"
	eventsTopic   = "ledger.events"
	secret        = "test-only"
)

// stack is a PostgreSQL and a Kafka of its own, set up by the files in deploy/.
// The test acts as their administrator, and every process under its role.
type stack struct {
	*rig.Rig
	t        *testing.T
	postgres *servers.Postgres
	kafka    *servers.Kafka
	pool     *pgxpool.Pool
	cluster  testenv.Cluster
	admin    *kadm.Client
	provider *kit.Provider

	apiAddr, tokensFile string
	adminAddrs          map[role]string
	running             map[role]*rig.Process
	sent                int
}

func newStack(t *testing.T) *stack {
	t.Helper()
	s := &stack{
		t: t, apiAddr: rig.FreeAddr(t), tokensFile: filepath.Join(t.TempDir(), "tokens.json"), running: map[role]*rig.Process{},
		adminAddrs: map[role]string{worker: rig.FreeAddr(t), relay: rig.FreeAddr(t), api: rig.FreeAddr(t)},
		provider:   kit.NewProvider(t, fakeprovider.Config{IgnoreKeys: true, NoLookup: true}),
	}
	tokens := fmt.Sprintf(`[{"sha256": "%x", "tenant": "default", "roles": ["write", "approve", "execute"]}]`, sha256.Sum256([]byte(secret)))
	require.NoError(t, os.WriteFile(s.tokensFile, []byte(tokens), 0o600))
	s.startServers()
	s.Rig = rig.New(t, "ONCEPOST_SCHEMA="+schema)

	// Each file runs twice, as it will at the next release.
	for range 2 {
		s.psql(s.postgres.URL(), "roles.sql")
		for _, r := range roles {
			s.exec(fmt.Sprintf("alter role %s password '%s'", r, secret))
		}
		s.run(migrator, rig.LedgerProgram, "migrate")
		s.psql(s.databaseURL(migrator), "grants.sql")
		s.psql(s.databaseURL(migrator), "ledger.sql")
	}
	s.addACLs()
	return s
}

func (s *stack) startServers() {
	var err error
	s.postgres, err = servers.StartPostgres(s.t.Context(), servers.PostgresConfig{Version: 18})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { require.NoError(s.t, s.postgres.Close()) })
	s.pool = testenv.Pool(s.t, s.postgres.URL())
	s.exec("revoke all on database postgres from public")

	logins := ""
	for _, r := range roles {
		logins += fmt.Sprintf(` user_%s="%s"`, r, secret)
	}
	s.kafka, err = servers.StartKafka(s.t.Context(), servers.KafkaConfig{
		Listeners: []servers.KafkaListener{{Name: "ROLES", Protocol: "SASL_PLAINTEXT"}},
		Properties: []string{
			"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users=User:ANONYMOUS", // the plaintext listener, which only the test and the broker use
			"sasl.enabled.mechanisms=PLAIN",
			"listener.name.roles.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required" + logins + ";",
		},
	})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { require.NoError(s.t, s.kafka.Close()) })
	s.cluster = s.kafka.Brokers()
	s.admin = kadm.NewClient(s.cluster.Client(s.t))
	s.cluster.CreateTopic(s.t, commandsTopic, 1)
	s.cluster.CreateTopic(s.t, eventsTopic, 1)
}

func (s *stack) psql(databaseURL, file string) {
	execute(s.t, exec.CommandContext(s.t.Context(), filepath.Join(s.postgres.BinDir(), "psql"),
		"--no-psqlrc", "--set", "schema="+schema, "--file", deployDir+"sql/"+file, databaseURL))
}

// addACLs runs acls.sh on Kafka's own tool.
func (s *stack) addACLs() {
	java, err := servers.KafkaTool(s.t.Context(), "org.apache.kafka.tools.AclCommand")
	require.NoError(s.t, err)
	tool := filepath.Join(s.t.TempDir(), "kafka-acls.sh")
	require.NoError(s.t, os.WriteFile(tool, []byte("#!/bin/sh\nexec '"+strings.Join(java.Args, "' '")+`' "$@"`), 0o700))
	cmd := exec.CommandContext(s.t.Context(), deployDir+"kafka/acls.sh", "--bootstrap-server", s.cluster[0])
	cmd.Env = append(os.Environ(), "KAFKA_ACLS="+tool, "INSTALLATION_ID="+value[string](s, "select id::text from once.installation"))
	execute(s.t, cmd)
}

func execute(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, output)
}

func (s *stack) databaseURL(r role) string {
	address, err := url.Parse(s.postgres.URL())
	require.NoError(s.t, err)
	address.User = url.UserPassword(r.String(), secret)
	return address.String()
}

func (s *stack) as(r role) rig.Option {
	return rig.Env("DATABASE_URL="+s.databaseURL(r), "KAFKA_BROKERS="+s.kafka.Addr("ROLES"),
		"ONCEPOST_KAFKA_SASL=plain", "ONCEPOST_KAFKA_USER="+r.String(), "ONCEPOST_KAFKA_PASSWORD="+secret)
}

func (s *stack) run(r role, program rig.Program, args ...string) string {
	s.t.Helper()
	result := s.Run(program, s.as(r), rig.Args(args...))
	require.Zero(s.t, result.ExitCode, "%s as %s:\n%s%s", args, r, result.Stdout, result.Stderr)
	return result.Stdout
}

// runReadOnly runs a command that only reads, as both of the roles that may.
func (s *stack) runReadOnly(args ...string) string {
	s.t.Helper()
	s.run(operator, rig.OncepostProgram, args...)
	return s.run(reader, rig.OncepostProgram, args...)
}

func (s *stack) repair(args ...string) string {
	s.t.Helper()
	return s.run(operator, rig.OncepostProgram, args...)
}

// start replaces the role's process.
func (s *stack) start(r role, options ...rig.Option) *rig.Process {
	s.stop(r)
	program, args := rig.LedgerProgram, []string{"serve", "--listen", s.apiAddr, "--tokens-file", s.tokensFile}
	switch r {
	case relay:
		program, args = rig.OncepostProgram, []string{"relay", "--lease", rig.Lease}
	case worker:
		args = []string{
			"worker", "--session-timeout", rig.SessionTimeout, "--max-attempts", "1", "--max-failures", "2",
			"--provider-url", s.provider.URL, "--provider-key-lifetime", "0", "--no-provider-lookup",
		}
	}
	s.running[r] = s.Start(program, append([]rig.Option{s.as(r), rig.Args(args...), rig.Args("--admin-listen", s.adminAddrs[r])}, options...)...)
	if r == api {
		s.running[r].AwaitLog("serving")
	}
	return s.running[r]
}

func (s *stack) stop(r role) {
	if p := s.running[r]; p != nil && p.Running() {
		p.Terminate()
	}
}

func (s *stack) exec(statement string) {
	s.t.Helper()
	testenv.Exec(s.t, s.pool, statement)
}

func value[T any](s *stack, query string) T {
	s.t.Helper()
	return testenv.Value[T](s.t, s.pool, query)
}

// await waits for an SQL condition, and fails at once if a role is refused meanwhile.
func (s *stack) await(condition string) {
	s.t.Helper()
	testenv.Eventually(s.t, condition, func() bool {
		require.Empty(s.t, s.postgresDenials())
		return value[bool](s, "select coalesce(("+condition+"), false)")
	})
}

// The servers' logs also show refusals that a process only logs, or shrugs off.
func (s *stack) postgresDenials() []string { return s.lines(s.postgres.LogPath(), "permission denied") }
func (s *stack) kafkaDenials() []string    { return s.lines(s.kafka.LogPath(), " is Denied ") }

func (s *stack) lines(path, containing string) (found []string) {
	log, err := os.ReadFile(path)
	require.NoError(s.t, err)
	for line := range strings.Lines(string(log)) {
		if strings.Contains(line, containing) {
			found = append(found, line)
		}
	}
	return found
}
