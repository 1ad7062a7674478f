package inbox

import "strconv"

// Outcome is what became of an operation, over all of its attempts.
type Outcome int

const (
	// Unknown means that the operation may or may not have happened: a commit's
	// reply was lost, another attempt is still running, or the primary did not
	// answer. It is neither success nor failure. Retry with the same identity,
	// never with a new one. It is the zero value.
	Unknown Outcome = iota
	// Applied means that this call committed the operation.
	Applied
	// Replayed means that an earlier call did. The result is that call's.
	Replayed
	// Refused means that the business said no, in this call or an earlier one.
	Refused
	// Conflict means that the identity was already used for other content.
	Conflict
	// RolledBack means that the operation has not happened: this call held its
	// identity, which no earlier attempt can then have used, and gave it up.
	// An identity that is invalid is reported so too.
	RolledBack

	outcomes = iota
)

// String is the outcome's name in logs, metrics and HTTP answers.
func (o Outcome) String() string {
	if o < 0 || o >= outcomes {
		return "Outcome(" + strconv.Itoa(int(o)) + ")"
	}
	return [outcomes]string{"unknown", "applied", "replayed", "refused", "conflict", "rolled_back"}[o]
}

// Report says what became of an operation. No error is returned beside it,
// because "if err != nil" would take an unknown outcome for a failure.
type Report struct {
	Outcome Outcome
	// Identity is what to retry or look up.
	Identity Identity
	// Result is set for Applied, Replayed and Refused.
	Result Result
	// Cause is set for RolledBack and Unknown. It is nil for the other outcomes,
	// except for a Conflict because another sender used the key, which only inboxhttp meets.
	Cause error
}

func reportOf(result Result) Report {
	switch {
	case result.Refused:
		return Report{Outcome: Refused, Result: result}
	case result.Repeat:
		return Report{Outcome: Replayed, Result: result}
	}
	return Report{Outcome: Applied, Result: result}
}
