package api

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/repair"
	"github.com/oncepost/oncepost/console/internal/view"
	"github.com/oncepost/oncepost/internal/admin"
)

// Routes are all that the API serves.
func Routes() []Route {
	return slices.Concat([]Route{
		read("/status", "status", "What needs attention, and the installation at a glance", status),
		read("/doctor", "doctor", "Settings of PostgreSQL and Kafka that weaken the guarantees", view.View.Doctor),
		read("/messages/{id}", "inspectMessage", "One message's or request's story", message),
		read("/keys/{key}", "inspectKey", "A Kafka key's story", view.View.Key),
		read("/search", "search", "Find a key, a message ID, an idempotency key, an event ID or an effect's key", view.View.Search),
		read("/consumers", "listPartitions", "Each consumer's partitions, with position, lag and pause", view.View.Partitions),
		read("/quarantine", "listRecords", "Quarantined, postponed and held records, oldest first", view.View.Records),
		read("/quarantine/causes", "listCauses", "Quarantined records grouped by cause, the largest group first", view.View.Causes),
		read("/quarantine/edits", "listEdits", "Edits of quarantined records, each with both versions", view.View.Edits),
		read("/quarantine/{id}", "showRecord", "One record, with its exact bytes", record),
		read("/outbox/holds", "listHolds", "The topics, partitions and keys whose events are held", view.View.Holds),
		read("/outbox/events", "listEvents", "Pending and held events, oldest first", view.View.Events),
		read("/timers", "listTimers", "Waiting timers, in the order in which they will fire", view.View.Timers),
		read("/timers/{name}", "showTimer", "One timer, with its event", view.View.Timer),
		read("/effects", "listEffects", "Effects, oldest first; with no state, the unfinished ones", view.View.Effects),
		read("/effects/{key}", "showEffect", "One effect, with the history of its attempts", effect),
		read("/audit", "listAudit", "Who changed what and why, newest first", view.View.Audit),
		get("/repairs", "listRepairs", "The last week's repairs, newest first", nil, (*API).runs),
		get("/repairs/{id}", "showRepair", "A repair's progress, or how it ended", nil, (*API).run),
		get("/me", "me", "The caller's name and roles", nil, (*API).me),
		get("/openapi.json", "openAPI", "This document", nil, (*API).openAPI),
	},
		change("/quarantine/{id}/retry", "retryRecord", "Mark a record for its worker to replay", repair.QuarantineRetry),
		change("/quarantine/{id}/discard", "discardRecord", "Delete a record for good", repair.QuarantineDiscard),
		change("/quarantine/{id}/edit", "editRecord", "Mend a record's value or headers, and have it replayed", repair.QuarantineEdit),
		change("/quarantine/retry", "retryRecords", "Mark records for their workers to replay", repair.QuarantineRetry),
		change("/quarantine/discard", "discardRecords", "Delete records for good", repair.QuarantineDiscard),
		change("/consumers/{consumer}/seek", "seek", "Move positions, to skip records or read them again", repair.ConsumerSeek),
		change("/consumers/{consumer}/accept-gap", "acceptGap", "Carry on without records that Kafka no longer has", repair.ConsumerAcceptGap),
		change("/consumers/{consumer}/resume", "resume", "Carry on after a run of failures", repair.ConsumerResume),
		change("/consumers/{from}/rename", "rename", "Give a consumer another name", repair.ConsumerRename),
		change("/consumers/{name}/bind", "bind", "Hand a Kafka group to this consumer", repair.ConsumerBind),
		change("/consumers/{consumer}/reset", "reset", "Have a consumer forget what it applied, and read its topics again", repair.ConsumerReset),
		change("/consumers/{consumer}/remove", "remove", "Delete all that is stored under a consumer's name", repair.ConsumerRemove),
		change("/outbox/holds/{hold}/retry", "retryHold", "Have the relay try a hold now", repair.OutboxRetry),
		change("/outbox/holds/{hold}/discard", "discardEvents", "Delete the event that Kafka refuses", repair.OutboxDiscard),
		change("/outbox/retry", "retryHolds", "Have the relay try holds now", repair.OutboxRetry),
		change("/outbox/verify", "verify", "Check that Kafka still has a topic's delivered events", repair.OutboxVerify),
		change("/outbox/republish", "republish", "Send delivered events again, from the archive", repair.OutboxRepublish),
		change("/outbox/accept-loss", "acceptLoss", "Stop reporting a topic's lost events", repair.OutboxAcceptLoss),
		change("/timers/{name}/cancel", "cancelTimer", "Delete a timer, so that its event is never sent", repair.TimerCancel),
		change("/timers/{name}/fire", "fireTimer", "Make a timer due now", repair.TimerFire),
		change("/effects/{key}/retry", "retryEffect", "Try an effect now, or call its provider again", repair.EffectRetry),
		change("/effects/{key}/resolve", "resolveEffect", "Give an effect the answer that its provider gave", repair.EffectResolve),
		change("/effects/retry", "retryEffects", "Try effects now, or call their provider again", repair.EffectRetry),
		change("/effects/pause", "pauseEffects", "Stop runners from claiming effects", repair.EffectPause),
		change("/effects/resume", "resumeEffects", "Let runners claim effects again", repair.EffectResume),
		change("/database/replace", "replaceDatabase", "Let a copy of the database take its original's place", repair.DatabaseReplace),
		change("/database/detach", "detachDatabase", "Make a copy of the database a new installation", repair.DatabaseDetach),
		change("/prune", "prune", "Remove what has passed its retention", repair.Prune),
		change("/erase", "erase", "Erase a key's or a tenant's stored content", repair.Erase),
	)
}

