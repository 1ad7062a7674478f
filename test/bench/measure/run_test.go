package measure

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/test/bench/lab"
)

func run(t *testing.T, scenarios ...Scenario) Report {
	l, err := lab.New(lab.Config{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer l.Close()
	return Run(t.Context(), l, scenarios, Conditions{Repeats: 3})
}

// scripted gives the rates in turn, and then fails.
func scripted(name string, order *string, rates ...float64) *Trial {
	return &Trial{Name: name, Run: func(context.Context, *lab.Lab) (Figures, error) {
		*order += name
		if len(rates) == 0 {
			return nil, errors.New("wrong balance")
		}
		figures := Figures{Rate: rates[0]}
		rates = rates[1:]
		return figures, nil
	}}
}

func TestVerdictIsTheMedianOfInterleavedRounds(t *testing.T) {
	var order string
	a, b := scripted("a", &order, 90, 40, 300), scripted("b", &order, 10, 20, 30)
	report := run(t,
		Scenario{Rows: []Row{{Of: a.Rate(), Over: b.Rate(), Target: AtLeast(9)}}},
		Scenario{Rows: []Row{{Of: a.Rate(), Over: b.Rate(), Target: AtLeast(9.1)}, {Of: a.Rate(), Target: AtMost(89)}}})

	require.Equal(t, "ababab", order)
	require.Equal(t, []float64{9, 2, 10}, report[0].Results[0].rounds())
	require.Equal(t, "met", report[0].Results[0].verdict())
	require.Equal(t, "MISSED", report[1].Results[0].verdict())
	require.Equal(t, "MISSED", report[1].Results[1].verdict())
	require.NoError(t, report.Err())
}

func TestATrialThatFailsOnceGivesNoFigure(t *testing.T) {
	var order string
	report := run(t, Scenario{Chart: "rates", Rows: []Row{{Of: scripted("a", &order, 777, 777).Rate(), Target: AtLeast(1)}}})

	require.ErrorContains(t, report.Err(), "a: wrong balance")
	require.Contains(t, report.Table(), "FAILED")
	require.NotContains(t, report.Table()+report.Chart(), "777")
}

func TestAPartialRunReplacesOnlyItsScenarios(t *testing.T) {
	var order string
	steady := func(name string, rate float64) Scenario {
		return Scenario{Name: name, Rows: []Row{{Of: scripted(name, &order, rate, rate, rate).Rate()}}}
	}
	all := []Scenario{steady("worker", 1), steady("relay", 2)}
	encoded, err := run(t, all...).JSON()
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "results.json")
	require.NoError(t, os.WriteFile(path, encoded, 0o600))
	saved, err := Load(path)
	require.NoError(t, err)

	merged := saved.Merge(run(t, steady("relay", 3)), all)

	require.Len(t, merged, 2)
	require.Equal(t, []float64{1, 1, 1}, merged[0].Results[0].rounds())
	require.Equal(t, []float64{3, 3, 3}, merged[1].Results[0].rounds())
}

func TestAnInterruptedRunKeepsItsFinishedRounds(t *testing.T) {
	l, err := lab.New(lab.Config{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer l.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var order string
	first := scripted("a", &order, 1, 2, 3)
	second := &Trial{Run: func(ctx context.Context, _ *lab.Lab) (Figures, error) {
		if order == "aaa" {
			interrupt()
		}
		return Figures{Rate: 1}, ctx.Err()
	}}
	report := Run(ctx, l, []Scenario{{Rows: []Row{{Of: first.Rate(), Over: second.Rate()}}}}, Conditions{Repeats: 5})

	require.NoError(t, report.Err())
	require.Equal(t, 2, report[0].Conditions.Repeats)
	require.Equal(t, []float64{1, 2}, report[0].Results[0].rounds())
}
