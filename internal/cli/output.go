package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"github.com/oncepost/oncepost/internal/reportjson"
	"github.com/oncepost/oncepost/internal/safetext"
)

// Report holds the flag of a command that reports, which embeds it.
type Report struct {
	JSON bool `name:"json" help:"Print JSON, one object a line."`
}

// PrintJSON writes value as one line, as [reportjson.Marshal] has it.
func (a *App) PrintJSON(value any) error {
	line, err := reportjson.Marshal(value)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(a.Out, printableJSON(string(line)))
	return err
}

// Table aligns rows for people. Every cell is escaped.
type Table struct {
	out    *tabwriter.Writer
	header []string
}

// Table starts a table on standard output. The header, if any, is written
// with the first row. End it with Flush.
func (a *App) Table(header ...string) *Table {
	return &Table{out: tabwriter.NewWriter(a.Out, 0, 0, 2, ' ', 0), header: header}
}

// Row adds a row. A time is written in UTC, a duration rounded, bytes as text,
// a pointer as what it points to, and nil or nothing as a dash.
func (t *Table) Row(cells ...any) {
	if len(t.header) > 0 {
		_, _ = fmt.Fprintln(t.out, strings.Join(t.header, "\t"))
		t.header = nil
	}
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = Text(cell)
	}
	_, _ = fmt.Fprintln(t.out, strings.Join(texts, "\t"))
}

// Flush writes the table.
func (t *Table) Flush() error { return t.out.Flush() }

// Progress reports a growing count on standard error.
type Progress struct {
	to       io.Writer
	what     string
	total    int64 // 0 if it is not known
	terminal bool
	shown    time.Time
	dirty    bool
}

// Progress starts a report of what, such as "receipts pruned". Quick work
// shows nothing. End it with Done.
func (a *App) Progress(what string) *Progress {
	return &Progress{to: a.Err, what: what, terminal: IsTerminal(a.Err), shown: time.Now()}
}

// ProgressBar is [App.Progress] for work whose size is known. The count may pass it.
func (a *App) ProgressBar(what string, total int64) *Progress {
	p := a.Progress(what)
	p.total = total
	return p
}

// Set gives the count so far.
func (p *Progress) Set(count int64) {
	every, format := 5*time.Second, "%s %s\n"
	if p.terminal {
		every, format = 200*time.Millisecond, "\r%s %s"
	}
	if time.Since(p.shown) >= every {
		p.shown, p.dirty = time.Now(), p.terminal
		_, _ = fmt.Fprintf(p.to, format, p.describe(count), safetext.Escape(p.what))
	}
}

func (p *Progress) describe(count int64) string {
	if p.total == 0 {
		return fmt.Sprint(count)
	}
	const width = 30
	total := max(p.total, count)
	return fmt.Sprintf("[%-*s] %3d%% %d of %d", width, strings.Repeat("=", int(width*count/total)), 100*count/total, count, total)
}

// Done clears the report from a terminal.
func (p *Progress) Done() {
	if p.dirty {
		_, _ = io.WriteString(p.to, "\r\x1b[K")
	}
}

// IsTerminal reports whether stream is one.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
