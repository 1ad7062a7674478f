// Package layers_test checks what the linter cannot: what a package links through
// others, and where the SQL is.
package layers_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/oncepost/oncepost/"

func TestLibraryLinksOnlyWhatItsLayerAllows(t *testing.T) {
	const kafka = "github.com/twmb/franz-go"
	never := []string{"github.com/testcontainers", kafka + "/pkg/kfake", "go.opentelemetry.io/otel/sdk", "github.com/aws",
		module + "internal/harness", module + "internal/admin", module + "internal/cli"}
	forbidden := map[string][]string{
		"inbox": {kafka}, "outbox": {kafka}, "effect": {kafka}, "migrations": {kafka}, "consumer": {}, "relay": {},
		"health": {kafka}, "internal/apply": {kafka}, "internal/store": {kafka},
	}
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...")
	list.Stderr = t.Output()
	output, err := list.Output()
	require.NoError(t, err)

	checked := 0
	for line := range strings.Lines(string(output)) {
		fields := strings.Fields(line)
		layer := strings.TrimPrefix(fields[0], module)
		for layer != "." && forbidden[layer] == nil {
			layer = path.Dir(layer)
		}
		if layer == "." {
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

func TestOnlyTheOperatorsCommandLinksTheConsole(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...")
	list.Stderr = t.Output()
	output, err := list.Output()
	require.NoError(t, err)

	var linking []string
	for line := range strings.Lines(string(output)) {
		name, dependencies, _ := strings.Cut(line, " ")
		if name == module+"console" {
			assert.NotRegexp(t, `kfake|otel/sdk|github.com/aws|kin-openapi|internal/(cli|harness)`, dependencies)
		}
		if !strings.HasPrefix(name, module+"console") && strings.Contains(dependencies, module+"console") {
			linking = append(linking, name)
		}
	}
	require.Equal(t, []string{module + "cmd/oncepost"}, linking)
}

func TestOnlyTheStoresAndMigrationsNameATable(t *testing.T) {
	root := os.DirFS("../..")
	namesTable := regexp.MustCompile(`\{schema\}\.\w|txn\.NewTable\(`)
	mayName := regexp.MustCompile(`^(internal/store|internal/harness|migrations|cmd/ledger|test)/|_test\.go$`)
	found := 0
	require.NoError(t, fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		switch {
		case name == "bin" || name == "dist":
			return fs.SkipDir
		case err != nil || path.Ext(name) != ".go":
			return err
		}
		code, err := fs.ReadFile(root, name)
		if namesTable.Match(code) {
			found++
			assert.Regexp(t, mayName, name)
			assert.False(t, strings.HasPrefix(name, "test/kit/") && !strings.HasSuffix(name, "_test.go"), name)
		}
		return err
	}))
	require.Positive(t, found)
}
