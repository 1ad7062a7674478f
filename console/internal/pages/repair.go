package pages

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/repair"
	"github.com/oncepost/oncepost/console/internal/view"
	"github.com/oncepost/oncepost/internal/admin"
)

// repairTerms are a repair's title, the word on its button, and the section that it belongs to.
type repairTerms struct{ Title, Verb, Section, SectionName string }

var repairNames = map[repair.Kind]repairTerms{
	repair.QuarantineRetry:   {"Retry records", "Retry", "/quarantine", "Quarantine"},
	repair.QuarantineDiscard: {"Discard records", "Discard", "/quarantine", "Quarantine"},
	repair.QuarantineEdit:    {"Edit and retry a record", "Save and retry", "/quarantine", "Quarantine"},
	repair.ConsumerSeek:      {"Move positions", "Move", "/consumers", "Consumers"},
	repair.ConsumerAcceptGap: {"Accept a gap", "Accept the gap", "/consumers", "Consumers"},
	repair.ConsumerResume:    {"Resume partitions", "Resume", "/consumers", "Consumers"},
	repair.ConsumerRename:    {"Rename a consumer", "Rename", "/consumers", "Consumers"},
	repair.ConsumerBind:      {"Hand over a group", "Hand over", "/consumers", "Consumers"},
	repair.ConsumerReset:     {"Reset a consumer", "Reset", "/consumers", "Consumers"},
	repair.ConsumerRemove:    {"Remove a consumer", "Remove", "/consumers", "Consumers"},
	repair.OutboxRetry:       {"Retry held events", "Retry", "/outbox", "Outbox"},
	repair.OutboxDiscard:     {"Discard held events", "Discard", "/outbox", "Outbox"},
	repair.OutboxVerify:      {"Verify a topic", "Verify", "/outbox", "Outbox"},
	repair.OutboxRepublish:   {"Republish events", "Republish", "/outbox", "Outbox"},
	repair.OutboxAcceptLoss:  {"Accept a loss", "Accept the loss", "/outbox", "Outbox"},
	repair.TimerCancel:       {"Cancel a timer", "Cancel the timer", "/timers", "Timers"},
	repair.TimerFire:         {"Fire a timer now", "Fire now", "/timers", "Timers"},
	repair.EffectRetry:       {"Retry effects", "Retry", "/effects", "Effects"},
	repair.EffectResolve:     {"Resolve an effect", "Resolve", "/effects", "Effects"},
	repair.EffectPause:       {"Pause effects", "Pause", "/effects", "Effects"},
	repair.EffectResume:      {"Resume effects", "Resume", "/effects", "Effects"},
	repair.DatabaseReplace:   {"Replace the original database", "Replace", "/", "Overview"},
	repair.DatabaseDetach:    {"Detach this copy", "Detach", "/", "Overview"},
	repair.Prune:             {"Prune expired rows", "Prune", "/", "Overview"},
	repair.Erase:             {"Erase stored content", "Erase", "/erase", "Erase"},
}

func repairName(kind repair.Kind) repairTerms {
	return cmp.Or(repairNames[kind], repairTerms{"Repair", "Carry out", "/", "Overview"})
}

// planForm is a plan with the form that confirms it.
type planForm struct {
	repair.Plan
	// Request is the repair's values as a query string. In fields of their own, a browser would change their line ends.
	Request string
	// Reason is what was typed, and Refusal is why the plan is shown a second time.
	Reason  string
	Refusal *access.Problem
	// RecordsLink leads to the quarantined records that the plan is for.
	RecordsLink string
	// Edit is set for a plan that edits a record.
	Edit *editPreview
}

// planPage is posted to by a form that has content, which must stay out of URLs and so out of logs.
func (s *server) planPage(r *request) (page, error) {
	if err := r.parseForm(); err != nil {
		return page{Title: "Repair"}, err
	}
	return s.plan(r, repair.Kind(r.PathValue("kind")), untypedValues(r.Form), planForm{})
}

