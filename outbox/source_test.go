package outbox_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/outbox"
)

func TestSourceMustBeAURIReferenceInGoAndInSQL(t *testing.T) {
	t.Parallel()
	_, pool, _ := database(t)
	set := func(source string) (inGo, inSQL error) {
		_, inGo = outbox.New(outbox.Config{Source: source})
		_, inSQL = pool.Exec(t.Context(), `select oncepost.enqueue('t', 'T', 'k', 'v', source => $1)`, source)
		return inGo, inSQL
	}
	for _, source := range []string{
		"", "/", "/billing", "billing", "a/b:c", "../a", "1-555-123-4567", "urn:uuid:6e8bc430-9c3a-11d9-9669-0800200c9a66", "mailto:a@example.com",
		"https://u:p@example.com:8080/a//b;c=1?d=/?&e#f/?", "//example.com", "http://[::1]:80/", "file:///a", "/caf%C3%A9", "?q", "#f", "a:", "/it's",
	} {
		inGo, inSQL := set(source)
		require.NoError(t, inGo, source)
		require.NoError(t, inSQL, source)
	}
	for _, source := range []string{
		"my service", " /a", "/café", "/100%", "/%zz", "/a#b#c", "/a[0]", "/{id}", `a\b`, "/a|b", `"a"`, "<a>", ":a", "1a:b", "my_app:b",
		"http://a:port/", "http://[::1/", "http://a@b@c/", "/a?b[]=1",
	} {
		inGo, inSQL := set(source)
		require.ErrorContains(t, inGo, "not a URI reference", source)
		require.ErrorContains(t, inSQL, "not a URI reference", source)
		require.Equal(t, "22023", pg.Code(inSQL))
	}
}
