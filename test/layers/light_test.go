package layers_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// optional matches the packages that a program links only by importing them.
var optional = regexp.MustCompile(`^` + regexp.QuoteMeta(module) + `(consumer/registry|console|internal/console|internal/cli)(/|$)`)

// coreModules are all that the other public packages may link. Every user pays for an addition.
var coreModules = []string{
	"github.com/cenkalti/backoff/v5", "github.com/cespare/xxhash/v2", "github.com/go-json-experiment/json",
	"github.com/google/uuid", "github.com/jackc/", "github.com/klauspost/compress", "github.com/pierrec/lz4/v4", "github.com/twmb/franz-go",
	"github.com/twmb/franz-go/pkg/kadm", "github.com/twmb/franz-go/pkg/kmsg", "go.opentelemetry.io/otel",
	"go.opentelemetry.io/otel/metric", "go.opentelemetry.io/otel/trace", "golang.org/x/",
}

func TestCoreLinksNoRegistryCloudSignerORMOrConsole(t *testing.T) {
	notPublic := regexp.MustCompile(`^` + regexp.QuoteMeta(module) + `(cmd|examples|internal|test)/`)
	core := slices.DeleteFunc(goList(t, module+"..."), func(name string) bool { return notPublic.MatchString(name) || optional.MatchString(name) })
	require.Subset(t, core, []string{module + "consumer", module + "consumer/consumersql", module + "relay", module + "inbox/inboxhttp"})
	assert.Empty(t, beyondCore(t, core...))
}

func TestProgramThatUsesAnOptionalPartIsSeenToLinkIt(t *testing.T) {
	assert.Subset(t, beyondCore(t, module+"examples/protobuf"), []string{
		module + "consumer/registry", "github.com/twmb/franz-go/pkg/sr", "github.com/twmb/avro", "google.golang.org/protobuf", "github.com/santhosh-tekuri/jsonschema/v6",
	})
	assert.Subset(t, beyondCore(t, module+"cmd/oncepost"), []string{module + "internal/cli", "github.com/aws/aws-msk-iam-sasl-signer-go"})
}

// beyondCore returns the optional packages and the other modules that a program which imports the packages would link.
func beyondCore(t *testing.T, packages ...string) (extra []string) {
	for _, line := range goList(t, append([]string{"-deps", "-f", `{{with .Module}}{{$.ImportPath}},{{.Path}}{{end}}`}, packages...)...) {
		name, from, _ := strings.Cut(line, ",")
		isCore := func(allowed string) bool {
			return from == allowed || strings.HasSuffix(allowed, "/") && strings.HasPrefix(from, allowed)
		}
		if optional.MatchString(name) {
			extra = append(extra, name)
		} else if from+"/" != module && !slices.ContainsFunc(coreModules, isCore) {
			extra = append(extra, from)
		}
	}
	slices.Sort(extra)
	return slices.Compact(extra)
}

func goList(t *testing.T, args ...string) []string {
	list := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	list.Stderr = t.Output()
	output, err := list.Output()
	require.NoError(t, err)
	return strings.Fields(string(output))
}
