// Command bench measures oncepost against its targets and its peers, on real
// PostgreSQL and Kafka. Run it with "make bench"; docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/prometheus/procfs"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/measure"
	"github.com/oncepost/oncepost/test/bench/scenario"
)

type options struct {
	Dir string `required:"" type:"existingdir" help:"Holds the programs oncepost, ledger and peer, and receives the results."`

	Run     runCommand     `cmd:"" help:"Measure, and merge the results into results.json and chart.svg."`
	Publish publishCommand `cmd:"" help:"Copy the saved results into the manual."`
}

type runCommand struct {
	Only     []string      `enum:"${scenarios}" default:"${scenarios}" help:"The scenarios to run, of: ${scenarios}."`
	Repeats  int           `default:"3" help:"Rounds of interleaved trials."`
	Scale    float64       `default:"1" help:"Multiplies every size."`
	Patience time.Duration `default:"2m" help:"How long to wait for a contender."`

	DatabaseURL string   `env:"ONCEPOST_TEST_DATABASE_URL" help:"A superuser's URL on a running PostgreSQL, on this machine, to use as the main server."`
	Brokers     []string `env:"ONCEPOST_TEST_BROKERS" help:"A running Kafka, on this machine."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var names []string
	for _, s := range scenario.All {
		names = append(names, s.Name)
	}
	var opts options
	command := kong.Parse(&opts, kong.Name("bench"), kong.Vars{"scenarios": strings.Join(names, ",")}, kong.BindFor(ctx))
	err := command.Run(&opts)
	stop()
	command.FatalIfErrorf(err)
}

func (o *options) results() string { return filepath.Join(o.Dir, "results.json") }

func (c *runCommand) Validate() error {
	if c.Repeats < 1 || c.Scale <= 0 {
		return errors.New("--repeats and --scale must be above zero")
	}
	return nil
}

func (c *runCommand) Run(ctx context.Context, opts *options) error {
	saved, err := measure.Load(opts.results())
	if err != nil {
		return fmt.Errorf("%w; remove %s", err, opts.results())
	}
	conditions, err := c.conditions()
	if err != nil {
		return err
	}
	l, err := lab.New(lab.Config{
		BinDir: opts.Dir, DatabaseURL: c.DatabaseURL, Brokers: c.Brokers,
		Scale: c.Scale, Patience: c.Patience, Logger: slog.Default(),
	})
	if err != nil {
		return err
	}
	chosen := slices.DeleteFunc(slices.Clone(scenario.All), func(s measure.Scenario) bool { return !slices.Contains(c.Only, s.Name) })
	report := measure.Run(ctx, l, chosen, conditions)
	closeErr := l.Close()
	if len(report) == 0 {
		return errors.Join(errors.New("interrupted in the first round; nothing was saved"), closeErr)
	}

	for _, section := range report {
		slog.Info("finished", "scenario", section.Name, "seconds", int(section.Seconds))
	}
	fmt.Print("\n", report.Table())
	merged := saved.Merge(report, scenario.All)
	return errors.Join(report.Err(), closeErr, save(merged, opts.results(), filepath.Join(opts.Dir, "chart.svg")))
}

func save(report measure.Report, results, chart string) error {
	encoded, err := report.JSON()
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(results, append(encoded, '\n'), 0o644), os.WriteFile(chart, []byte(report.Chart()), 0o644))
}

func (c *runCommand) conditions() (measure.Conditions, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return measure.Conditions{}, fmt.Errorf("the benchmark needs Linux: %w", err)
	}
	cpus, cpuErr := proc.CPUInfo()
	memory, memoryErr := proc.Meminfo()
	if err := errors.Join(cpuErr, memoryErr); err != nil {
		return measure.Conditions{}, err
	}
	conditions := measure.Conditions{
		Date: time.Now().UTC().Format(time.DateOnly), Repeats: c.Repeats, Scale: c.Scale,
		Machine: fmt.Sprintf("%d cores (%s) with %.0f GiB", runtime.NumCPU(), cpus[0].ModelName, float64(*memory.MemTotal)/(1<<20)),
	}
	if c.DatabaseURL != "" || len(c.Brokers) > 0 {
		conditions.Overrides = append(conditions.Overrides, "servers that were already running")
	}
	// The contenders inherit the environment, which is how to try another setting.
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		ours := strings.HasPrefix(name, "LEDGER_") || strings.HasPrefix(name, "ONCEPOST_")
		if ours && !strings.HasPrefix(name, "ONCEPOST_TEST_") && name != "ONCEPOST_CACHE_DIR" || name == "GOGC" || name == "GOMEMLIMIT" {
			conditions.Overrides = append(conditions.Overrides, name)
		}
	}
	return conditions, nil
}
