package cli

import (
	"regexp"
	"strings"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/prose"
)

var suggestedCommand = regexp.MustCompile(`\b(oncepost|ledger) (migrate|status|inspect|doctor|quarantine|consumer|outbox|effect)\b`)

// explain is [prose.Explain] for a command's failure. If the error suggests a command
// with no --schema, it adds the one in use, or that command would act on other tables.
func (a *App) explain(err error) string {
	text := prose.Explain(err)
	if schema := a.Schema.String(); schema != pg.DefaultSchema && suggestedCommand.MatchString(text) && !strings.Contains(text, "--schema") {
		text += " (with --schema " + schema + ")"
	}
	return text
}
