package testenv

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
)

// DatabaseURL creates an empty database, which is dropped when the test ends.
func DatabaseURL(t testing.TB) string {
	t.Helper()
	server := variable(t, DatabaseURLVariable)
	database, err := url.Parse(server)
	require.NoError(t, err, "%s must be a postgres:// URL", DatabaseURLVariable)
	name := Name(t, "oncepost_test")
	administer(t, server, "CREATE DATABASE "+name)
	t.Cleanup(func() { administer(t, server, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)") })
	database.Path = "/" + name
	return database.String()
}

func administer(t testing.TB, server, statement string) {
	t.Helper()
	ctx, cancel := bounded()
	defer cancel()
	conn, err := pgx.Connect(ctx, server)
	require.NoError(t, err)
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	require.NoError(t, err, statement)
}

// Pool connects to a database until the test ends. It has 16 connections at
// most, on any machine, unless the URL sets pool_max_conns.
func Pool(t testing.TB, databaseURL string) *pgxpool.Pool {
	t.Helper()
	config, err := pgxpool.ParseConfig(databaseURL)
	require.NoError(t, err)
	if !strings.Contains(databaseURL, "pool_max_conns") {
		config.MaxConns = 16
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() {
		// Close waits for every connection, and a failed test may still hold one.
		closed := make(chan struct{})
		go func() {
			defer close(closed)
			pool.Close()
		}()
		select {
		case <-closed:
		case <-time.After(20 * time.Second):
			t.Errorf("%d connections were never released to the pool", pool.Stat().AcquiredConns())
		}
	})
	return pool
}

// Role creates a role with no rights, which is dropped when the test ends. Call
// it before creating the databases that will grant it any.
func Role(t testing.TB) string {
	t.Helper()
	server, name := variable(t, DatabaseURLVariable), Name(t, "oncepost_role")
	administer(t, server, "CREATE ROLE "+name)
	t.Cleanup(func() { administer(t, server, "DROP ROLE "+name) })
	return name
}

// CopyDatabase uses a database that has no connections as the template of another, which is dropped when the test ends.
func CopyDatabase(t testing.TB, databaseURL string) string {
	t.Helper()
	server := variable(t, DatabaseURLVariable)
	database, err := url.Parse(databaseURL)
	require.NoError(t, err)
	name := Name(t, "oncepost_copy")
	administer(t, server, "CREATE DATABASE "+name+" TEMPLATE "+strings.TrimPrefix(database.Path, "/"))
	t.Cleanup(func() { administer(t, server, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)") })
	database.Path = "/" + name
	return database.String()
}
