package main

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// serveConsole runs the command with no brokers until the test ends, and requires a clean stop.
func (s *site) serveConsole(args ...string) (origin string, out *testenv.LogBuffer) {
	out, log := new(testenv.LogBuffer), new(testenv.LogBuffer)
	args = append([]string{"console", "--database-url", s.url, "--brokers=", "--listen", ":0"}, args...)
	testenv.Background(s.t, func(ctx context.Context) error {
		if status := cli.Run(ctx, program(), args, cli.Streams{Out: out, Err: log}); status != 0 {
			return fmt.Errorf("status %d: %s", status, log)
		}
		return nil
	})
	serving := regexp.MustCompile(`serving.* address=(\S+)`)
	testenv.Eventually(s.t, "the console to listen", func() bool { return serving.MatchString(log.String()) })
	return "http://" + serving.FindStringSubmatch(log.String())[1], out
}

func fetch(t *testing.T, client *http.Client, url, token string) (status int, body string) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(content)
}

func TestTheConsoleGivesTheObjectsOfTheCommand(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	testenv.Produce(t, s.record("m-1", "a", `"order"`), s.record("m-2", "b", `"poison"`))
	stop := s.work()
	s.awaitOffset(2)
	stop()
	tokensFile := filepath.Join(t.TempDir(), "tokens.json")
	s.refuses("--tokens-file", "console", "--tokens-file", tokensFile)
	tokens := fmt.Appendf(nil, "\ufeff[{\"sha256\": \"%X\", \"roles\": [\"Read\", \"payloads\"]}]\r\n", sha256.Sum256([]byte("secret")))
	require.NoError(t, os.WriteFile(tokensFile, tokens, 0o600))
	origin, out := s.serveConsole("--tokens-file", tokensFile)

	for path, command := range map[string]string{
		"messages/m-1": "inspect m-1", "messages/m-2": "inspect m-2", "keys/a": "inspect --key a", "quarantine/1": "quarantine show 1", "timers/expire-m-1": "timer show expire-m-1",
		"quarantine": "quarantine list", "timers": "timer list", "consumers": "consumer list --brokers=",
	} {
		want := s.must(append(strings.Fields(command), "--json")...)
		if strings.Contains(command, "list") {
			want = `{"items": [` + want + `], "next": null}`
		}
		_, got := fetch(t, http.DefaultClient, origin+"/api/v1/"+path, "secret")
		require.JSONEq(t, want, got, path)
	}
	require.Empty(t, out.String(), "with tokens there is no login link")
}

func TestTheConsoleServesHTTPSWithSecureCookies(t *testing.T) {
	t.Parallel()
	// This server lends its certificate, and a client that trusts it.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "tls.pem")
	require.NoError(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))

	_, out := newSite(t).serveConsole("--tls-cert-file", file, "--tls-key-file", file, "--prefix", "ops")
	link := regexp.MustCompile(`(https://\S+/ops/login\S+)\n`)
	testenv.Eventually(t, "the link", func() bool { return link.MatchString(out.String()) })
	response, err := lender.Client().Transport.RoundTrip(httptest.NewRequest(http.MethodGet, link.FindStringSubmatch(out.String())[1], nil))
	require.NoError(t, err)
	defer response.Body.Close()
	require.Regexp(t, `Path=/ops/;.*HttpOnly; Secure`, response.Header.Get("Set-Cookie"))
}

func TestWithNoTokensTheConsoleIsOnLoopbackBehindAPrintedLink(t *testing.T) {
	t.Parallel()
	origin, out := newSite(t).serveConsole()
	require.Regexp(t, `^http://127\.0\.0\.1:`, origin)
	link := regexp.MustCompile(regexp.QuoteMeta(origin) + `/login\S+\n`)
	testenv.Eventually(t, "the link", func() bool { return link.MatchString(out.String()) })
	first := strings.TrimSpace(link.FindString(out.String()))

	for _, want := range []int{http.StatusOK, http.StatusUnauthorized} {
		jar, err := cookiejar.New(nil)
		require.NoError(t, err)
		browser := &http.Client{Jar: jar}
		fetch(t, browser, first, "")
		status, _ := fetch(t, browser, origin+"/api/v1/status", "")
		require.Equal(t, want, status)
	}
}
