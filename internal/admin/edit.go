package admin

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/prose"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

type (
	// Header is one of a record's headers, whose names need not differ.
	Header = positionstore.ShownHeader
	// Content is a record's value and headers.
	Content = positionstore.Content
	// Edit is one change that was made to a quarantined record, with its content before and after.
	Edit = positionstore.Edit
	// EditFilter chooses edits.
	EditFilter = positionstore.EditFilter
	// EditFacts is what the audit says of an edit. It has no content.
	EditFacts = installstore.EditedRecord
)

const (
	// MaxEditBytes bounds an edited record's value and headers together.
	MaxEditBytes = 16 << 20
	// maxEditHeaders bounds their number, since an empty header has no bytes.
	maxEditHeaders = 10_000
)

// EditRequest gives a quarantined record other content. Its key, and so its place in that key's order, stay.
type EditRequest struct {
	ID int64
	// Edits is the record's count of edits when the operator read it.
	Edits   int
	Content Content
	// OnlyThisOffset says that a record with the same bytes at another offset is another message.
	OnlyThisOffset bool
}

// EditPlan is what an edit would change.
type EditPlan struct {
	Record                       Record
	Before, After                Content
	ValueChanged, HeadersChanged bool
	OnlyThisOffset               bool
	// WaitsFor and Behind are as in [RecordDetail].
	WaitsFor, Behind int64
	// Copies counts the repeats of the original that are in quarantine. They would end as duplicates.
	Copies int
	// Notes say what would happen, and quote no content.
	Notes []string
}

// PlanEdit cannot tell whether the new content is sound: only the consumer's own code can read it.
func (a *Admin) PlanEdit(ctx context.Context, request EditRequest) (EditPlan, error) {
	after := request.Content
	if err := checkEditSize(after); err != nil {
		return EditPlan{}, err
	}
	r, copies, err := a.readEditable(ctx, a.pool, request)
	if err != nil {
		return EditPlan{}, err
	}
	plan := EditPlan{
		Record: r.RecordSummary, Before: Content{Value: r.Value, Headers: r.Headers}, After: after,
		ValueChanged:   !sameBytes(r.Value, after.Value),
		HeadersChanged: !slices.EqualFunc(r.Headers, after.Headers, func(a, b Header) bool { return a.Name == b.Name && sameBytes(a.Value, b.Value) }),
		OnlyThisOffset: r.Original.OnlyThisOffset, WaitsFor: r.WaitsFor, Behind: r.Behind, Copies: len(copies),
	}
	if !plan.ValueChanged && !plan.HeadersChanged {
		return EditPlan{}, invalidf("that would change nothing in record %d; to replay it as it is, run: %s", r.ID, a.command("quarantine retry %d", r.ID))
	}
	plan.Notes = editNotes(plan, r.HoldsKey)
	return plan, nil
}

func checkEditSize(c Content) error {
	size := len(c.Value)
	for _, h := range c.Headers {
		size += len(h.Name) + len(h.Value)
	}
	switch {
	case size > MaxEditBytes:
		return invalidf("the value and the headers have %d bytes, over the limit of %d for an edit", size, MaxEditBytes)
	case len(c.Headers) > maxEditHeaders:
		return invalidf("there are %d headers, over the limit of %d for an edit", len(c.Headers), maxEditHeaders)
	}
	return nil
}

