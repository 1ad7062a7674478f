package exampleenv_test

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/harness/exampleenv"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestCloseStopsAndRemovesEverything(t *testing.T) {
	env := exampleenv.New(`create table invoice ()`)
	database, role, topic := env.Pool.Config().ConnConfig.Database, env.Role(), env.Topic()
	env.Exec(`grant select on invoice to ` + role)
	var stopped bool
	env.Start(func(ctx context.Context) error {
		<-ctx.Done()
		stopped = true
		return nil
	})

	env.Close()

	require.True(t, stopped)
	require.Empty(t, testenv.Column[string](t, testenv.Pool(t, os.Getenv(testenv.DatabaseURLVariable)), `
		select datname from pg_database where datname = $1 union select rolname from pg_roles where rolname = $2`, database, role))
	admin := kadm.NewClient(testenv.Client(t))
	testenv.Eventually(t, "the topic to be deleted", func() bool {
		topics, err := admin.ListTopics(t.Context())
		return err == nil && !topics.Has(topic)
	})
}
