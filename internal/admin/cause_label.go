package admin

import (
	"regexp"
	"strings"

	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

var reasonLabels = map[Reason]string{
	positionstore.Failed:      "the handler failed",
	positionstore.Postponed:   "postponed by the handler",
	positionstore.Held:        "held behind an earlier message of its key",
	positionstore.Undecodable: "it cannot be decoded",
	positionstore.NoIdentity:  "it has no usable ID or tenant",
	positionstore.Conflict:    "its ID was already used",
}

// sqlStateLabels has codes, and classes of codes.
var sqlStateLabels = map[string]string{
	"22":    "PostgreSQL refused a value",
	"22001": "a value is too long for its column",
	"22003": "a number is out of range",
	"22012": "division by zero",
	"23":    "a constraint was violated",
	"23502": "a not-null constraint was violated",
	"23503": "a foreign key was violated",
	"23505": "a unique constraint was violated",
	"23514": "a check constraint was violated",
	"42":    "a statement is wrong",
	"42501": "a grant is missing, or a row policy refused it",
	"42703": "a column does not exist",
	"42883": "a function does not exist",
	"42P01": "a table does not exist",
	"53":    "PostgreSQL lacks memory or space",
	"57014": "a statement timed out",
	"P0":    "a function or a trigger raised an error",
}

// phraseLabels are tried in order.
var phraseLabels = []struct{ phrase, label string }{
	{"it kills the process", "it kills the process"},
	{"panic: ", "a panic"},
	{"passed its timeout", "a timeout"},
	{"context deadline exceeded", "a timeout"},
	{"i/o timeout", "a network timeout"},
	{"connection refused", "a connection was refused"},
	{"connection reset", "a connection was reset"},
	{"no such host", "a host was not found"},
	{"no rows in result set", "a row was not found"},
	{"it is a tombstone", "it is a tombstone"},
	{"the value is null or empty", "the value is null or empty"},
	{"the object has none of the fields", "the object has none of the expected fields"},
	{"cannot unmarshal", "a JSON value has the wrong type"},
	{"unable to unmarshal", "a JSON value has the wrong type"},
	{"jsontext: ", "it is not valid JSON"},
	{"invalid character", "it is not valid JSON"},
	{"unexpected end of JSON", "it is not valid JSON"},
	{"unexpected EOF", "its input ends early"},
	{"over the limit of", "something is over its limit"},
	{"is missing", "a header or a field is missing"},
	{"for other content", "the content differs"},
	{"already used on topic", "the first use was on another topic"},
}

var sqlState = regexp.MustCompile(`\(SQLSTATE (\w{5})\)`)

// CauseLabel describes a record's error in fixed words. It copies nothing from the
// error's text, where any word may have come from the record.
func CauseLabel(reason Reason, cause string) string {
	label := reasonLabels[reason]
	if reason == positionstore.Held {
		return label
	}
	if match := sqlState.FindStringSubmatch(cause); match != nil {
		for _, code := range []string{match[1], match[1][:2]} {
			if detail, known := sqlStateLabels[code]; known {
				return label + ": " + detail
			}
		}
		return label + ": PostgreSQL refused a statement"
	}
	for _, known := range phraseLabels {
		if strings.Contains(cause, known.phrase) {
			return label + ": " + known.label
		}
	}
	return label
}
