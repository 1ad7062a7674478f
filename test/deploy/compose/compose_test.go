//go:build deploy

package compose

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

const api, console = "http://127.0.0.1:8080/v1/", "http://127.0.0.1:8090/api/v1/"

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), program, args...) // it also serves the cleanup
	cmd.Dir, cmd.Stderr = "../../../deploy", &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, stdout, &stderr)
	return strings.TrimSpace(string(stdout))
}

func request(t *testing.T, method, url, body string) (status int, answer string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	r.Header = http.Header{"Authorization": {"Bearer local-only"}, "Content-Type": {"application/json"}, "Idempotency-Key": {"by-http"}}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(content)
}

func TestTheStackTurnsCommandsIntoAnExactBalanceAndEvents(t *testing.T) {
	// The stack's name and ports are fixed, and the cleanup deletes its volumes.
	require.NotEmpty(t, os.Getenv("GO_IMAGE"), "this needs a private engine; run it with: make test-compose")
	compose := func(args ...string) string { return output(t, "docker-compose", args...) }
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(compose("logs", "--tail", "15"))
		}
		compose("down", "--volumes", "--timeout", "0")
	})
	compose("down", "--volumes", "--timeout", "0") // the engine keeps what an interrupted run left
	compose("up", "--build", "--wait")
	testenv.Eventually(t, "the API to open an account", func() bool {
		status, _ := request(t, http.MethodPut, api+"accounts/acc-1", "")
		return status == http.StatusCreated
	})

	kafka := testenv.Cluster{"127.0.0.1:9092"}
	send := func(id string, delta int) {
		value := fmt.Appendf(nil, `{"message_id": %q, "account_id": "acc-1", "delta": %d}`, id, delta)
		kafka.Produce(t, &kgo.Record{Topic: "ledger.commands", Key: []byte("acc-1"), Value: value})
	}
	status, answer := request(t, http.MethodPost, api+"accounts/acc-1/changes", `{"delta": 100}`)
	require.Equal(t, http.StatusCreated, status, answer)
	send("by-http", 100)
	send("m-1", 30)
	send("m-1", 30)
	send("m-2", -5)
	kafka.Consume(t, "ledger.events", 3)
	events := kafka.ConsumeAll(t, "ledger.events")
	require.Len(t, events, 3)
	const event = `{"message_id": %q, "tenant": "default", "account_id": "acc-1", "delta": %d, "balance": %d, "version": %d}`
	require.JSONEq(t, fmt.Sprintf(event, "by-http", 100, 100, 1), string(events[0].Value))
	require.JSONEq(t, fmt.Sprintf(event, "m-1", 30, 130, 2), string(events[1].Value))
	require.JSONEq(t, fmt.Sprintf(event, "m-2", -5, 125, 3), string(events[2].Value))
	_, answer = request(t, http.MethodGet, api+"accounts/acc-1", "")
	require.Contains(t, answer, `"balance":125,`)
	require.Contains(t, compose("run", "--rm", "--no-TTY", "oncepost", "inspect", "m-1"), "ledger.events")
	_, answer = request(t, http.MethodGet, console+"messages/m-1", "")
	require.Contains(t, answer, `"outcome":"applied"`)

	for address := range strings.Lines(compose("ps", "--format", "{{range .Publishers}}{{if .PublishedPort}}{{.URL}}\n{{end}}{{end}}")) {
		require.Contains(t, []string{"127.0.0.1", ""}, strings.TrimSpace(address))
	}
	services := strings.Fields(compose("ps", "--quiet", "worker", "relay", "api", "console"))
	require.Len(t, services, 6)
	compose("stop", "worker", "relay", "api", "console")
	for _, id := range services {
		require.Equal(t, "user 65532:65532, 0 restarts, exit 0",
			output(t, "docker", "inspect", "--format", "user {{.Config.User}}, {{.RestartCount}} restarts, exit {{.State.ExitCode}}", id))
	}
	t.Log("the image's size in bytes:", output(t, "docker", "image", "inspect", "--format", "{{.Size}}", "oncepost:local"))
}
