package measure

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Report is the results of some scenarios.
type Report []Section

// Section is one scenario's results. All of them come from one run.
type Section struct {
	Name       string     `json:"scenario"`
	Chart      string     `json:"chart,omitzero"`
	Conditions Conditions `json:"conditions"`
	// Seconds includes set-up, but no trial that an earlier scenario had run.
	Seconds float64  `json:"seconds"`
	Results []Result `json:"results"`
}

// Conditions describes a run.
type Conditions struct {
	Date    string  `json:"date"`
	Machine string  `json:"machine"`
	Repeats int     `json:"repeats"`
	Scale   float64 `json:"scale"`
	// Overrides names the settings that were not at their defaults.
	Overrides []string `json:"overrides,omitempty"`
}

// Result is a measured [Row].
type Result struct {
	Label   string  `json:"label"`
	Of      *Series `json:"of,omitzero"`
	Over    *Series `json:"over,omitzero"`
	Target  Target  `json:"target,omitzero"`
	Failure string  `json:"failure,omitzero"`
}

// Series is one figure of one trial, in each round.
type Series struct {
	Trial  string    `json:"trial"`
	Unit   string    `json:"unit"`
	Rounds []float64 `json:"rounds"`
}

// rounds divides within each round, so that a machine whose speed drifts moves both sides alike.
func (r Result) rounds() []float64 {
	if r.Over == nil {
		return r.Of.Rounds
	}
	ratios := make([]float64, min(len(r.Of.Rounds), len(r.Over.Rounds)))
	for i := range ratios {
		ratios[i] = r.Of.Rounds[i] / r.Over.Rounds[i]
	}
	return ratios
}

func (r Result) verdict() string {
	if r.Failure != "" {
		return "FAILED"
	}
	switch value := median(r.rounds()); {
	case r.Target == Target{}:
		return ""
	case value >= r.Target.AtLeast && (r.Target.AtMost == 0 || value <= r.Target.AtMost):
		return "met"
	}
	return "MISSED"
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Err joins the failures of the report's trials. A missed target is not one.
func (r Report) Err() error {
	var failures []string
	var err error
	for _, section := range r {
		for _, result := range section.Results {
			if result.Failure != "" && !slices.Contains(failures, result.Failure) {
				failures = append(failures, result.Failure)
				err = errors.Join(err, errors.New(result.Failure))
			}
		}
	}
	return err
}

// Merge returns the scenarios in order, each from the newer report if it has it.
func (r Report) Merge(newer Report, order []Scenario) (merged Report) {
	both := slices.Concat(newer, r)
	for _, scenario := range order {
		if i := slices.IndexFunc(both, func(s Section) bool { return s.Name == scenario.Name }); i >= 0 {
			merged = append(merged, both[i])
		}
	}
	return merged
}

// Load reads a saved report. A missing file is an empty one.
func Load(path string) (report Report, err error) {
	saved, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		err = json.Unmarshal(saved, &report)
	}
	return report, err
}

// JSON is the report as [Load] reads it.
func (r Report) JSON() ([]byte, error) { return json.Marshal(r, jsontext.WithIndent("  ")) }
