//go:build deploy

package deploy

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/test/internal/rig"
)

// useTheConsole takes the paths that the command does not: the paged lists, and a repair's own row.
func (s *stack) useTheConsole() {
	address, tokensFile := rig.FreeAddr(s.t), filepath.Join(s.t.TempDir(), "tokens.json")
	tokens := fmt.Appendf(nil, `[{"sha256": "%x", "name": "on-call", "roles": ["read", "payloads", "repair"]}]`, sha256.Sum256([]byte(secret)))
	require.NoError(s.t, os.WriteFile(tokensFile, tokens, 0o600))
	process := s.Start(rig.OncepostProgram, s.as(console), rig.Args("console", "--listen", address, "--tokens-file", tokensFile))
	defer process.Terminate()
	process.AwaitLog("serving")

	call := func(method, path, body string) string {
		request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+address+"/api/v1/"+path, strings.NewReader(body))
		require.NoError(s.t, err)
		request.Header.Set("Authorization", "Bearer "+secret)
		response, err := http.DefaultClient.Do(request)
		require.NoError(s.t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		require.NoError(s.t, err)
		require.Equal(s.t, http.StatusOK, response.StatusCode, "%s: %s", path, answer)
		return string(answer)
	}
	process.Await("the console to reach Kafka", func() bool { return strings.Contains(call(http.MethodGet, "status", ""), `"workers":1`) })
	for _, path := range []string{"quarantine", "outbox/holds", "outbox/events", "timers", "effects", "audit", "doctor", "keys/k"} {
		call(http.MethodGet, path, "")
	}
	require.Contains(s.t, call(http.MethodPost, "outbox/verify", `{"topic": "`+eventsTopic+`"}`), `"lost":0`)
	call(http.MethodPost, "effects/pause", `{"reason": "a test"}`)
	call(http.MethodPost, "effects/resume", `{"reason": "a test"}`)
	require.Contains(s.t, call(http.MethodGet, "repairs", ""), `"state":"succeeded"`)
	require.Equal(s.t, 2, value[int](s, "select count(*) from once.audit where actor = 'on-call'"))
}
