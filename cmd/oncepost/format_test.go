package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestSuggestedCommandsNameTheSchemaInUse(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.must("migrate", "--schema=shop")
	s.exec(`select shop.enqueue($1::text, 'Large', 'k', repeat('x', 6000))`, testenv.Topic(t, 1, "max.message.bytes=5000"))

	for command, suggested := range map[string]string{
		"doctor":             "oncepost outbox retry --all",
		"outbox retry --all": "oncepost outbox list",
		"outbox retry 7":     "oncepost outbox list",
		"quarantine show 7":  "oncepost quarantine list",
		"effect show k":      "oncepost effect list",
		"consumer resume":    "oncepost status",
	} {
		got := s.run(strings.Fields(command + " --schema=shop")...)
		require.Regexp(t, suggested+".*--schema shop", got.out+got.err, command)
		require.LessOrEqual(t, strings.Count(got.out+got.err, "--schema"), strings.Count(got.out+got.err, "oncepost "), command)
		require.NotRegexp(t, `--schema shop\W*(with )?--schema`, got.out+got.err, command)

		got = s.run(strings.Fields(command)...)
		require.NotContains(t, got.out+got.err, "--schema", command)
	}
}
