package main

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin/doctor"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// The server is the test's own, since a role's settings show in every database.
func TestDoctorFindsAWeakSynchronousCommitWhereverItIsSet(t *testing.T) {
	t.Parallel()
	server, err := servers.StartPostgres(t.Context(), servers.PostgresConfig{})
	require.NoError(t, err)
	defer server.Close()
	s := &site{t: t, url: server.URL(), pool: testenv.Pool(t, server.URL())}
	s.must("migrate")
	s.exec(`create database other`)
	s.exec(`create role writers; create role "App" login noinherit in role writers; create role reports login; create role reader login password 'reader';
		grant usage on schema oncepost to writers, reader; grant insert on oncepost.outbox to writers; grant select on all tables in schema oncepost to reader`)
	reader, err := url.Parse(s.url)
	require.NoError(t, err)
	reader.User = url.UserPassword("reader", "reader")
	asReader := []string{"--brokers=", "--database-url", reader.String()}

	for _, spelling := range []string{"off", "'OFF'", "false", "no", "0"} {
		s.exec(`alter role "App" set "Synchronous_Commit" to ` + spelling)
		s.finds(doctor.Fail, `synchronous_commit is off for role "App": .* alter role "App" reset`, asReader...)
	}
	s.exec(`alter role "App" in database postgres set synchronous_commit = on;
		alter role writers set synchronous_commit = off; alter role reports set synchronous_commit = off;
		alter database other set synchronous_commit = off; alter role reader set synchronous_commit = local`)
	require.Contains(t, s.must("doctor", "--brokers="), "off for role reports, which cannot write")

	s.exec(`alter role "App" in database postgres set synchronous_commit = off`)
	s.finds(doctor.Fail, `off for role "App" in database postgres:`, asReader...)
	s.exec(`alter role "App" in database postgres reset all; alter role "App" reset all; alter role all set synchronous_commit = off`)
	s.finds(doctor.Fail, "off for all roles:", asReader...)
	s.exec(`alter role all reset all; alter database postgres set synchronous_commit = off`)
	s.finds(doctor.Fail, "off for database postgres:", asReader...)

	s.exec(`alter database postgres reset all; alter role postgres set synchronous_commit = on; alter role "App" set synchronous_commit = local`)
	s.exec(`alter system set synchronous_commit = off`)
	s.exec(`alter system set synchronous_standby_names = 'standby'`)
	s.exec(`select pg_reload_conf()`)
	testenv.Eventually(t, "the settings to be reloaded", func() bool {
		return testenv.Value[string](t, s.pool, `show synchronous_standby_names`) != ""
	})
	s.finds(doctor.Fail, "off for the server:", "--brokers=")
	s.finds(doctor.Fail, `local for role "App": commits do not wait for the synchronous standby`, "--brokers=")
}

func TestDoctorFindsACachedOutboxSequence(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.exec(`alter table oncepost.outbox alter column seq set cache 100`)
	s.finds(doctor.Fail, "outbox: its sequence has CACHE 100: .* alter table oncepost.outbox alter column seq set cache 1;")
	s.exec(`alter table oncepost.outbox alter column seq set cache 1`)
	s.must("doctor")
}
