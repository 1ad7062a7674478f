package cli_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/kafka"
)

// requireIAMLogins runs a command that makes a new connection each time that it
// calls connect. The keys change while it runs: to good ones, and then to bad ones.
func requireIAMLogins(t *testing.T, server *standIn, refusal string, prepare func(context.Context, *cli.App) (connect func() error), args ...string) {
	t.Setenv("AWS_REGION", awsRegion)
	got := run(t.Context(), func(ctx context.Context, app *cli.App, _ *doCommand) error {
		connect := prepare(ctx, app)
		require.NoError(t, connect())
		t.Setenv("AWS_ACCESS_KEY_ID", "SECOND")
		t.Setenv("AWS_SECRET_ACCESS_KEY", awsSecrets["SECOND"])
		t.Setenv("AWS_SESSION_TOKEN", "session+s3cret/=")
		require.NoError(t, connect())
		t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong-s3cret")
		return connect()
	}, append(args, "--log-level=debug")...)

	accepted, tokens := server.logins()
	require.Equal(t, []string{"FIRST", "SECOND"}, slices.Compact(accepted))
	require.Equal(t, 1, got.status)
	require.Contains(t, got.err, refusal)
	for _, secret := range append(tokens, "s3cret", "X-Amz") {
		require.NotContains(t, got.out+got.err, secret)
	}
}

func TestEachLoginToMSKSignsANewToken(t *testing.T) {
	msk := startMSK(t)
	requireIAMLogins(t, msk, "the IAM policy", func(ctx context.Context, app *cli.App) func() error {
		brokers, options, err := app.Kafka.Options()
		require.NoError(t, err)
		return func() error {
			client, err := kgo.NewClient(append(options, kgo.SeedBrokers(brokers...))...)
			require.NoError(t, err)
			defer client.Close()
			if err := client.Ping(ctx); err != nil {
				return kafka.Unanswered(err)
			}
			return nil
		}
	}, "--brokers", msk.address, "--kafka-sasl=aws-msk-iam", "--kafka-ca-file", msk.caFile)
}

func TestAnMSKLoginTurnsTLSOn(t *testing.T) {
	msk := startMSK(t)
	t.Setenv("AWS_REGION", awsRegion)
	got := run(t.Context(), func(ctx context.Context, app *cli.App, _ *doCommand) error {
		client, err := app.OptionalKafka()
		require.NoError(t, err)
		return kafka.Unanswered(client.Ping(ctx))
	}, "--brokers", msk.address, "--kafka-sasl=aws-msk-iam")
	require.Contains(t, got.err, "TLS certificate is not trusted")
	_, tokens := msk.logins()
	require.Empty(t, tokens)
}

func TestEachConnectionToRDSSignsANewToken(t *testing.T) {
	rds := startRDS(t)
	requireIAMLogins(t, rds, "PAM authentication failed", func(ctx context.Context, app *cli.App) func() error {
		pool, err := app.Pool(ctx)
		require.NoError(t, err)
		return func() error {
			pool.Reset()
			return pool.Ping(ctx)
		}
	}, "--database-auth=aws-rds-iam", "--database-url", "postgres://app%20user@"+rds.address+"/shop?sslmode=verify-full&sslrootcert="+rds.caFile)
}