func get[Input, Output any](path, id, summary string, roles []access.Role, answer func(*API, *http.Request, Input) (Output, error)) Route {
	route := Route{Method: http.MethodGet, Path: path, ID: id, Summary: summary, Roles: roles, Input: reflect.TypeFor[Input](), Output: reflect.TypeFor[Output]()}
	route.serve = func(a *API, w http.ResponseWriter, r *http.Request) error {
		var input Input
		if err := decodeURL(r, &input); err != nil {
			return err
		}
		output, err := answer(a, r, input)
		if err != nil {
			return err
		}
		return writeJSON(w, http.StatusOK, output)
	}
	return route
}

func read[Input, Output any](path, id, summary string, query func(view.View, context.Context, Input) (Output, error)) Route {
	return get(path, id, summary, []access.Role{access.Read}, func(a *API, r *http.Request, input Input) (Output, error) {
		return query(a.views.For(access.ViewerOf(r)), r.Context(), input)
	})
}

func status(v view.View, ctx context.Context, _ struct{}) (admin.Status, error) { return v.Status(ctx) }

// Message is a story, with those of any other tenants and consumers that have the same message ID.
type Message struct {
	admin.Story
	Others []*admin.Story `json:"others,omitempty"`
}

func message(v view.View, ctx context.Context, query view.MessageQuery) (Message, error) {
	stories, err := v.Message(ctx, query)
	if err != nil {
		return Message{}, err
	}
	return Message{*stories[0], stories[1:]}, nil
}

type recordID struct {
	ID int64 `json:"id"`
}

func record(v view.View, ctx context.Context, in recordID) (admin.RecordDetail, error) {
	return v.Record(ctx, in.ID)
}

type effectKey struct {
	Key string `json:"key"`
}

func effect(v view.View, ctx context.Context, in effectKey) (admin.EffectDetail, error) {
	return v.Effect(ctx, in.Key)
}

func (a *API) runs(r *http.Request, paging view.Paging) (view.Page[repair.Run], error) {
	return a.repairs.Runs(r.Context(), access.ViewerOf(r), paging)
}

type runQuery struct {
	ID   string `json:"id"`
	Wait int32  `json:"wait" doc:"Wait up to so many seconds, at most 20, for it to end."`
}

func (a *API) run(r *http.Request, query runQuery) (repair.Run, error) {
	return a.repairs.Wait(r.Context(), access.ViewerOf(r), query.ID, min(time.Duration(query.Wait)*time.Second, patience))
}

func (*API) me(r *http.Request, _ struct{}) (access.Viewer, error) { return access.ViewerOf(r), nil }

func (*API) openAPI(*http.Request, struct{}) (jsontext.Value, error) { return document, nil }
