package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/oncepost/oncepost/test/bench/measure"
	"github.com/oncepost/oncepost/test/bench/scenario"
)

const (
	figuresBegin = "<!-- figures: make bench-docs writes from here -->\n"
	figuresEnd   = "<!-- to here -->\n"
)

type publishCommand struct {
	Page string `arg:"" type:"existingfile" help:"The page whose figures to replace. The chart and the results go beside it."`
}

func (c *publishCommand) Run(opts *options) error {
	report, err := measure.Load(opts.results())
	if err != nil {
		return err
	}
	if len(report) == 0 {
		return errors.New("there are no results; run make bench")
	}
	for _, section := range report {
		if run := section.Conditions; run.Scale != 1 || len(run.Overrides) > 0 {
			return fmt.Errorf("%s was not measured at full scale and default settings; run make bench ONLY=%[1]s", section.Name)
		}
	}
	if err := report.Err(); err != nil {
		return fmt.Errorf("run the scenarios that failed again: %w", err)
	}
	page, err := os.ReadFile(c.Page)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), figuresBegin)
	_, after, found := strings.Cut(rest, figuresEnd)
	if !found {
		return fmt.Errorf("%s lacks the lines %q and %q", c.Page, figuresBegin, figuresEnd)
	}
	stem := strings.TrimSuffix(c.Page, ".md")
	// A fresh clone has results only for the scenarios that were just run.
	published, err := measure.Load(stem + ".json")
	if err != nil {
		return err
	}
	report = published.Merge(report, scenario.All)
	figures := fmt.Sprintf("\n![Rates of oncepost and its peers](%s.svg)\n\n%s\n[%[1]s.json](%[1]s.json) has every round.\n\n", filepath.Base(stem), report.Table())
	return errors.Join(
		save(report, stem+".json", stem+".svg"),
		os.WriteFile(c.Page, []byte(before+figuresBegin+figures+figuresEnd+after), 0o644))
}
