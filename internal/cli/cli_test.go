package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
)

type body func(ctx context.Context, app *cli.App, command *doCommand) error

type doCommand struct {
	Size int `default:"1"`
	cli.ServiceFlags
	cli.Confirm
	body body
}

func (c *doCommand) Run(ctx context.Context, app *cli.App) error { return c.body(ctx, app, c) }

type result struct {
	status   int
	out, err string
}

func run(ctx context.Context, do body, args ...string) result {
	grammar := struct {
		Do doCommand `cmd:""`
	}{doCommand{body: do}}
	var out, err bytes.Buffer
	status := cli.Run(ctx, cli.Program{Name: "shop", Commands: &grammar}, append([]string{"do"}, args...),
		cli.Streams{In: strings.NewReader("y\n"), Out: &out, Err: &err})
	return result{status, out.String(), err.String()}
}

func TestMain(m *testing.M) {
	// A developer's own settings must not point a test at their servers.
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if name == "DATABASE_URL" || name == "KAFKA_BROKERS" || strings.HasPrefix(name, "OTEL_") || strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name)
		}
	}
	// With these, the AWS SDK asks no metadata address and no AWS host.
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_ACCESS_KEY_ID": "FIRST", "AWS_SECRET_ACCESS_KEY": awsSecrets["FIRST"],
	} {
		_ = os.Setenv(name, value)
	}
	m.Run()
}

