//go:build schemathesis

package requests_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// Schemathesis is a Python program, so `make test-openapi` installs it and sets this test's build tag.
func TestSchemathesisFindsNoServerErrorAndNoUndocumentedAnswer(t *testing.T) {
	program := os.Getenv("ONCEPOST_TEST_SCHEMATHESIS")
	require.NotEmpty(t, program, "run: make test-openapi")
	l := newLedger(t)
	s := serve(t, l)

	// Its checks that data is accepted or rejected are left out: a schema cannot
	// say "255 bytes" or "only a debit has payout_to".
	const checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance," +
		"response_schema_conformance,missing_required_header,unsupported_method,allow_header_conformance,ignored_auth"
	cmd := exec.CommandContext(t.Context(), program, "run", "http://"+s.address+"/openapi.yaml",
		"--header", "Authorization: Bearer "+owner, "--checks", checks,
		"--seed", "1", "--max-examples", "50", "--generation-database", "none", "--no-color")
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), t.Output(), t.Output()
	require.NoError(t, cmd.Run())

	require.Positive(t, l.Count(`ledger.account where version > 0`), "no generated change was applied")
	require.Positive(t, l.Count(`ledger.intent where result is not null`), "no generated intent was executed")
}
