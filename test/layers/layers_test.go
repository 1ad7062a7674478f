// Package layers_test checks what the library's packages link. The linter sees
// only direct imports, and so misses what arrives through internal.
package layers_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/oncepost/oncepost/"

func TestLibraryLinksOnlyWhatItsLayerAllows(t *testing.T) {
	const goose, kafka = "github.com/pressly/goose", "github.com/twmb/franz-go"
	never := []string{"github.com/testcontainers", kafka + "/pkg/kfake", "go.opentelemetry.io/otel/sdk", module + "internal/harness/servers"}
	forbidden := map[string][]string{
		"inbox":      {goose, kafka},
		"outbox":     {goose, kafka},
		"effect":     {goose, kafka},
		"migrations": {kafka},
		"consumer":   {goose},
		"relay":      {goose},
	}
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...")
	list.Stderr = t.Output()
	output, err := list.Output()
	require.NoError(t, err)

	checked := 0
	for line := range strings.Lines(string(output)) {
		fields := strings.Fields(line)
		layer, _, _ := strings.Cut(strings.TrimPrefix(fields[0], module), "/")
		if forbidden[layer] == nil {
			continue
		}
		checked++
		for _, dependency := range fields[1:] {
			for _, prefix := range append(forbidden[layer], never...) {
				require.False(t, strings.HasPrefix(dependency, prefix), "%s links %s", fields[0], dependency)
			}
		}
	}
	require.Positive(t, checked, "found none of the library's packages")
}
