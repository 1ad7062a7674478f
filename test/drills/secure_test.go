package drills

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

const (
	kafkaPassword = "right-s3cret"
	wrongPassword = "wrong-s3cret"
)

// secured is a Kafka with listeners that demand a login or a certificate, and a
// PostgreSQL that demands TLS.
type secured struct {
	authority *certificate
	caFile    string
	kafka     *servers.Kafka
	database  *url.URL // with the password
}

func startSecured(t *testing.T) *secured {
	t.Helper()
	s := &secured{authority: issue(t, "authority", nil)}
	s.caFile = file(t, s.authority.certPEM)
	server := issue(t, "server", s.authority)
	const login, module = "listener.name.login.", "sasl.jaas.config=org.apache.kafka.common.security."
	var err error
	s.kafka, err = servers.StartKafka(t.Context(), servers.KafkaConfig{
		Listeners: []servers.KafkaListener{{Name: "LOGIN", Protocol: "SASL_SSL"}, {Name: "MUTUAL", Protocol: "SSL"}},
		Properties: []string{
			"ssl.keystore.type=PEM", "ssl.keystore.location=" + file(t, slices.Concat(server.keyPEM, server.certPEM)),
			"ssl.truststore.type=PEM", "ssl.truststore.location=" + s.caFile,
			"listener.name.mutual.ssl.client.auth=required",
			login + "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
			login + "plain." + module + `plain.PlainLoginModule required user_app="` + kafkaPassword + `";`,
			login + "scram-sha-256." + module + "scram.ScramLoginModule required;",
			login + "scram-sha-512." + module + "scram.ScramLoginModule required;",
			login + "oauthbearer." + module + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
			login + "oauthbearer.connections.max.reauth.ms=3600000", // so that a session ends with its token
		},
		FormatArgs: []string{
			"--add-scram", "SCRAM-SHA-256=[name=app,password=" + kafkaPassword + "]",
			"--add-scram", "SCRAM-SHA-512=[name=app,password=" + kafkaPassword + "]",
		},
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.kafka.Close()) })

	postgres, err := servers.StartPostgres(t.Context(), servers.PostgresConfig{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, postgres.Close()) })
	require.NoError(t, postgres.Stop())
	postgres.Settings = []string{"ssl=on"}
	for setting, content := range map[string][]byte{
		"ssl_cert_file": server.certPEM, "ssl_key_file": server.keyPEM, "hba_file": []byte("hostssl all all 127.0.0.1/32 scram-sha-256\n"),
	} {
		path, err := postgres.WriteFile(setting, content)
		require.NoError(t, err)
		postgres.Settings = append(postgres.Settings, setting+"="+path)
	}
	require.NoError(t, postgres.Start(t.Context()))
	s.database, err = url.Parse(postgres.URL())
	require.NoError(t, err)
	s.database.RawQuery = "sslmode=verify-full&sslrootcert=" + s.caFile
	return s
}

// ledger is watched by the test through the plaintext listener.
func (s *secured) ledger(t *testing.T) *rig.Ledger {
	t.Helper()
	database, name := *s.database, testenv.Name(t, "drill")
	_, err := testenv.Pool(t, database.String()).Exec(t.Context(), "create database "+name)
	require.NoError(t, err)
	database.Path = "/" + name
	cluster := testenv.Cluster(s.kafka.Brokers())
	cluster.CreateTopic(t, name+".commands", 1)
	cluster.CreateTopic(t, name+".events", 1)
	l := rig.NewLedgerOn(t, database.String(), cluster, name+".commands", name+".events")
	l.Open("a")
	return l
}

func (s *secured) through(listener string, args ...string) []string {
	return append([]string{"--brokers", s.kafka.Addr(listener), "--kafka-ca-file", s.caFile}, args...)
}

func (s *secured) login(t *testing.T, mechanism, password string) []string {
	t.Helper()
	return s.through("LOGIN", "--kafka-sasl", mechanism, "--kafka-user", "app", "--kafka-password-file", file(t, password+"\n"))
}

func (s *secured) presenting(t *testing.T, client *certificate) []string {
	t.Helper()
	return s.through("MUTUAL", "--kafka-cert-file", file(t, client.certPEM), "--kafka-key-file", file(t, client.keyPEM))
}

// token is an unsigned JWT, which Kafka's default validator takes until it expires.
func token(lifetime time.Duration) string {
	claims := fmt.Appendf(nil, `{"sub":"app","exp":%d}`, time.Now().Add(lifetime).Unix())
	return base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + base64.RawURLEncoding.EncodeToString(claims) + ".\n"
}

