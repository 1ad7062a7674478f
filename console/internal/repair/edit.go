package repair

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/oncepost/oncepost/internal/admin"
)

type editRecord struct {
	ID             int64    `json:"id"`
	Edits          *int     `json:"edits" doc:"Change nothing unless the record has had exactly so many edits, as when you read it."`
	Value          *string  `json:"value" doc:"The new value, as text."`
	ValueBytes     *[]byte  `json:"value_base64,omitzero" doc:"The new value's exact bytes."`
	EmptyValue     bool     `json:"empty_value" doc:"Make the value empty, which a form cannot say by a blank field."`
	NullValue      bool     `json:"null_value" doc:"Make the value null."`
	Header         []string `json:"header" doc:"NAME=VALUE: set a header, in place of those with its name in any case."`
	HeaderBytes    [][]byte `json:"header_base64" doc:"The same, with the whole of NAME=VALUE in base64."`
	RemoveHeader   []string `json:"remove_header"`
	OnlyThisOffset bool     `json:"only_this_offset" doc:"Take the original's bytes at another offset for another message, not for a repeat."`
}

func (e editRecord) value(present []byte) ([]byte, error) {
	var given [][]byte
	if e.Value != nil {
		given = append(given, append([]byte{}, *e.Value...))
	}
	if e.ValueBytes != nil {
		given = append(given, append([]byte{}, *e.ValueBytes...))
	}
	if e.EmptyValue {
		given = append(given, []byte{})
	}
	if e.NullValue {
		given = append(given, nil)
	}
	if len(given) > 1 {
		return nil, badRequestf("Give only one of value, value_base64, empty_value and null_value.")
	}
	return append(given, present)[0], nil
}

func (e editRecord) headers(present []admin.Header) ([]admin.Header, error) {
	written := slices.Clone(e.Header)
	for _, header := range e.HeaderBytes {
		written = append(written, string(header))
	}
	var set []admin.Header
	for _, header := range written {
		name, value, found := strings.Cut(header, "=")
		if name = strings.TrimSpace(name); !found || name == "" {
			return nil, badRequestf("%.40q is not a header: write its name, then =, then its value.", header)
		}
		set = append(set, admin.Header{Name: name, Value: append([]byte{}, value...)})
	}
	return admin.ChangeHeaders(present, set, e.RemoveHeader)
}

func (e editRecord) plan(ctx context.Context, p *planning) (admin.EditPlan, error) {
	record, err := p.admin.Record(ctx, e.ID)
	if err != nil {
		return admin.EditPlan{}, err
	}
	request := admin.EditRequest{ID: e.ID, Edits: record.Edits, OnlyThisOffset: e.OnlyThisOffset}
	if e.Edits != nil {
		request.Edits = *e.Edits
	}
	if request.Content.Value, err = e.value(record.Value); err != nil {
		return admin.EditPlan{}, err
	}
	if request.Content.Headers, err = e.headers(record.Headers); err != nil {
		return admin.EditPlan{}, err
	}
	return p.admin.PlanEdit(ctx, request)
}

func (editRecord) describe(edit admin.EditPlan) Plan {
	what, r := "value and headers", edit.Record
	if !edit.HeadersChanged {
		what = "value"
	} else if !edit.ValueChanged {
		what = "headers"
	}
	plan := Plan{
		Summary: fmt.Sprintf("Change the %s of record %d at %s/%d@%d, and have it replayed.", what, r.ID, r.Topic, r.Partition, r.Offset),
		Count:   1, basis: []any{r.Edits, edit.Copies, edit.After},
	}
	plan.addAdminNotes(edit.Notes)
	return plan
}

func (editRecord) run(ctx context.Context, j *job, plan admin.EditPlan) (admin.EditFacts, string, error) {
	done, err := j.admin.EditRecord(ctx, j.by, plan)
	return done, fmt.Sprintf("Edited record %d. It leaves quarantine once a running worker has applied it.", plan.Record.ID), err
}
