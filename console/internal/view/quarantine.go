package view

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/moment"
)

// RecordFilter chooses quarantined records.
type RecordFilter struct {
	Consumer   string         `json:"consumer"`
	Topic      string         `json:"topic"`
	Partition  *int32         `json:"partition"`
	Key        string         `json:"key"`
	Tenant     string         `json:"tenant"`
	MessageID  string         `json:"message_id"`
	WithReason []admin.Reason `json:"with_reason"`
	Cause      string         `json:"cause" doc:"Text in the cause. It needs the role payloads."`
	CauseID    admin.CauseID  `json:"cause_id,omitzero" doc:"A group's ID, from the list of causes."`
	Since      moment.Moment  `json:"since"`
	Until      moment.Moment  `json:"until"`
}

// Admin gives the filter as the admin takes it, with times ago counted from now.
func (f RecordFilter) Admin(viewer access.Viewer, now time.Time) (admin.RecordFilter, error) {
	// What matches would tell the viewer the hidden text, a letter at a time.
	if f.Cause != "" {
		if err := viewer.Require(access.Payloads); err != nil {
			return admin.RecordFilter{}, err
		}
	}
	reasons, err := oneOfEach("with_reason", f.WithReason, admin.Reasons)
	return admin.RecordFilter{
		Consumer: f.Consumer, Topic: strings.TrimSpace(f.Topic), Partition: f.Partition, Key: f.Key, Tenant: f.Tenant, MessageID: f.MessageID,
		Reasons: reasons, Cause: f.Cause, CauseID: f.CauseID, Since: f.Since.Time(now), Until: f.Until.Time(now),
	}, err
}

// oneOfEach takes words in any case, and with a dash for an underscore.
func oneOfEach[Word ~string](name string, written, known []Word) (words []Word, err error) {
	for _, text := range written {
		word := Word(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(string(text))), "-", "_"))
		if !slices.Contains(known, word) {
			return nil, access.Problemf(http.StatusBadRequest, "%s: %.100q is not one of %v.", name, text, known)
		}
		words = append(words, word)
	}
	return words, nil
}

// RecordQuery asks for a page of records.
type RecordQuery struct {
	RecordFilter
	Paging
}

// Records lists the oldest first.
func (v View) Records(ctx context.Context, q RecordQuery) (Page[admin.Record], error) {
	return readPage(ctx, v, q.Paging, func(ctx context.Context, a *admin.Admin, after int64, limit int) ([]admin.Record, *int64, error) {
		filter, err := q.Admin(v.viewer, time.Now())
		if err != nil {
			return nil, nil, err
		}
		return a.RecordsPage(ctx, filter, after, limit)
	})
}

// Record returns one record.
func (v View) Record(ctx context.Context, id int64) (admin.RecordDetail, error) {
	return read(ctx, v, func(ctx context.Context, a *admin.Admin) (admin.RecordDetail, error) { return a.Record(ctx, id) })
}

// CauseQuery asks for a page of the groups that the matching records fall into.
type CauseQuery struct {
	RecordFilter
	Paging
}

// Causes is such a page.
type Causes struct {
	Page[admin.Cause]
	// Ungrouped is how many records from schema version 1 are not counted yet. Each listing groups more of them.
	Ungrouped int64 `json:"ungrouped"`
}

// Causes lists the largest group first.
func (v View) Causes(ctx context.Context, q CauseQuery) (causes Causes, err error) {
	causes.Page, err = readPage(ctx, v, q.Paging, func(ctx context.Context, a *admin.Admin, skip uint32, limit int) ([]admin.Cause, *uint32, error) {
		filter, err := q.Admin(v.viewer, time.Now())
		if err != nil {
			return nil, nil, err
		}
		page, err := a.Causes(ctx, filter, int(skip), limit)
		if causes.Ungrouped = page.Ungrouped; !page.More {
			return page.Causes, nil, err
		}
		return page.Causes, new(skip + uint32(limit)), err
	})
	return causes, err
}

// EditQuery asks for a page of the edits that were made to quarantined records.
type EditQuery struct {
	ID        int64  `json:"id"`
	RecordID  int64  `json:"record_id"`
	Consumer  string `json:"consumer"`
	MessageID string `json:"message_id"`
	Key       string `json:"key"`
	Paging
}

// Edits lists the oldest first.
func (v View) Edits(ctx context.Context, q EditQuery) (Page[admin.Edit], error) {
	filter := admin.EditFilter{ID: q.ID, RecordID: q.RecordID, Consumer: q.Consumer, MessageID: q.MessageID, Key: q.Key}
	return readPage(ctx, v, q.Paging, func(ctx context.Context, a *admin.Admin, after int64, limit int) ([]admin.Edit, *int64, error) {
		return a.EditsPage(ctx, filter, after, limit)
	})
}

// NextStep says what an operator can do about the record.
func (v View) NextStep(record admin.RecordDetail) string {
	return v.source.backend.Admin.NextStep(record)
}
