package inboxhttp

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/pg"
)

// answer returns the response for the inbox's report, or 503 if too many large ones are being sent.
func (m *Middleware) answer(in *incoming, report inbox.Report, location string) *response {
	if answer := m.responseTo(in.request, report, location); in.memory.fitsAnswer(answer) {
		return answer
	}
	return (&Problem{Status: http.StatusServiceUnavailable, Outcome: report.Outcome.String(), Key: report.Identity.ID,
		Detail: "The server is busy sending other large answers. Retry with the same key, never with a new one, to get this one.",
	}).response()
}

// responseTo leaves out an error's text, which can quote other people's data.
func (m *Middleware) responseTo(r *http.Request, report inbox.Report, location string) *response {
	problem := &Problem{Outcome: report.Outcome.String(), Key: report.Identity.ID}
	switch report.Outcome {
	case inbox.Applied, inbox.Replayed, inbox.Refused:
		if report.Result.Erased {
			return erasedResponse(problem)
		}
		return responseFor(report.Result)
	case inbox.Conflict:
		problem.Status, problem.Detail = http.StatusConflict, conflictDetail(report.Cause)
	case inbox.RolledBack:
		if unstored, ok := errors.AsType[*unstoredError](report.Cause); ok {
			return unstored.response
		}
		if returned, ok := errors.AsType[*Problem](report.Cause); ok {
			return returned.response()
		}
		problem.Status, problem.Detail = http.StatusInternalServerError, "The operation failed and was rolled back. It may be retried with the same key."
		if pg.FaultOf(report.Cause) != pg.Message {
			problem.Status, problem.Detail = http.StatusServiceUnavailable, "The database was busy or unreachable, and the operation was rolled back. Retry with the same key."
		}
	case inbox.Unknown:
		if location == "" && m.config.Location != nil {
			location = m.config.Location(report.Identity.ID)
		}
		problem.Status, problem.Location = http.StatusServiceUnavailable, cmp.Or(location, originalURL(r).RequestURI())
		problem.Detail = "The operation may or may not have happened: an attempt is still running, or the database did not answer in time. " +
			"Retry with the same key, never with a new one."
	}
	return problem.response()
}

func erasedResponse(problem *Problem) *response {
	problem.Status = http.StatusGone
	problem.Detail = "This key was already used, and its answer has since been erased. Nothing was changed; do not send the request again with a new key."
	r := problem.response()
	r.header.Set("Idempotent-Replayed", "true")
	return r
}

func conflictDetail(cause error) string {
	const advice = " Nothing was changed. If the first request was yours, it has been carried out or refused: do not send it again with a new key."
	switch {
	case cause == nil:
		return "This key was already used for other content, and nothing was changed. Send the first content, or use a new key for a new operation."
	case errors.Is(cause, errMaybeDrained):
		return "This key was already used, and the requests cannot be compared: " + cause.Error() + "." + advice
	}
	return "This key was already used with other credentials, so its answer is withheld." + advice
}
