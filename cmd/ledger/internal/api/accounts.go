package api

import (
	"bytes"
	"context"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/cmd/ledger/internal/books"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
)

type account struct {
	Tenant    string `json:"tenant"`
	AccountID string `json:"account_id"`
	Balance   int64  `json:"balance"`
	Version   int64  `json:"version"`
}

func accountID(r *http.Request) (string, error) {
	id := r.PathValue("id")
	return id, invalid(books.CheckName("the account ID", id))
}

func (a *API) openAccount(r *http.Request) (int, any, error) {
	id, err := accountID(r)
	if err != nil {
		return 0, nil, err
	}
	tenant := callerOf(r).Tenant
	opened, err := books.Open(r.Context(), a.pool, tenant, id)
	if err != nil || opened == 1 {
		return http.StatusCreated, account{Tenant: tenant, AccountID: id}, err
	}
	return a.getAccount(r)
}

func (a *API) getAccount(r *http.Request) (int, any, error) {
	id, err := accountID(r)
	if err != nil {
		return 0, nil, err
	}
	found := account{Tenant: callerOf(r).Tenant, AccountID: id}
	err = a.pool.QueryRow(r.Context(), `select balance, version from ledger.account where (tenant, account_id) = ($1, $2)`, found.Tenant, id).
		Scan(&found.Balance, &found.Version)
	if errors.Is(err, pgx.ErrNoRows) {
		err = problem(http.StatusNotFound, "There is no such account. PUT opens one.")
	}
	return http.StatusOK, found, err
}

// change has the identity, fingerprint and result of the same command sent
// through Kafka, so an operation that goes both ways applies once.
func (a *API) change(r *http.Request, body []byte) (operation inboxhttp.Operation, err error) {
	key, err := inboxhttp.Key(r)
	if err != nil {
		return operation, err
	}
	id, err := accountID(r)
	if err != nil {
		return operation, err
	}
	var written books.Written
	written.AccountID, _ = jsontext.AppendQuote(nil, id) // it is valid UTF-8
	command, err := readCommand(body, &written)
	if err != nil {
		return operation, err
	}
	if command.AccountID != id {
		return operation, problem(http.StatusBadRequest, "The body's account_id differs from the path's; leave it out.")
	}
	command.MessageID, command.Tenant = key, callerOf(r).Tenant
	return inboxhttp.Operation{Key: key, Fingerprint: command.Fingerprint(), Run: func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
		return a.apply(ctx, tx, command, written)
	}}, nil
}

// apply checks the destination only now, so that a repeat gets its stored result whatever that was.
func (a *API) apply(ctx context.Context, tx pgx.Tx, command books.Command, written books.Written) (inbox.Result, error) {
	if err := written.CheckPayoutTo(); err != nil {
		return inbox.Result{}, invalid(err)
	}
	results, err := a.books.Apply(ctx, tx, []books.Command{command}, func(int) context.Context { return ctx })
	if err != nil {
		return inbox.Result{}, err
	}
	return inbox.Result{Value: results[0].JSON, Refused: results[0].Refused}, nil
}

// readCommand decodes body into a [books.Written], or a struct that embeds one.
func readCommand(body []byte, into interface{ Content() (books.Command, error) }) (books.Command, error) {
	// The library's limits hold here too, although the ledger has its own fingerprint.
	canonical, err := inbox.JSONFingerprint(body)
	if err == nil && canonical[0] != '{' {
		err = errors.New(`the body must be a JSON object, such as {"delta": 30}`)
	}
	if err == nil {
		// Names match in any case, as they do for the worker.
		err = json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), into, json.MatchCaseInsensitiveNames(true), jsonv1.MatchCaseSensitiveDelimiter(true))
	}
	if err != nil {
		return books.Command{}, invalid(err)
	}
	command, err := into.Content()
	return command, invalid(err)
}

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return problem(http.StatusBadRequest, "The request is invalid, and nothing was stored: %.300s.", err)
}
