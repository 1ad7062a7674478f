// Package demo_test runs `ledger demo` as a newcomer does.
package demo_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestTheDemoReconcilesAndWhatItPrintsWorks(t *testing.T) {
	demo := rig.New(t).Start(rig.LedgerProgram, rig.Args("demo", "--console", rig.OncepostProgram.Path(t), "--commands", "2000"))
	demo.AwaitLog("/login?code=")
	require.Contains(t, demo.Log(), "SIGKILL to the worker")
	require.Contains(t, demo.Log(), "Every balance is exact")

	printed := func(pattern string) string {
		match := regexp.MustCompile(pattern).FindStringSubmatch(demo.Log())
		require.NotNil(t, match, pattern)
		return match[1]
	}
	curl := printed(`(export TOKEN=.*)`) + "\n" + printed(`(curl .*)`)
	for _, status := range []string{"201 Created", "200 OK"} {
		response, err := exec.CommandContext(t.Context(), "sh", "-c", curl).Output()
		require.NoError(t, err)
		require.Contains(t, string(response), status)
	}
	operator := rig.New(t, "DATABASE_URL="+printed(`DATABASE_URL='(.*)'`), "KAFKA_BROKERS="+printed(`KAFKA_BROKERS=(.*)`))
	require.Contains(t, operator.MustRun(rig.OncepostProgram, "inspect", "payout"), "succeeded after 2 attempts")
	require.Contains(t, operator.MustRun(rig.OncepostProgram, "quarantine", "list"), "conflict")
	require.Contains(t, operator.Run(rig.OncepostProgram, rig.Args("status")).Stdout, "ledger.commands")

	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	open := func(url string) string {
		response, err := (&http.Client{Jar: jar}).Get(url)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(body)
	}
	open(printed(`(http:.*/login\?code=.*)`))
	status := printed(`The console is at (\S+)`) + "api/v1/status"
	for _, kind := range []string{"events-held", "effect-unknown", "messages-held"} {
		demo.Await("the console to show "+kind, func() bool { return strings.Contains(open(status), kind) })
	}
	demo.Terminate()
}
