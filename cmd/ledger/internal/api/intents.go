package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/cmd/ledger/internal/books"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
)

// intent is one change that somebody approved for another to carry out. Only
// its result ever changes.
type intent struct {
	ID        string         `json:"id"`
	AccountID string         `json:"account_id"`
	Delta     int64          `json:"delta"`
	PayoutTo  string         `json:"payout_to,omitzero"`
	Executor  string         `json:"executor,omitzero"`
	ExpiresAt *time.Time     `json:"expires_at,omitzero"`
	Result    jsontext.Value `json:"result,omitzero"`
}

func (a *API) approve(r *http.Request, body []byte) (operation inboxhttp.Operation, err error) {
	key, err := inboxhttp.Key(r)
	if err != nil {
		return operation, err
	}
	var written struct {
		books.Written
		writtenExpiry
		Executor jsontext.Value `json:"executor"`
	}
	command, err := readCommand(body, &written)
	if err != nil {
		return operation, err
	}
	approved := intent{AccountID: command.AccountID, Delta: command.Delta, PayoutTo: command.PayoutTo}
	if approved.Executor, err = books.OptionalName("executor", written.Executor); err != nil {
		return operation, invalid(err)
	}
	expires, err := written.read()
	if err != nil {
		return operation, invalid(err)
	}
	// No change's fingerprint starts with a zero byte, so a key cannot serve for both.
	fingerprint := fmt.Appendf(nil, "\x00%s\x00%s%s", approved.Executor, expires.fingerprint(), command.Fingerprint())
	approver := callerOf(r)
	return inboxhttp.Operation{Key: key, Fingerprint: fingerprint, Run: func(ctx context.Context, tx pgx.Tx) (result inbox.Result, err error) {
		if err := cmp.Or(written.CheckPayoutTo(), books.CheckOptional("executor", written.Executor)); err != nil {
			return result, invalid(err)
		}
		err = tx.QueryRow(ctx, `
			insert into ledger.intent (tenant, account_id, delta, payout_to, executor, approved_by, expires_at)
			values ($1, $2, $3, $4, $5, $6, coalesce($7, now() + $8::interval)) returning id::text, expires_at at time zone 'UTC'`,
			approver.Tenant, approved.AccountID, approved.Delta, approved.PayoutTo, approved.Executor, approver.Name, expires.at, expires.in,
		).Scan(&approved.ID, &approved.ExpiresAt)
		if err == nil {
			result.Value, err = json.Marshal(approved)
		}
		return result, err
	}}, nil
}

var errNoIntent = problem(http.StatusNotFound, "There is no such intent. Use the id that its approval returned.")

func (a *API) findIntent(r *http.Request) (found intent, err error) {
	id, err := uuid.Parse(r.PathValue("id"))
	if err != nil {
		return found, errNoIntent
	}
	found.ID = id.String() // the canonical spelling, since the ID is also the receipt's key
	ctx, cancel := context.WithTimeout(r.Context(), a.wait)
	defer cancel()
	err = a.pool.QueryRow(ctx, `
		select account_id, delta, payout_to, executor, expires_at at time zone 'UTC', result from ledger.intent where id = $1 and tenant = $2`,
		found.ID, callerOf(r).Tenant).Scan(&found.AccountID, &found.Delta, &found.PayoutTo, &found.Executor, &found.ExpiresAt, (*[]byte)(&found.Result))
	if errors.Is(err, pgx.ErrNoRows) {
		err = errNoIntent
	}
	return found, err
}

func (a *API) getIntent(r *http.Request) (int, any, error) {
	found, err := a.findIntent(r)
	return http.StatusOK, found, err
}

// execute checks the caller and the content on every attempt, before a repeat
// can be answered from its receipt. A rejection leaves the intent unused.
func (a *API) execute(r *http.Request, body []byte) (operation inboxhttp.Operation, err error) {
	approved, err := a.findIntent(r)
	location := "/v1/intents/" + approved.ID
	if errors.Is(err, errNoIntent) {
		return operation, err
	} else if err != nil { // an earlier attempt may have gone through
		unknown := a.problemOf(r, err)
		unknown.Outcome, unknown.Key, unknown.Location = inbox.Unknown.String(), approved.ID, location
		return operation, unknown
	}
	if approved.Executor != "" && approved.Executor != callerOf(r).Name {
		return operation, problem(http.StatusForbidden, "This intent names another executor.")
	}
	var written books.Written
	command, err := readCommand(body, &written)
	if err != nil {
		return operation, err
	}
	if command != (books.Command{AccountID: approved.AccountID, Delta: approved.Delta, PayoutTo: approved.PayoutTo}) {
		conflict := problem(http.StatusConflict, "This is not what was approved, and nothing was changed. Send the intent's own content, or ask for a new approval.")
		conflict.Outcome, conflict.Key = inbox.Conflict.String(), approved.ID
		return operation, conflict
	}
	command.MessageID, command.Tenant = approved.ID, callerOf(r).Tenant
	return inboxhttp.Operation{
		Key: approved.ID, Fingerprint: command.Fingerprint(), Location: location,
		Run: func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
			return a.applyIntent(ctx, tx, command, written)
		},
	}, nil
}

// applyIntent keeps the result on the intent, so that it stays used after its receipt has expired.
func (a *API) applyIntent(ctx context.Context, tx pgx.Tx, command books.Command, written books.Written) (inbox.Result, error) {
	earlier := inbox.Result{Repeat: true}
	var expired bool
	// The clock is read after any wait for the lock.
	err := tx.QueryRow(ctx, `
		with locked as materialized (select result, refused, expires_at from ledger.intent where id = $1 for update)
		select result, refused, (expires_at <= clock_timestamp()) is true from locked`, command.MessageID).
		Scan(&earlier.Value, &earlier.Refused, &expired)
	if err != nil || earlier.Value != nil {
		return earlier, err
	}
	result := inbox.Result{Refused: true}
	if expired {
		result.Value, err = a.books.Refuse(ctx, tx, command, books.IntentExpired)
	} else {
		result, err = a.apply(ctx, tx, command, written)
	}
	if err == nil {
		_, err = tx.Exec(ctx, `update ledger.intent set result = $2, refused = $3 where id = $1`, command.MessageID, result.Value, result.Refused)
	}
	return result, err
}
