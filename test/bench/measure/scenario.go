// Package measure runs trials in interleaved rounds, and reports their ratios.
package measure

import (
	"context"

	"github.com/oncepost/oncepost/test/bench/lab"
)

// Scenario is some rows of the report. Selecting it runs the trials that they name.
type Scenario struct {
	Name string
	// Chart, if set, is the title of a panel that shows the rates in the rows.
	Chart string
	Rows  []Row
}

// Row is one figure, or with Over the ratio of two, taken round by round.
type Row struct {
	Label    string
	Of, Over Reading
	Target   Target
}

// Trial is one contender doing one piece of work. It runs once in each round,
// however many rows name it.
type Trial struct {
	Name string
	// Once is for a trial whose figures hardly vary: it runs in the first round only.
	Once bool
	// Run returns figures only if the work was done correctly. Its lab is closed afterwards.
	Run func(context.Context, *lab.Lab) (Figures, error)
}

// Figure names something that a trial measures.
type Figure struct{ Name, Unit string }

// Rate is messages, events or requests a second.
var Rate = Figure{"rate", "/s"}

// Figures is what one run of a trial measured.
type Figures map[Figure]float64

// Reading is one figure of one trial.
type Reading struct {
	Trial  *Trial
	Figure Figure
}

// Get names one of the trial's figures.
func (t *Trial) Get(figure Figure) Reading { return Reading{t, figure} }

// Rate names the trial's [Rate].
func (t *Trial) Rate() Reading { return t.Get(Rate) }

// Target bounds a row's median. With the zero value the row is only reported.
type Target struct {
	AtLeast float64 `json:"at_least,omitzero"`
	AtMost  float64 `json:"at_most,omitzero"`
}

// AtLeast is met by a median of bound or more.
func AtLeast(bound float64) Target { return Target{AtLeast: bound} }

// AtMost is met by a median of bound or less.
func AtMost(bound float64) Target { return Target{AtMost: bound} }
