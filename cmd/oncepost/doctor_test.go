package main

import (
	"crypto/rand"
	"net/url"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin/doctor"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// finds requires a finding, with its remedy, that matches pattern.
func (s *site) finds(level doctor.Level, pattern string, args ...string) {
	s.t.Helper()
	got := s.run(append([]string{"doctor", "--json"}, args...)...)
	var text string
	for _, finding := range jsonLines[doctor.Finding](s.t, got.out) {
		require.Equal(s.t, finding.Level == doctor.OK, finding.Remedy == "", finding)
		if finding.Level == level {
			text += finding.Check + ": " + finding.Detail + "; " + finding.Remedy + "\n"
		}
	}
	require.Regexp(s.t, pattern, text, got.out+got.err)
	if level == doctor.Fail {
		require.NotZero(s.t, got.status)
	}
}

func TestDoctorPassesASoundDatabaseAndNamesEachFault(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	require.NotContains(t, s.must("doctor", "--for=worker,relay,operator", "--topic", s.topic), "FAIL")
	s.finds(doctor.Fail, "schema: .*oncepost migrate --schema other", "--schema=other")
	s.finds(doctor.Fail, "synchronous_commit is off", "--database-url", s.url+"&synchronous_commit=off")
	s.finds(doctor.Fail, "read-only", "--database-url", s.url+"&default_transaction_read_only=on")
	s.finds(doctor.Fail, "does not exist", "--topic", testenv.Name(t, "missing"))
	s.finds(doctor.Warn, "has one replica", "--topic", s.topic)
	s.finds(doctor.Fail, "min.insync.replicas is 2", "--topic", testenv.Topic(t, 1, "min.insync.replicas=2"))
	s.finds(doctor.Warn, "max.message.bytes is 5000", "--topic", testenv.Topic(t, 1, "max.message.bytes=5000"))
	s.refuses("1 warning", "doctor", "--strict", "--topic", s.topic)

	old, err := s.pool.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	require.NoError(t, err)
	defer old.Rollback(t.Context())
	_, err = old.Exec(t.Context(), `select from applied`)
	require.NoError(t, err)
	s.finds(doctor.Warn, "vacuum: session .* has held a snapshot", "--snapshot-age=1us")
}

func TestDoctorListsMissingGrants(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	role, password := testenv.Name(t, "role"), rand.Text()
	s.exec("create role " + role + " login password '" + password + "'")
	defer s.exec("drop owned by " + role + "; drop role " + role)
	limited, err := url.Parse(s.url)
	require.NoError(t, err)
	limited.User = url.UserPassword(role, password)
	as := "--database-url=" + limited.String()

	s.finds(doctor.Fail, "can do none of", as)
	s.finds(doctor.Fail, "grant it INSERT on outbox; USAGE on the schema", as, "--for=enqueue")
	s.exec("grant usage on schema oncepost to " + role + "; grant insert on oncepost.outbox to " + role)
	s.finds(doctor.OK, "can do: enqueue; not: ", as)

	s.exec("revoke insert on oncepost.outbox from " + role + "; grant select on all tables in schema oncepost to " + role)
	require.Contains(t, s.must("doctor", as), "can do: read; not: ")
	s.must("status", as)
	s.finds(doctor.Fail, `lacks what the job "operator" needs`, as, "--for=operator")
	s.finds(doctor.Fail, "EXECUTE on fire_timers", as, "--for=relay")
}

func TestDoctorKnowsAReplicaAndAServerWithoutFsync(t *testing.T) {
	t.Parallel()
	primary, err := servers.StartPostgres(t.Context(), servers.PostgresConfig{Settings: []string{"fsync=off"}})
	require.NoError(t, err)
	defer primary.Close()
	s := &site{t: t, url: primary.URL()}
	s.must("migrate")
	s.finds(doctor.Fail, "fsync is off")
	standby, err := primary.Standby(t.Context())
	require.NoError(t, err)
	defer standby.Close()
	require.NoError(t, standby.Start(t.Context()))
	s.finds(doctor.Fail, "this is a replica", "--database-url", standby.URL())
	s.refuses("names its primary", "status", "--database-url", standby.URL())
}
