package measure

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// Table is the report in Markdown, aligned so that it reads in a terminal too.
func (r Report) Table() string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 1, ' ', 0)
	line := func(cells ...string) { fmt.Fprintf(table, "| %s\t|\n", strings.Join(cells, "\t| ")) }
	line("scenario", "what", "medians", "measured", "spread", "target", "result")
	line(slices.Repeat([]string{"---"}, 7)...)
	var runs []string
	for _, section := range r {
		for _, result := range section.Results {
			medians, measured, spread := result.cells()
			line(section.Name, result.Label, medians, measured, spread, result.target(), result.verdict())
		}
		if run := section.Conditions.String(); !slices.Contains(runs, run) {
			runs = append(runs, run)
		}
	}
	_ = table.Flush() // a strings.Builder cannot fail
	return out.String() + "\n" + strings.Join(runs, "\n") + "\n"
}

func (c Conditions) String() string {
	text := fmt.Sprintf("Measured on %s, on %s; rounds: %d, scale: %g.", c.Date, c.Machine, c.Repeats, c.Scale)
	if len(c.Overrides) > 0 {
		text += " Not at the defaults: " + strings.Join(c.Overrides, ", ") + "."
	}
	return text
}

func (r Result) cells() (medians, measured, spread string) {
	if r.Failure != "" {
		return "", "", ""
	}
	if r.Over != nil {
		medians = number(median(r.Of.Rounds)) + r.Of.Unit + " against " + number(median(r.Over.Rounds)) + r.Over.Unit
	}
	rounds := r.rounds()
	spread = "one run"
	if len(rounds) > 1 {
		spread = number(slices.Min(rounds)) + " to " + number(slices.Max(rounds))
	}
	return medians, number(median(rounds)) + r.unit(), spread
}

func (r Result) unit() string {
	switch {
	case r.Over != nil:
		return "×"
	case r.Of != nil:
		return r.Of.Unit
	}
	return ""
}

func (r Result) target() string {
	switch {
	case r.Target.AtLeast != 0:
		return fmt.Sprintf("≥ %g%s", r.Target.AtLeast, r.unit())
	case r.Target.AtMost != 0:
		return fmt.Sprintf("≤ %g%s", r.Target.AtMost, r.unit())
	}
	return ""
}

func number(value float64) string {
	switch {
	case value >= 100, value == math.Trunc(value):
		return humanize.Commaf(math.Round(value))
	case value >= 10:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.2f", value)
}
