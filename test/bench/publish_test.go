package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/test/bench/measure"
)

func measured(scenario string, figure, scale float64) measure.Section {
	return measure.Section{
		Name: scenario, Conditions: measure.Conditions{Scale: scale},
		Results: []measure.Result{{Of: &measure.Series{Rounds: []float64{figure}}}},
	}
}

func TestPublishingSomeScenariosKeepsTheOthersFigures(t *testing.T) {
	opts, page := &options{Dir: t.TempDir()}, filepath.Join(t.TempDir(), "performance.md")
	require.NoError(t, os.WriteFile(page, []byte(figuresBegin+figuresEnd), 0o600))
	publish := func(report ...measure.Section) error {
		require.NoError(t, save(report, opts.results(), filepath.Join(opts.Dir, "chart.svg")))
		return (&publishCommand{Page: page}).Run(opts)
	}
	require.NoError(t, publish(measured("worker", 111, 1), measured("timers", 222, 1)))

	require.NoError(t, publish(measured("timers", 333, 1)))
	require.ErrorContains(t, publish(measured("timers", 444, 0.1)), "not measured at full scale")

	text, err := os.ReadFile(page)
	require.NoError(t, err)
	require.Regexp(t, `(?s)worker.*111.*timers.*333`, string(text))
	require.NotRegexp(t, `222|444`, string(text))
}
