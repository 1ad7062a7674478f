// Package doctor looks for settings of PostgreSQL and Kafka that weaken
// oncepost's guarantees or will stop it, and gives each its remedy. It changes nothing.
package doctor

import "fmt"

// Level is how bad a finding is.
type Level string

// The levels.
const (
	OK Level = "ok"
	// Warn is a risk, or something that could not be checked.
	Warn Level = "warn"
	// Fail breaks a guarantee, or stops oncepost from working.
	Fail Level = "fail"
)

// Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitzero"`
}

// Report gathers findings in the order of their checks.
type Report []Finding

func (r *Report) ok(check, format string, args ...any) {
	*r = append(*r, Finding{Check: check, Level: OK, Detail: fmt.Sprintf(format, args...)})
}

func (r *Report) add(level Level, check, detail, remedy string) {
	*r = append(*r, Finding{Check: check, Level: level, Detail: detail, Remedy: remedy})
}

// Count is the number of findings at a level.
func (r *Report) Count(level Level) (count int) {
	for _, finding := range *r {
		if finding.Level == level {
			count++
		}
	}
	return count
}
