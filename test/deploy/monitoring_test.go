//go:build deploy

package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

type alert struct {
	Alert, Expr string
	Annotations struct {
		Runbook string `yaml:"runbook_url"`
	}
}

func readFile(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(deployDir + name)
	require.NoError(t, err)
	return content
}

func alerts(t *testing.T) []alert {
	t.Helper()
	var file struct{ Groups []struct{ Rules []alert } }
	require.NoError(t, yaml.Unmarshal(readFile(t, "prometheus/alerts.yaml"), &file))
	require.Len(t, file.Groups, 1)
	require.NotEmpty(t, file.Groups[0].Rules)
	return file.Groups[0].Rules
}

func TestEachAlertFiresAndStaysQuietAsItShould(t *testing.T) {
	execute(t, exec.CommandContext(t.Context(), "promtool", "check", "rules", "--lint-fatal", deployDir+"prometheus/alerts.yaml"))
	execute(t, exec.CommandContext(t.Context(), "promtool", "test", "rules", deployDir+"prometheus/alerts_test.yaml"))
	cases := string(readFile(t, "prometheus/alerts_test.yaml"))
	for _, a := range alerts(t) {
		require.Equal(t, 2, strings.Count(cases, "alertname: "+a.Alert+"\n"), "cases for %s", a.Alert)
	}
}

func TestEachAlertLinksToAnEntryOfTheRunbook(t *testing.T) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	var links []string
	for _, heading := range regexp.MustCompile(`(?m)^##+ (.+)$`).FindAllSubmatch(readFile(t, "../docs/runbook.md"), -1) {
		anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(string(heading[1])), ""), " ", "-")
		links = append(links, "https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#"+anchor)
	}
	for _, a := range alerts(t) {
		require.Contains(t, links, a.Annotations.Runbook, a.Alert)
	}
}

var (
	threshold = regexp.MustCompile(` (>|==) [\d.]+|\babsent`)
	selector  = regexp.MustCompile(`\b(up|(oncepost|messaging|process)_\w+)(\{[^}]*\})?`)
)

// queries returns each panel's query, each alert's expression without its
// threshold, and each selector in them, since a sum can hide a wrong one.
func queries(t *testing.T) (all []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
	}
	require.NoError(t, json.Unmarshal(readFile(t, "grafana/dashboard.json"), &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	variables := strings.NewReplacer("$__rate_interval", "5m", "$namespace", ".*")
	for _, panel := range dashboard.Panels {
		require.Equal(t, panel.Type == "row", len(panel.Targets) == 0, panel.Title)
		for _, target := range panel.Targets {
			all = append(all, variables.Replace(target.Expr))
		}
	}
	for _, a := range alerts(t) {
		all = append(all, threshold.ReplaceAllString(a.Expr, ""))
	}
	return append(all, selector.FindAllString(strings.Join(all, "\n"), -1)...)
}

// startPrometheus returns the address of a Prometheus that scrapes the three services.
func (s *stack) startPrometheus() string {
	dir, address := s.t.TempDir(), rig.FreeAddr(s.t)
	config := fmt.Sprintf("scrape_configs: [{job_name: oncepost, scrape_interval: 1s, static_configs: [{targets: [%q, %q, %q]}]}]",
		s.adminAddrs[worker], s.adminAddrs[relay], s.adminAddrs[api])
	require.NoError(s.t, os.WriteFile(filepath.Join(dir, "prometheus.yaml"), []byte(config), 0o600))
	cmd := exec.CommandContext(s.t.Context(), "prometheus", "--config.file=prometheus.yaml", "--storage.tsdb.path=data", "--web.listen-address="+address)
	cmd.Dir = dir
	require.NoError(s.t, cmd.Start(), "run this with: make test-deploy")
	s.t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	return address
}

func (s *stack) hasData(prometheus, query string) bool {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://"+prometheus+"/api/v1/query?query="+url.QueryEscape(query), nil)
	require.NoError(s.t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	type sample struct{ Value [2]json.RawMessage }
	var answer struct {
		Error string
		Data  struct{ Result []sample }
	}
	require.NoError(s.t, json.NewDecoder(response.Body).Decode(&answer))
	require.Empty(s.t, answer.Error, query)
	return slices.ContainsFunc(answer.Data.Result, func(found sample) bool { return string(found.Value[1]) != `"NaN"` })
}

func (s *stack) requireDataForEveryQuery(prometheus string) {
	// These reasons have a series only while a record has them.
	s.sendValue("busy", "not JSON")
	s.sendValue("http", `{"message_id": "first", "account_id": "http", "delta": 31}`)
	s.await("select count(*) = 2 from once.quarantine")

	empty := queries(s.t)
	defer func() { require.Empty(s.t, empty, "these returned no data") }()
	testenv.Eventually(s.t, "data for every query", func() bool {
		// A rate needs work between two scrapes.
		s.request(http.StatusCreated, http.MethodPost, "accounts/busy/changes", s.newID(), `{"delta": 1}`)
		s.send("busy", -1, s.newID())
		s.exec(fmt.Sprintf(`select once.schedule('busy', now(), '%s', 'Noted', 'busy', '{"message_id": "timer"}')`, eventsTopic))
		empty = slices.DeleteFunc(empty, func(query string) bool { return s.hasData(prometheus, query) })
		return len(empty) == 0
	})
	require.False(s.t, s.hasData(prometheus, "sum(oncepost_outbox_misspelt)"))
	s.repair("quarantine", "discard", "--all", "--yes", "--reason", "a test")
}
