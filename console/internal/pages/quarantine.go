package pages

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/internal/admin"
)

// load fills a page with what read gives for the URL's query.
func load[Query, Result any](r *request, p page, read func(context.Context, Query) (Result, error)) (page, error) {
	var query Query
	err := r.decode(&query)
	if err == nil {
		p.Data, err = read(r.Context(), query)
	}
	return p, err
}

func causesPage(r *request) (page, error) {
	return load(r, page{Template: "causes", Section: "/quarantine", Title: "Quarantine", Refresh: liveInterval}, r.view.Causes)
}

func recordsPage(r *request) (page, error) {
	return load(r, page{Template: "records", Section: "/quarantine", Title: "Quarantined records", Refresh: liveInterval}, r.view.Records)
}

func editsPage(r *request) (page, error) {
	return load(r, page{Template: "edits", Section: "/quarantine", Title: "Edited records"}, r.view.Edits)
}

func (r *request) record() (admin.RecordDetail, error) {
	id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
	if err != nil {
		return admin.RecordDetail{}, access.Problemf(http.StatusNotFound, "a record's ID is a number, from the list of records")
	}
	return r.view.Record(r.Context(), id)
}

// recordPage is not refreshed, since each time would read all of a value that may be megabytes long.
func recordPage(r *request) (page, error) {
	record, err := r.record()
	return page{Template: "record", Section: "/quarantine", Title: "Record " + shorten(20, r.PathValue("id")), Data: record}, err
}

func recordValue(r *request) (page, error) {
	if err := r.viewer.Require(access.Payloads); err != nil {
		return page{Title: "Download"}, err
	}
	record, err := r.record()
	return download(fmt.Sprintf("record-%d.bin", record.ID), record.Value), err
}