func TestSecuredServers(t *testing.T) {
	t.Parallel()
	s := startSecured(t)
	for name, args := range map[string][]string{
		"SCRAM-SHA-512": s.login(t, "SCRAM-SHA-512", kafkaPassword), "SCRAM-SHA-256": s.login(t, "scram-sha-256", kafkaPassword),
		"PLAIN": s.login(t, "plain", kafkaPassword), "a client certificate": s.presenting(t, issue(t, "app", s.authority)),
	} {
		t.Run("the whole path runs with "+name, func(t *testing.T) { wholePathRuns(t, s, args) })
	}
	t.Run("a renewed token needs no restart", func(t *testing.T) { renewedTokenIsRead(t, s) })
	t.Run("a wrong secret or certificate is named", func(t *testing.T) { wrongSettingsAreNamed(t, s) })
}

func wholePathRuns(t *testing.T, s *secured, args []string) {
	l := s.ledger(t)
	l.Send(credit("m-1", "a", 30))
	debug := rig.Args(append([]string{"--log-level", "debug"}, args...)...)
	worker, relay := l.Worker(debug), l.Relay(debug, rig.Admin())
	relay.AwaitReady()
	l.Verify()
	require.Equal(t, rig.Account{Balance: 30, Version: 1}, l.Accounts()["a"])
	require.Contains(t, l.MustRun(rig.OncepostProgram, append([]string{"status", "--json"}, args...)...), `"lag":0`)
	databasePassword, _ := s.database.User.Password()
	require.NotContains(t, worker.Log()+relay.Log(), kafkaPassword)
	require.NotContains(t, worker.Log()+relay.Log(), databasePassword)
}

func renewedTokenIsRead(t *testing.T, s *secured) {
	l, tokenFile := s.ledger(t), file(t, "")
	renew := func(token string) { require.NoError(t, os.Rename(file(t, token), tokenFile)) }
	bearer := func(path string) rig.Option {
		return rig.Args(s.through("LOGIN", "--kafka-sasl", "oauthbearer", "--kafka-token-file", path)...)
	}
	const brief = 8 * time.Second
	last := token(brief)
	renew(last)
	l.Send(credit("m-1", "a", 1))
	worker, relay := l.Worker(bearer(tokenFile)), l.Relay(bearer(tokenFile))
	testenv.Eventually(t, "the first event", func() bool {
		last = token(brief)
		renew(last)
		return l.End(l.EventsTopic) > 0
	})
	renew(token(time.Hour))
	expired := file(t, last)
	testenv.Eventually(t, "every earlier token to be refused", func() bool {
		return strings.Contains(l.Run(rig.OncepostProgram, rig.Args("doctor"), bearer(expired)).Stdout, "the password or token")
	})
	l.Send(credit("m-2", "a", 2))
	l.Verify()
	require.Equal(t, rig.Account{Balance: 3, Version: 2}, l.Accounts()["a"])
	require.True(t, worker.Running() && relay.Running())
}

func wrongSettingsAreNamed(t *testing.T, s *secured) {
	l := s.ledger(t)
	l.Send(credit("m-1", "a", 1))
	stranger := issue(t, "another authority", nil)
	strangerFile, right := file(t, stranger.certPEM), s.login(t, "scram-sha-512", kafkaPassword)
	for _, c := range []struct {
		name, cause string
		args        []string
	}{
		{"Kafka password", "check the user and the password", s.login(t, "scram-sha-512", wrongPassword)},
		{"Kafka token", "the password or token", s.through("LOGIN", "--kafka-sasl", "oauthbearer", "--kafka-token-file", file(t, token(-time.Hour)))},
		{"Kafka CA", "TLS certificate is not trusted", slices.Concat(right, []string{"--kafka-ca-file", strangerFile})},
		{"client certificate", "client certificate", s.presenting(t, issue(t, "app", stranger))},
		{"no client certificate", "client certificate", s.through("MUTUAL")},
		{"no TLS", "TLS", []string{"--brokers", s.kafka.Addr("MUTUAL")}},
		{"no login", "SASL", s.through("LOGIN")},
		{"PostgreSQL password", "password authentication failed", slices.Concat(right, []string{"--database-password-file", file(t, wrongPassword)})},
		{"PostgreSQL CA", "certificate signed by unknown authority", slices.Concat(right, []string{"--database-url", strings.Replace(l.DatabaseURL, s.caFile, strangerFile, 1)})},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := rig.New(t, "DATABASE_URL="+l.DatabaseURL)
			for _, p := range []*rig.Process{
				r.Start(rig.LedgerProgram, rig.Args("worker", "--topic", l.CommandTopic, "--group", l.Group), rig.Args(c.args...)),
				r.Start(rig.OncepostProgram, rig.Args("relay"), rig.Args(c.args...)),
				r.Start(rig.OncepostProgram, rig.Args("doctor"), rig.Args(c.args...)),
			} {
				p.AwaitLog(c.cause)
				require.NotContains(t, p.Log(), wrongPassword)
			}
		})
	}
	require.Zero(t, l.Accounts()["a"])
}