func (s *server) plan(r *request, kind repair.Kind, values url.Values, form planForm) (page, error) {
	name := repairName(kind)
	p := page{Template: "plan", Section: name.Section, Title: name.Title}
	asked, err := repair.FromForm(kind, values)
	if err == nil {
		form.Plan, err = s.Repairs.Plan(r.Context(), r.viewer, asked)
	}
	form.Kind, form.Request = kind, values.Encode()
	if (kind == repair.QuarantineRetry || kind == repair.QuarantineDiscard) && !form.Idle {
		if ids := values["id"]; len(ids) == 1 {
			form.RecordsLink = r.link("/quarantine/" + url.PathEscape(ids[0]))
		} else if len(ids) == 0 {
			form.RecordsLink = r.address("/quarantine/records", maps.Clone(values), nil)
		}
	}
	p.Data = form
	return p, err
}

func (r *request) parseForm() error {
	if err := r.ParseForm(); err != nil {
		return access.Problemf(http.StatusBadRequest, "the form could not be read, and nothing was changed: %v", err)
	}
	return nil
}

// start redirects to the run. The plan's token names the run, so a second submission arrives at the same one.
func (s *server) start(r *request) (page, error) {
	kind := repair.Kind(r.PathValue("kind"))
	p := page{Section: repairName(kind).Section, Title: repairName(kind).Title}
	if err := r.parseForm(); err != nil {
		return p, err
	}
	values := untypedValues(r.PostForm)
	if r.PostForm.Has("request") {
		var err error
		if values, err = url.ParseQuery(r.PostForm.Get("request")); err != nil {
			return p, access.Problemf(http.StatusBadRequest, "the form was damaged, and nothing was changed; make the plan again")
		}
	}
	asked, err := repair.FromForm(kind, values)
	if err != nil {
		return p, err
	}
	reason := r.PostForm.Get("reason")
	run, err := s.Repairs.Start(r.Context(), r.viewer, asked, repair.Submission{Reason: reason, Plan: r.PostForm.Get("plan")})
	if err == nil {
		// Most repairs take a moment, so their page can open on the result. That page reports a failure of this.
		_, _ = s.Repairs.Wait(r.Context(), r.viewer, run.ID, time.Second)
		return redirect(r.link("/repairs/" + run.ID)), nil
	}
	refusal := access.Explain(r.viewer, err)
	switch {
	case kind.ChangesNothing():
		return p, err
	case refusal.Status >= http.StatusInternalServerError: // it may have started, and a new plan would do it again
		return p, access.Problemf(refusal.Status, "%s Reload this page to submit it again: it will not be done twice.", sentence(refusal.Detail))
	}
	p, err = s.plan(r, kind, values, planForm{Reason: reason, Refusal: refusal})
	p.status = refusal.Status
	return p, err
}

func (s *server) runsPage(r *request) (page, error) {
	p := page{Template: "runs", Section: "/repairs", Title: "Repairs", Refresh: liveInterval}
	return load(r, p, func(ctx context.Context, paging view.Paging) (view.Page[repair.Run], error) {
		return s.Repairs.Runs(ctx, r.viewer, paging)
	})
}

type runReport struct {
	repair.Run
	// Verdicts and Lost are the result of a verification.
	Verdicts []admin.PartitionVerdict
	Lost     int64
}

func (s *server) runPage(r *request) (page, error) {
	p := page{Template: "run", Section: "/repairs", Title: "Repair", Refresh: time.Second}
	run, err := s.Repairs.Wait(r.Context(), r.viewer, r.PathValue("id"), 0)
	if err != nil {
		return p, err
	}
	if p.Title = repairName(run.Kind).Title; run.State != repair.Running {
		p.Refresh = 0
	}
	report := runReport{Run: run}
	if run.Kind == repair.OutboxVerify && run.State == repair.Succeeded {
		var result view.Page[admin.PartitionVerdict]
		err = json.Unmarshal(run.Result, &result)
		report.Verdicts = result.Items
		report.Lost, _ = admin.Verification{Partitions: result.Items}.Lost()
	}
	p.Data = report
	return p, err
}

func erasePage(r *request) (page, error) {
	return page{Template: "erase", Section: "/erase", Title: "Erase"}, r.viewer.Require(access.Repair)
}
