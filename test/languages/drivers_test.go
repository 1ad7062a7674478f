//go:build languages

package languages_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/pgbouncer"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/kit"
)

const examples = "../../examples/languages/"

// A language is known by the extension of its files.
type language string

const (
	node   language = ".mjs"
	python language = ".py"
)

var languages = []language{node, python}

// run returns what the program printed. Node is given the source, so that it looks for packages where they are installed.
func (l language) run(t *testing.T, url, program string, input []byte, args ...string) (string, error) {
	installed := os.Getenv("ONCEPOST_TEST_DRIVERS")
	if installed == "" {
		return "", errors.New("ONCEPOST_TEST_DRIVERS is not set; run: make test-languages")
	}
	command := exec.CommandContext(t.Context(), filepath.Join(installed, "bin", "python"), program+string(l))
	if l == node {
		source, err := os.ReadFile(program + string(l))
		if err != nil {
			return "", err
		}
		command = exec.CommandContext(t.Context(), "node", "--input-type=module", "--eval", string(source), program)
		command.Dir = installed
	}
	var failure bytes.Buffer
	command.Args, command.Env = append(command.Args, args...), append(os.Environ(), "DATABASE_URL="+url)
	command.Stdin, command.Stderr = bytes.NewReader(input), &failure
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s%s: %w: %s", program, l, err, &failure)
	}
	return strings.TrimSpace(string(output)), nil
}

func (l language) order(t *testing.T, url, messageID, order string) (string, error) {
	return l.run(t, url, examples+"orders", nil, messageID, order)
}

func (f *fixture) createOrders() {
	schema, err := os.ReadFile(examples + "schema.sql")
	require.NoError(f.t, err)
	f.exec(string(schema))
}

func TestRepeatsFromNodeAndPythonAtOnceOrderAndChargeOnce(t *testing.T) {
	f := newFixture(t)
	f.createOrders()
	pooler := pgbouncer.Start(t, f.url)

	// The lock holds the winner inside its transaction until all the others wait for it.
	gate := f.begin(pgx.ReadCommitted)
	_, err := gate.Exec(t.Context(), `lock table orders`)
	require.NoError(t, err)
	var repeats errgroup.Group
	for _, l := range languages {
		for url, order := range map[string]string{f.url: `{"id": "o-1", "total": 30}`, pooler: `{"total":30,"id":"o-1"}`} {
			repeats.Go(func() error {
				answer, err := l.order(t, url, "m-1", order)
				assert.JSONEq(t, `{"order": "o-1", "accepted": true}`, answer)
				return err
			})
		}
	}
	testenv.Eventually(t, "three claims to wait for the first", func() bool {
		return t.Failed() || f.count(`pg_stat_activity where datname = current_database() and wait_event = 'transactionid'`) == 3
	})
	require.NoError(t, gate.Rollback(t.Context()))
	require.NoError(t, repeats.Wait())

	fingerprint, err := inbox.JSONFingerprint([]byte(`{"id": "o-1", "total": 3e1}`))
	require.NoError(t, err)
	require.Equal(t, inbox.Replayed, f.inbox("orders").Do(t.Context(), inbox.Identity{ID: "m-1"}, fingerprint, answer(inbox.Result{})).Outcome)

	for i, l := range languages {
		own := strconv.Itoa(i + 2)
		for _, c := range [][3]string{
			{"m-1", `{"id": "o-1", "total": 31}`, "conflict"},
			{"refused", `{"id": "o-0", "total": 0}`, `{"order":"o-0","accepted":false}`},
			{"m-" + own, `{"id": "o-` + own + `", "total": 5}`, `{"order":"o-` + own + `","accepted":true}`},
		} {
			answer, err := l.order(t, pooler, c[0], c[1])
			require.NoError(t, err)
			require.Equal(t, c[2], strings.ReplaceAll(answer, " ", ""))
		}
	}
	require.Equal(t, []string{"refused"}, f.column(`select message_id from oncepost.receipt where refused`))
	require.Equal(t, []string{"o-1", "o-2", "o-3"}, f.column(`select convert_from(key, 'UTF8') from oncepost.outbox order by seq`))

	provider := f.startRunner()
	testenv.Eventually(t, "the charges", func() bool { return f.count(`orders where status = 'paid'`) == 3 })
	require.Len(t, provider.Charges(), 3)
}