func file(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func freeAddr(t *testing.T) string {
	t.Helper()
	port, err := servers.FreePort(t.Context())
	require.NoError(t, err)
	return fmt.Sprintf("127.0.0.1:%d", port)
}

func whoAmI(ctx context.Context, app *cli.App, _ *doCommand) error {
	pool, err := app.Pool(ctx)
	if err != nil {
		return err
	}
	var name string
	err = pool.QueryRow(ctx, `select current_database() || ' ' || current_setting('application_name')`).Scan(&name)
	app.Printf("%s %d", name, pool.Config().MaxConns)
	return err
}

func TestAFlagOverridesItsVariableAndAnEmptyVariableIsUnset(t *testing.T) {
	show := func(_ context.Context, app *cli.App, c *doCommand) error {
		app.Printf("%s %d", app.Schema, c.Size)
		return nil
	}
	t.Setenv("ONCEPOST_SCHEMA", "shared")
	t.Setenv("SHOP_SIZE", "")
	require.Equal(t, result{out: "shared 1"}, run(t.Context(), show))
	t.Setenv("SHOP_SCHEMA", "own")
	t.Setenv("SHOP_SIZE", "2")
	require.Equal(t, result{out: "own 2"}, run(t.Context(), show))
	require.Equal(t, result{out: "flag 3"}, run(t.Context(), show, "--schema", "Flag", "--size=3"))
}

func TestADatabaseIsReachedHoweverItIsWritten(t *testing.T) {
	written := testenv.DatabaseURL(t)
	u, err := url.Parse(written)
	require.NoError(t, err)
	password, _ := u.User.Password()
	keywords := fmt.Sprintf("host=%s port=%s user=%s dbname=%s", u.Hostname(), u.Port(), u.User.Username(), u.Path[1:])
	for _, args := range [][]string{
		{"--database-url", written},
		{"--database-url", " " + strings.Replace(written, "postgres://", "PostgreSQL://", 1) + "\n"},
		{"--database-url", keywords + " password=" + password},
		{"--database-url", keywords, "--database-password-file", file(t, password+"\r\n")},
		{"--database-url-file", file(t, written+"\n")},
	} {
		require.Equal(t, result{out: u.Path[1:] + " shop 10"}, run(t.Context(), whoAmI, args...))
	}
	require.Equal(t, u.Path[1:]+" mine 3", run(t.Context(), whoAmI, "--database-url", written+"&application_name=mine&pool_max_conns=3").out)
	require.Equal(t, u.Path[1:]+" shop 1", run(t.Context(), whoAmI, "--database-url", written+"&pool_max_conns=3", "--database-pool-size=1").out)

	readOnly := written + "&default_transaction_read_only=on"
	require.Contains(t, run(t.Context(), whoAmI, "--database-url", readOnly).err, "read only")
	require.Zero(t, run(t.Context(), whoAmI, "--database-url", readOnly+"&target_session_attrs=any").status)
}

func TestBadSettingsAreNamedWithoutTheirSecrets(t *testing.T) {
	u, err := url.Parse(testenv.DatabaseURL(t))
	require.NoError(t, err)
	server := u.Host + u.Path
	connect := func(ctx context.Context, app *cli.App, c *doCommand) error {
		if app.Kafka.Configured() {
			_, _, err := app.Kafka.Options()
			return err
		}
		return whoAmI(ctx, app, c)
	}
	for cause, args := range map[string][]string{
		"no database is set":             {},
		"check the user and password":    {"--database-url", "postgres://postgres:hunter2@" + server},
		"%40 and %2F":                    {"--database-url", "postgres://postgres:a/hunter2@" + server},
		"write them as %40":              {"--database-url", "postgres://postgres:a@hunter2@" + server},
		"percent-encoded":                {"--database-url", "postgres://postgres:hunter2%zz@" + server},
		"must start with postgres://":    {"--database-url", "jdbc:postgresql://" + server + "?password=hunter2"},
		"'host=HOST dbname=DB'":          {"--database-url", "host=127.0.0.1 password = 'hunter2"},
		"unexpected argument password=":  {"--database-url", "host=127.0.0.1", "password=hunter2"},
		"unexpected argument postgres:":  {"postgres://postgres:hunter2@" + server},
		"is empty":                       {"--database-url-file", file(t, "\n")},
		"add --kafka-tls":                {"--brokers", "SSL://" + u.Host},
		"has credentials in it":          {"--brokers", "me:hunter2@" + u.Host},
		"add --kafka-sasl":               {"--brokers", u.Host, "--kafka-password", "hunter2"},
		"needs --kafka-user":             {"--brokers", u.Host, "--kafka-sasl", "SCRAM_SHA_512", "--kafka-password", "hunter2"},
		"needs --kafka-token-file":       {"--brokers", u.Host, "--kafka-sasl", "OAUTHBEARER"},
		"is not plain":                   {"--brokers", u.Host, "--kafka-sasl", "gssapi"},
		"holds no PEM certificate":       {"--brokers", u.Host, "--kafka-ca-file", file(t, "hunter2")},
		"--kafka-key-file go together":   {"--brokers", u.Host, "--kafka-cert-file", file(t, "hunter2")},
		"is not password or aws-rds-iam": {"--database-url", "postgres://postgres:hunter2@" + server, "--database-auth", "iam"},
		"aws-rds-iam needs TLS":          {"--database-url", "postgres://app@" + server + "?sslmode=disable", "--database-auth", "aws-rds-iam"},
		"put sslmode=verify-full":        {"--database-url", "postgres://app@" + server, "--database-auth", "aws-rds-iam"},
		"signs for one host":             {"--database-url", "postgres://app@127.0.0.1:" + u.Port() + "," + server + "?sslmode=require", "--database-auth", "aws-rds-iam"},
		"set AWS_REGION":                 {"--brokers", u.Host, "--kafka-sasl", "AWS_MSK_IAM"},
		"leave out the Kafka user":       {"--brokers", u.Host, "--kafka-sasl", "aws-msk-iam", "--kafka-password", "hunter2"},
		"letters, digits and underscore": {"--schema", "my-app"},
	} {
		got := run(t.Context(), connect, args...)
		require.NotZero(t, got.status, cause)
		require.Contains(t, got.err, cause)
		require.NotContains(t, got.err, "hunter2")
	}
	t.Setenv("DATABASE_URL", "postgres://postgres:hunter2@"+server)
	t.Setenv("ONCEPOST_KAFKA_PASSWORD", "hunter2")
	help := run(t.Context(), connect, "--help")
	require.Zero(t, help.status)
	require.Contains(t, help.out, "$SHOP_SIZE")
	require.NotContains(t, help.out+help.err, "hunter2")
}

func get(t *testing.T, address, path string) (int, string) {
	t.Helper()
	response, err := http.Get("http://" + address + path)
	require.NoError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(content)
}

// serve runs a service until the test ends, and requires a clean stop.
func serve(t *testing.T, args ...string) (admin string) {
	t.Helper()
	admin, started, ended := freeAddr(t), make(chan struct{}), make(chan result, 1)
	go func() {
		ended <- run(t.Context(), func(ctx context.Context, app *cli.App, c *doCommand) error {
			return c.Serve(ctx, app, cli.NeedsDatabaseAndKafka, func(ctx context.Context, s *cli.Service) error {
				counter, err := s.MeterProvider.Meter("test").Int64Counter("oncepost.test.things")
				if err != nil {
					return err
				}
				counter.Add(ctx, 3)
				close(started)
				<-ctx.Done()
				return ctx.Err()
			})
		}, append(args, "--admin-listen", admin)...)
	}()
	select {
	case <-started:
	case early := <-ended:
		t.Fatal(early.err)
	}
	t.Cleanup(func() { require.Zero(t, (<-ended).status) })
	return admin
}

func TestReadinessNamesTheServerThatIsDownAndHealthIgnoresIt(t *testing.T) {
	database, brokers := testenv.DatabaseURL(t), strings.Join(testenv.Brokers(t), " , PLAINTEXT://")
	require.NoError(t, migrations.Apply(t.Context(), testenv.Pool(t, database), ""))
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = silent.Close() })

	for _, c := range []struct {
		database, brokers string
		status            int
		lines             string
	}{
		{database, brokers, http.StatusOK, `^postgresql: ok\nkafka: ok\n$`},
		{database, silent.Addr().String() + "," + brokers, http.StatusOK, `^postgresql: ok\nkafka: ok\n$`},
		{database, silent.Addr().String(), http.StatusServiceUnavailable, `^postgresql: ok\nkafka: down: .+\n$`},
		{"postgres://u@" + silent.Addr().String() + "/d", brokers, http.StatusServiceUnavailable, `^postgresql: down: .+\nkafka: ok\n$`},
	} {
		admin := serve(t, "--database-url", c.database, "--brokers", c.brokers)
		testenv.Eventually(t, "/readyz to say "+c.lines, func() bool {
			status, lines := get(t, admin, "/readyz")
			return status == c.status && regexp.MustCompile(c.lines).MatchString(lines)
		})
		status, _ := get(t, admin, "/healthz")
		require.Equal(t, http.StatusOK, status)
		_, metrics := get(t, admin, "/metrics")
		require.Contains(t, metrics, "\noncepost_test_things_total 3\n")
	}
}