// sameBytes keeps null apart from empty, as Kafka does.
func sameBytes(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

// readEditable also returns the rows that repeat the record's original.
func (a *Admin) readEditable(ctx context.Context, db pg.Querier, request EditRequest) (r positionstore.Editable, copies []int64, err error) {
	r, found, err := a.positions.Editable(ctx, db, request.ID)
	switch {
	case err != nil:
		return r, nil, err
	case !found:
		return r, nil, fmt.Errorf("nothing was changed: %w", noSuchRecord(request.ID))
	case r.Edits != request.Edits:
		return r, nil, stalef("nothing was changed: record %d has had %s, and this one was made after %d; look at it again: %s",
			r.ID, prose.Plural(r.Edits, "edit"), request.Edits, a.command("quarantine show %d", r.ID))
	}
	// Each deletion of a key is the same bytes, so one with no ID is told from the next only by its place.
	isBareTombstone := r.Edits == 0 && r.Value == nil && r.MessageID == ""
	r.Original.OnlyThisOffset = r.Original.OnlyThisOffset || request.OnlyThisOffset || isBareTombstone
	if r.Edits > 0 { // no copy gets into quarantine after the first edit
		return r, nil, nil
	}
	if copies, err = a.positions.Copies(ctx, db, &r); err != nil {
		return r, nil, err
	}
	return r, copies, a.refuseRepeat(ctx, db, &r, copies)
}

// refuseRepeat stops the edit of a repeat, where that would apply its message twice, or after later ones of its key.
func (a *Admin) refuseRepeat(ctx context.Context, db pg.Querier, r *positionstore.Editable, copies []int64) error {
	const unlessAnother = "if it is another message, limit the edit to this offset"
	edited, err := a.positions.EditedAs(ctx, db, r)
	switch {
	case err != nil:
		return err
	case edited != 0:
		return stalef("nothing was changed: record %d repeats record %d, which has been edited, so its replay ends it as a duplicate; %s", r.ID, edited, unlessAnother)
	case r.WaitsFor != 0 && len(copies) > 0 && slices.Min(copies) < r.ID:
		return invalidf("nothing was changed: record %d repeats record %d; edit that one, which has the message's place in its key's order; %s", r.ID, slices.Min(copies), unlessAnother)
	}
	return nil
}

func editNotes(plan EditPlan, holdsKey bool) (notes []string) {
	r := plan.Record
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	if plan.WaitsFor != 0 {
		note("It waits for record %d, an earlier one of its key. A running worker replays it once that is resolved.", plan.WaitsFor)
	} else {
		note("A running worker replays it. If it is still broken it stays in quarantine, with the new cause.")
	}
	if plan.Behind > 0 {
		note("It holds %s of its key, which would follow in order.", prose.Plural(plan.Behind, "later record"))
	}
	if !holdsKey && r.Key != nil {
		note("It has not held its key, so later messages of that key may have been applied before it.")
	}
	if r.Reason == positionstore.Conflict {
		note("Its ID was already used. It applies only if the edit gives it a new one.")
	}
	switch {
	case r.Edits > 0:
		note("It has had %s before. The record as it was sent stays its original.", prose.Plural(r.Edits, "edit"))
	case plan.OnlyThisOffset:
		note("The original is kept. It is a duplicate if it is read again at offset %d, and the same bytes at another offset are another message.", r.Offset)
	case r.MessageID == "":
		note("The original is kept. It has no ID, so from now on ANY record of its topic with its key, value and headers is a duplicate; " +
			"if two such records can be two messages, limit that to this offset.")
	default:
		note("The original is kept, and a repeat of it is a duplicate from now on, even if the edit changes its ID.")
	}
	if plan.Copies > 0 {
		note("Quarantine has %s of the original, which would be DROPPED as such.", prose.Plural(plan.Copies, "repeat"))
	}
	return notes
}

// EditRecord replaces the content and marks the record for replay. It changes nothing if the
// record has been resolved ([ErrNotFound]) or edited ([ErrStale]) since the plan was made.
func (a *Admin) EditRecord(ctx context.Context, by By, plan EditPlan) (facts EditFacts, err error) {
	request := EditRequest{ID: plan.Record.ID, Edits: plan.Record.Edits, OnlyThisOffset: plan.OnlyThisOffset}
	err = a.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		if err := a.positions.LockForEdit(ctx, tx, request.ID); err != nil {
			return err
		}
		r, copies, err := a.readEditable(ctx, tx, request)
		if err != nil {
			return err
		}
		facts = EditFacts{
			ID: r.ID, Number: r.Edits + 1, Consumer: r.Consumer, Topic: r.Topic, Partition: r.Partition, Offset: r.Offset,
			Tenant: r.Tenant, Source: r.Source, MessageID: r.MessageID, ValueChanged: plan.ValueChanged, HeadersChanged: plan.HeadersChanged,
		}
		if facts.Edit, err = a.positions.Edit(ctx, tx, &r, plan.After); err != nil {
			return err
		}
		// A copy's replay finds that it is a duplicate, and releases its key.
		if _, err := a.positions.Retry(ctx, tx, append(copies, r.ID)); err != nil {
			return err
		}
		return installstore.Record(ctx, tx, a.schema, by, installstore.QuarantineEdit, installstore.Facts{Edit: &facts})
	})
	if err != nil {
		return EditFacts{}, err
	}
	return facts, nil
}

// Edits yields the matches that have an ID above after, oldest first.
func (a *Admin) Edits(ctx context.Context, filter EditFilter, after int64) iter.Seq2[Edit, error] {
	return a.positions.Edits(ctx, a.pool, filter, after)
}