type order struct {
	ID    string `json:"id"`
	Total int64  `json:"total"`
}

func (f *fixture) startRunner() *kit.Provider {
	provider := kit.NewProvider(f.t, kit.ProviderConfig{})
	bank, err := effect.NewHTTP(effect.HTTPConfig{URL: provider.URL + "/payouts"})
	require.NoError(f.t, err)
	runner, err := effect.New(f.pool, effect.Config{Logger: testenv.Logger(f.t), Kinds: []effect.Kind{{
		Name: "charge",
		Provider: effect.Provider{Call: func(ctx context.Context, charge effect.Effect) (effect.Answer, error) {
			var o order
			if err := json.Unmarshal(charge.Payload, &o); err != nil {
				return effect.Answer{}, err
			}
			charge.Payload = fmt.Appendf(nil, `{"destination": %q, "amount": %d}`, o.ID, o.Total)
			return bank.Call(ctx, charge)
		}},
		FollowUp: func(ctx context.Context, tx pgx.Tx, charge effect.Effect, _ effect.Answer) error {
			_, err := tx.Exec(ctx, `update orders set status = 'paid' where id = $1::jsonb ->> 'id'`, charge.Payload)
			return err
		},
	}}})
	require.NoError(f.t, err)
	testenv.Background(f.t, runner.Run)
	return provider
}

