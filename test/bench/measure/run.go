package measure

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/oncepost/oncepost/test/bench/lab"
)

type outcome struct {
	rounds []Figures
	err    error
}

// Run takes every trial of the scenarios in turn, as many times as the
// conditions say. A trial that fails is dropped, and fails the rows that name it.
// If ctx ends, the report has the rounds that were finished, or is empty.
func Run(ctx context.Context, l *lab.Lab, scenarios []Scenario, conditions Conditions) Report {
	outcomes, spent := map[*Trial]*outcome{}, map[string]time.Duration{}
	var report Report
	for round := range conditions.Repeats {
		for _, scenario := range scenarios {
			began := time.Now()
			for _, trial := range scenario.trials() {
				if outcomes[trial] == nil {
					outcomes[trial] = &outcome{}
				}
				o := outcomes[trial]
				if ctx.Err() == nil && o.err == nil && len(o.rounds) == round && (round == 0 || !trial.Once) {
					o.take(ctx, l, trial)
				}
			}
			spent[scenario.Name] += time.Since(began)
		}
		if ctx.Err() != nil {
			break
		}
		conditions.Repeats = round + 1
		report = reportOf(scenarios, outcomes, spent, conditions)
		l.Logger.Info("finished a round", "round", round+1)
	}
	return report
}

func reportOf(scenarios []Scenario, outcomes map[*Trial]*outcome, spent map[string]time.Duration, conditions Conditions) (report Report) {
	for _, scenario := range scenarios {
		section := Section{Name: scenario.Name, Chart: scenario.Chart, Conditions: conditions, Seconds: spent[scenario.Name].Seconds()}
		for _, row := range scenario.Rows {
			section.Results = append(section.Results, row.result(outcomes))
		}
		report = append(report, section)
	}
	return report
}

func (s Scenario) trials() (trials []*Trial) {
	for _, row := range s.Rows {
		for _, trial := range []*Trial{row.Of.Trial, row.Over.Trial} {
			if trial != nil && !slices.Contains(trials, trial) {
				trials = append(trials, trial)
			}
		}
	}
	return trials
}

func (o *outcome) take(ctx context.Context, l *lab.Lab, trial *Trial) {
	runtime.GC() // now, and not while a contender needs the core
	began := time.Now()
	figures, err := lab.Within(l, func(l *lab.Lab) (Figures, error) { return trial.Run(ctx, l) })
	if err != nil {
		o.err = err
		l.Logger.Error("failed", "trial", trial.Name, "error", err)
		return
	}
	o.rounds = append(o.rounds, figures)
	log := l.Logger.With("round", len(o.rounds), "trial", trial.Name, "took", time.Since(began).Round(100*time.Millisecond))
	if rate, ok := figures[Rate]; ok {
		log = log.With("rate", int(rate))
	}
	log.Info("measured")
}

func (r Row) result(outcomes map[*Trial]*outcome) Result {
	result := Result{Label: r.Label, Target: r.Target}
	var err error
	if result.Of, err = r.Of.series(outcomes); err == nil && r.Over.Trial != nil {
		result.Over, err = r.Over.series(outcomes)
	}
	if err != nil {
		result.Failure = err.Error()
	}
	return result
}

func (r Reading) series(outcomes map[*Trial]*outcome) (*Series, error) {
	o := outcomes[r.Trial]
	if o.err != nil {
		return nil, fmt.Errorf("%s: %w", r.Trial.Name, o.err)
	}
	series := &Series{Trial: r.Trial.Name, Unit: r.Figure.Unit}
	for _, figures := range o.rounds {
		value, ok := figures[r.Figure]
		if !ok {
			return nil, fmt.Errorf("%s does not measure %s", r.Trial.Name, r.Figure.Name)
		}
		series.Rounds = append(series.Rounds, value)
	}
	return series, nil
}

// Best runs work once with each setting, and for the rest of the run returns
// the setting that gave the highest rate.
func Best[T any](l *lab.Lab, what string, settings []T, work func(*lab.Lab, T) (Figures, error)) (T, error) {
	return lab.Shared(l, "the best "+what, func(l *lab.Lab) (best T, _ error) {
		var highest float64
		for _, setting := range settings {
			figures, err := lab.Within(l, func(l *lab.Lab) (Figures, error) { return work(l, setting) })
			if err != nil {
				return best, err
			}
			l.Logger.Info("tried", "what", what, "setting", setting, "rate", int(figures[Rate]))
			if figures[Rate] > highest {
				best, highest = setting, figures[Rate]
			}
		}
		return best, nil
	})
}