func TestAStopPastTheGracePeriodFails(t *testing.T) {
	ctx, signal := context.WithCancel(t.Context())
	defer signal()
	got := run(ctx, func(ctx context.Context, app *cli.App, c *doCommand) error {
		return c.Serve(ctx, app, cli.NeedsDatabase, func(context.Context, *cli.Service) error {
			signal()
			<-t.Context().Done()
			return nil
		})
	}, "--database-url", testenv.DatabaseURL(t), "--grace-period", "10ms")
	require.Equal(t, 1, got.status)
	require.Contains(t, got.err, "--grace-period")
}

func TestABarePortBindsLoopback(t *testing.T) {
	for _, address := range []string{":0", "0"} {
		listener, err := cli.Listen(t.Context(), "--listen", address)
		require.NoError(t, err)
		require.Regexp(t, `^127\.0\.0\.1:`, listener.Addr().String())
		require.NoError(t, listener.Close())
	}
}

func TestOnlyYesOrAPersonConfirms(t *testing.T) {
	ask := func(ctx context.Context, app *cli.App, c *doCommand) error {
		by, err := c.Ask(ctx, app, "Discard it.")
		app.Printf("%s/%s", by.Actor, by.Reason)
		return err
	}
	piped := run(t.Context(), ask)
	require.Equal(t, 1, piped.status)
	require.Contains(t, piped.err, "add --yes")
	require.Equal(t, result{out: "ops/stale", err: "Discard it.\n"}, run(t.Context(), ask, "--yes", "--actor=ops", "--reason=stale"))
	require.Regexp(t, `^.+@.+/$`, run(t.Context(), ask, "-y").out)
}

func TestBytesFromMessagesStayText(t *testing.T) {
	const text = "a\x1b[2J\tb\n\u009b\u202e\U000e0001é"
	table := run(t.Context(), func(_ context.Context, app *cli.App, _ *doCommand) error {
		table := app.Table("KEY", "AGE", "LAG")
		table.Row([]byte(text+"\xff"), 49*time.Hour, (*int64)(nil))
		return table.Flush()
	}).out
	require.Equal(t, []string{"KEY", "AGE", "LAG", `a\x1b[2J\tb\n\u009b\u202e\U000e0001é\xff`, "2d1h", "-"}, strings.Fields(table))

	line := run(t.Context(), func(_ context.Context, app *cli.App, _ *doCommand) error { return app.PrintJSON(text) }).out
	require.Regexp(t, `^[ -~é]+\n$`, line)
	var decoded string
	require.NoError(t, json.Unmarshal([]byte(line), &decoded))
	require.Equal(t, text, decoded)
}