func TestTheExamplesAcknowledgeNothingThatTheStandbyLacks(t *testing.T) {
	t.Parallel()
	server, err := servers.StartPostgres(t.Context(), servers.PostgresConfig{
		Settings: []string{"shared_buffers=16MB", "synchronous_standby_names=absent", "synchronous_commit=local", "client_min_messages=error"},
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	f := fixtureAt(t, server.URL())
	f.createOrders()

	// The first commit of each waits because its session asks to. The repeat waits although its session does not.
	for _, l := range languages {
		for _, url := range []string{f.url + "&options=-csynchronous_commit%3Don", f.url} {
			ended := make(chan error, 1)
			go func() {
				_, err := l.order(t, url, string(l), `{"id": "`+string(l)+`", "total": 1}`)
				ended <- err
			}()
			testenv.Eventually(t, "the commit to wait", func() bool {
				return len(ended) > 0 || f.count(`pg_stat_activity where wait_event = 'SyncRep'`) == 1
			})
			f.exec(`select pg_cancel_backend(pid) from pg_stat_activity where wait_event = 'SyncRep'`)
			require.ErrorContains(t, <-ended, "Error: the standby may lack this commit")
		}
	}
	require.Equal(t, 2, f.count(`orders`))
}

// argument is a value of the driver's language: a string, a Buffer or bytes, an object or Json, or a list. With none set it is null.
type argument struct {
	Text  *string    `json:"text,omitzero"`
	Bytes []byte     `json:"bytes,omitzero"`
	JSON  string     `json:"json,omitzero"`
	List  []argument `json:"list,omitzero"`
}

func (a argument) meant() []byte {
	switch {
	case a.Text != nil:
		return []byte(*a.Text)
	case a.JSON != "":
		return []byte(a.JSON)
	}
	return a.Bytes
}

type statement struct {
	SQL       string     `json:"sql"`
	Arguments []argument `json:"arguments"`
}

// query returns each statement's SQLSTATE.
func (f *fixture) query(l language, statements []statement) (codes []string) {
	input, err := json.Marshal(statements)
	require.NoError(f.t, err)
	output, err := l.run(f.t, f.url, "testdata/query", input)
	require.NoError(f.t, err)
	require.NoError(f.t, json.Unmarshal([]byte(output), &codes))
	return codes
}

var (
	text      = argument{Text: new(`a\\b \101 "é" \x`)}
	utf8Bytes = argument{Bytes: []byte(`a\\b é`)}
	rawBytes  = argument{Bytes: []byte{0, 255, '\\'}}
	object    = argument{JSON: `{"a":"\"é\\\n"}`}
	values    = []argument{text, {Text: new("")}, {Text: new(`{"a": "\""}`)}, utf8Bytes, rawBytes, {Bytes: []byte{}}, object, {}}
)

// parameter is as the docs say to write it. Node gives no parameter a type, so bytes that are not text need a cast.
func (l language) parameter(n int, a argument) string {
	if l == node && bytes.Equal(a.Bytes, rawBytes.Bytes) {
		return fmt.Sprintf("$%d::bytea", n)
	}
	return fmt.Sprintf("$%d", n)
}

func TestEveryKindOfValueIsStoredAsItsCallerMeantIt(t *testing.T) {
	for _, l := range languages {
		t.Run(string(l), func(t *testing.T) {
			f := newFixture(t)
			var statements []statement
			var events, others [][]byte
			for _, key := range []argument{text, utf8Bytes, rawBytes, {}} {
				for _, value := range values {
					event := fmt.Sprintf(`'t', 'T', %s, %s, headers => $3`, l.parameter(1, key), l.parameter(2, value))
					headers := argument{List: []argument{{Text: new("h")}, text}}
					if key.Bytes != nil && value.Bytes != nil {
						event = `'t', 'T', $1::bytea, $2::bytea, headers => $3`
						headers.List = []argument{{Bytes: []byte("h")}, rawBytes}
					}
					statements = append(statements, statement{
						fmt.Sprintf(`select oncepost.enqueue(%s), oncepost.schedule('%03d', now(), %[1]s)`, event, len(events)), []argument{key, value, headers},
					})
					events = append(events, key.meant(), value.meant(), headers.List[1].meant())
				}
			}
			for i, value := range values {
				statements = append(statements, statement{
					fmt.Sprintf(`select oncepost.claim('c', '%d', ''), oncepost.enqueue_effect('k', %s), oncepost.set_result(%[2]s)`, i, l.parameter(1, value)), []argument{value},
				})
				others = append(others, value.meant())
			}
			require.Equal(t, make([]string, len(statements)), f.query(l, statements))
			require.Equal(t, events, testenv.Column[[]byte](t, f.pool, `select unnest(array[key, value, headers[2]]) from (table oncepost.outbox order by seq) e`))
			require.Equal(t, events, testenv.Column[[]byte](t, f.pool, `select unnest(array[key, value, headers[2]]) from (table oncepost.timer order by name) e`))
			require.Equal(t, others, testenv.Column[[]byte](t, f.pool, `select payload from oncepost.effect order by inbox_batch`))
			require.Equal(t, others, testenv.Column[[]byte](t, f.pool, `select result from oncepost.receipt order by batch`))
		})
	}
}

func TestADriverIsToldOfWhatCannotBeStored(t *testing.T) {
	f := newFixture(t)
	autocommit := statement{`select * from oncepost.claim('c', 'm', $1)`, []argument{text}}
	require.Equal(t, []string{outOfOrder}, f.query(python, []statement{autocommit}))
	require.Equal(t, []string{outOfOrder, "22021", invalid}, f.query(node, []statement{
		autocommit,
		{`select oncepost.enqueue('t', 'T', 'k', $1)`, []argument{rawBytes}},
		{`select oncepost.enqueue('t', 'T', 'k', 'v', headers => $1)`, []argument{{List: []argument{text, utf8Bytes}}}},
	}))
	require.Zero(t, f.count(`oncepost.receipt`)+f.count(`oncepost.outbox`))
}
