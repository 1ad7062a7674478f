package effectstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// ErrMissing is for a key that no effect has.
var ErrMissing = errors.New("no such effect")

// CountLimit is where counting stops, so that it stays quick on any table.
const CountLimit = 100_000

// Count is the effects in one state.
type Count struct {
	State State `json:"state"`
	// Count is at most [CountLimit].
	Count int64 `json:"count"`
	// Oldest is when the first of them was recorded, or its time if that was later. Scheduled effects have none.
	Oldest *time.Time `json:"oldest,omitempty"`
}

const (
	isScheduled = `state = 'pending' and created_at > now()`
	// ShownState is the SQL for an effect's [State].
	ShownState = `case when ` + isScheduled + ` then 'scheduled' else state end`
	// inState matches the effects in the state s.state, as one range of the index on (state, created_at).
	inState = `
		e.state = case s.state when 'scheduled' then 'pending' else s.state end
		and e.created_at > case s.state when 'scheduled' then now() else '-infinity' end
		and e.created_at <= case s.state when 'pending' then now() else 'infinity' end`
)

const counts = `
	select s.state, c.count, c.oldest from unnest($1::text[]) with ordinality s(state, n), lateral (
		select count(*), min(created_at) filter (where s.state <> 'scheduled') as oldest
		from (select created_at from {schema}.effect e where ` + inState + ` order by created_at limit $2) first) c
	order by n`

// Counts has an entry for each of the states, or for all of them if none is given.
func (s *Store) Counts(ctx context.Context, db Querier, states ...State) ([]Count, error) {
	if len(states) == 0 {
		states = States
	}
	rows, _ := db.Query(ctx, s.schema.SQL(counts), replan, states, CountLimit)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Count])
}

// Summary is an effect without its bytes.
type Summary struct {
	Key       string    `json:"key"`
	Name      string    `json:"name,omitempty"`
	Kind      string    `json:"kind"`
	State     State     `json:"state"`
	Attempts  int       `json:"attempts"`
	CreatedAt time.Time `json:"created_at"`
	// DueAt is the next attempt's time, or the lease's end.
	DueAt          *time.Time `json:"due_at,omitempty"`
	AmbiguousSince *time.Time `json:"ambiguous_since,omitempty"`
	FinishedAt     *time.Time `json:"finished_at,omitempty"`
	// CancelledAt is also set if the cancel came too late.
	CancelledAt *time.Time `json:"cancelled_at,omitempty"`
	Tenant      string     `json:"tenant,omitempty"`
	// MessageID is from the receipt, while that lasts.
	MessageID string `json:"message_id,omitempty"`
	// Detail is from the latest entry in the history that has ended.
	Detail string `json:"detail,omitempty"`
}

// summarise describes the rows of a query named "chosen".
const summarise = `
	select key, coalesce(name, ''), kind, ` + ShownState + `, attempts, coalesce(recorded_at, created_at),
		case when state in ('pending', 'running', 'answered') then due_at end,
		case when declined is null then ambiguous_since end, finished_at, cancelled_at,
		coalesce(e.tenant, i.tenant, ''), coalesce(i.message_id, ''),
		coalesce((select detail from {schema}.effect_attempt a where a.key = e.key and ended_at is not null order by number desc limit 1), '')
	from chosen e left join lateral (
		select tenant, message_id from {schema}.consumer_inbox where batch = e.inbox_batch and slot = e.inbox_slot limit 1) i on true
	order by e.created_at, key`

func (s *Store) summaries(ctx context.Context, db Querier, chosen string, args ...any) ([]Summary, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(`with chosen as (`+chosen+`)`+summarise), append([]any{replan}, args...)...)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Summary])
}

// Filter chooses effects. An empty Kind matches any.
type Filter struct {
	States []State
	Kind   string
	Limit  int
}

const (
	selectOldestKeys = `
		select key from (select distinct unnest($1::text[])) s(state), lateral (
			select key, created_at from {schema}.effect e where ` + inState + ` and $2 in ('', kind) order by created_at limit $3) e
		order by created_at, key limit $3`
	// A summary can have 25 KB of text.
	summariesPerPage = 500
)

// List passes the oldest effects that match to visit, and reports whether there are more.
// It holds all their keys but only a page of the rest, and has no statement open while visit runs.
func (s *Store) List(ctx context.Context, db Querier, filter Filter, visit func(Summary) error) (more bool, err error) {
	rows, _ := db.Query(ctx, s.schema.SQL(selectOldestKeys), replan, filter.States, filter.Kind, filter.Limit+1)
	keys, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return false, err
	}
	for page := range slices.Chunk(keys[:min(len(keys), filter.Limit)], summariesPerPage) {
		effects, err := s.Summaries(ctx, db, page)
		if err != nil {
			return false, err
		}
		for _, e := range effects {
			if !slices.Contains(filter.States, e.State) {
				continue // it has moved on since its key was read
			}
			if err := visit(e); err != nil {
				return false, err
			}
		}
	}
	return len(keys) > filter.Limit, nil
}

// Summaries describes the effects that have the keys, oldest first.
func (s *Store) Summaries(ctx context.Context, db Querier, keys []string) ([]Summary, error) {
	return s.summaries(ctx, db, `select * from {schema}.effect where key = any($1)`, keys)
}

// Attempt is an entry in an effect's history. It has no outcome while it runs,
// and never gets one if its runner died.
type Attempt struct {
	Number    int        `json:"number"`
	Actor     string     `json:"actor"`
	StartedAt time.Time  `json:"started_at"`
	EndedAt   *time.Time `json:"ended_at,omitempty"`
	Outcome   Outcome    `json:"outcome,omitempty"`
	Detail    string     `json:"detail,omitempty"`
	Fenced    bool       `json:"fenced,omitzero"`
}

// Story is all that is known of an effect.
type Story struct {
	Summary
	Payload []byte    `json:"payload"`
	Answer  []byte    `json:"answer"`
	History []Attempt `json:"history"`
}

// Story fails with [ErrMissing] if no effect has the key.
func (s *Store) Story(ctx context.Context, db Querier, key string) (Story, error) {
	found, err := s.summaries(ctx, db, `select * from {schema}.effect where key = $1`, key)
	if err != nil {
		return Story{}, err
	}
	if len(found) == 0 {
		return Story{}, s.missing(key)
	}
	story := Story{Summary: found[0]}
	err = db.QueryRow(ctx, s.schema.SQL(`select payload, answer from {schema}.effect where key = $1`), key).Scan(&story.Payload, &story.Answer)
	if err != nil {
		return Story{}, err
	}
	rows, _ := db.Query(ctx, s.schema.SQL(`
		select number, actor, started_at, ended_at, coalesce(outcome, ''), coalesce(detail, ''), fenced
		from {schema}.effect_attempt where key = $1 order by number`), key)
	story.History, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Attempt])
	return story, err
}

func (s *Store) missing(key string) error {
	return fmt.Errorf("%w: %.300q; see %s, or %s", ErrMissing, key, s.schema.Command("effect list"), s.schema.Command("inspect MESSAGE_ID"))
}
