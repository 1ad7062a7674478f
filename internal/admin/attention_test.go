package admin_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheRunbookCoversEveryKindOfAttention(t *testing.T) {
	t.Parallel()
	var source []byte
	for _, name := range []string{"attention.go", "postponed.go", "reset.go", "timer.go"} {
		file, err := os.ReadFile(name)
		require.NoError(t, err)
		source = append(source, file...)
	}
	runbook, err := os.ReadFile("../../docs/runbook.md")
	require.NoError(t, err)
	kinds := regexp.MustCompile(`Attention\{"([a-z-]+)"`).FindAllSubmatch(source, -1)
	require.NotEmpty(t, kinds)
	for _, kind := range kinds {
		require.Contains(t, string(runbook), "\n## "+string(kind[1])+"\n")
	}
}
