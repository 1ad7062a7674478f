package compat

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	locationstore "github.com/oncepost/oncepost/internal/store/location"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/migrations"
)

func TestEveryReleasedDatabaseMigratesAndCarriesOn(t *testing.T) {
	fresh := testenv.Pool(t, testenv.DatabaseURL(t))
	require.NoError(t, migrations.Apply(t.Context(), fresh, ""))

	for version := 1; version <= pg.SchemaVersion; version++ {
		t.Run(fmt.Sprint("version ", version), func(t *testing.T) {
			s := load(t, version)
			requireEveryTableAndState(t, s.pool)

			require.NoError(t, migrations.Apply(t.Context(), s.pool, ""))
			require.Equal(t, testenv.Column[string](t, fresh, describeSchema), testenv.Column[string](t, s.pool, describeSchema),
				"a released migration must not change; for one that is not released, run make database-snapshot")

			if version > 1 { // its dump says where it was made
				s.commit(locationstore.New(s.pool, s.schema).Replace)
			}
			carryOn(t, s, version)
		})
	}
}

// The first release told its users to run the printed SQL in one transaction.
func TestThePrintedUpgradeRunsInOneTransaction(t *testing.T) {
	fresh, old := testenv.Pool(t, testenv.DatabaseURL(t)), load(t, 1)
	require.NoError(t, migrations.Apply(t.Context(), fresh, ""))
	statements, err := migrations.SQL("", 1)
	require.NoError(t, err)
	old.commit(func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, statements)
		return err
	})
	require.NoError(t, migrations.Check(t.Context(), old.pool, ""))
	require.Equal(t, testenv.Column[string](t, fresh, describeSchema), testenv.Column[string](t, old.pool, describeSchema))
}

func load(t *testing.T, version int) *service {
	databaseURL := testenv.DatabaseURL(t)
	s := newService(t, databaseURL)
	s.smallTopic, s.missingTopic, s.mended = testenv.Topic(t, 1), testenv.Topic(t, 1), true

	text, err := os.ReadFile(dumpPath(version))
	require.NoError(t, err, "run make database-snapshot")
	dump := string(text)
	for placeholder, name := range s.kafkaNames() {
		dump = strings.ReplaceAll(dump, placeholder, name)
	}
	// A dump changes its session's settings, so it gets a connection of its own.
	conn, err := pgx.Connect(t.Context(), databaseURL)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), dump)
	require.NoError(t, err)
	return s
}

func carryOn(t *testing.T, s *service, version int) {
	doneBefore := testenv.Column[string](t, s.pool, `select what from done order by seq`)
	unsent := testenv.Column[string](t, s.pool, `
		select id || ' ' || convert_from(value, 'UTF8') from (select id, value from oncepost.outbox union all select id, value from oncepost.timer) e`)
	uncalled := testenv.Column[string](t, s.pool, `select key from oncepost.effect where state in ('pending', 'running')`)

	report := s.request()
	require.Equal(t, inbox.Replayed, report.Outcome, report.Cause)
	require.Equal(t, "the first answer", string(report.Result.Value))

	s.consume(append(s.history(),
		s.record("applied", "a", `{"note": "\u00e9", "amount": 3e1}`),
		s.record("refused", "a", `{"refuse": true}`),
		s.record("new", "a", `{}`))...)
	s.commit(func(ctx context.Context, tx pgx.Tx) error {
		failed := testenv.Column[int64](t, s.pool, `select id from oncepost.quarantine where reason = 'failed'`)
		_, err := positionstore.NewStore(s.schema).Retry(ctx, tx, failed)
		return err
	})
	s.await(`not exists (select from oncepost.quarantine where reason in ('failed', 'held'))`)
	require.ElementsMatch(t, []string{"conflict", "no_identity", "undecodable"}, testenv.Column[string](t, s.pool, `select reason from oncepost.quarantine where consumer = $1`, consumerName))

	s.commit(func(ctx context.Context, tx pgx.Tx) error {
		key := testenv.Column[string](t, s.pool, `select key from oncepost.effect where state = 'unknown'`)[0]
		return effectstore.New(s.schema).Resolve(ctx, tx, operator, key, effectstore.Answer{Body: []byte("resolved")})
	})
	var mu sync.Mutex
	var called []string
	var kinds []effect.Kind
	for _, state := range effectStates {
		kinds = append(kinds, s.kind(state, func(_ context.Context, e effect.Effect) (effect.Answer, error) {
			mu.Lock()
			defer mu.Unlock()
			called = append(called, e.Key)
			return effect.Answer{Body: []byte("new answer")}, nil
		}))
	}
	stop := s.runEffects(kinds...)
	s.await(`not exists (select from oncepost.effect where finished_at is null)`)
	stop()
	require.ElementsMatch(t, uncalled, called)

	require.ElementsMatch(t, []string{
		"message new", "message failed", "message held",
		"effect pending: new answer", "effect running: new answer", "effect answered: old answer", "effect unknown: resolved",
	}, testenv.Column[string](t, s.pool, `select what from done order by seq offset $1`, len(doneBefore)))

	s.runRelay()
	s.await(`not exists (select from oncepost.outbox) and not exists (select from oncepost.timer)`)
	var published []string
	for _, topic := range []string{s.eventsTopic, s.smallTopic, s.missingTopic} {
		for _, r := range testenv.ConsumeAll(t, topic) {
			for _, h := range r.Headers {
				if h.Key == "ce_id" {
					published = append(published, fmt.Sprintf("%s %s", h.Value, r.Value))
				}
			}
		}
	}
	require.Subset(t, published, unsent)

	// The topic is new, so it lacks all that was delivered before. Only version 1 kept no archive.
	operate := admin.New(s.pool, s.schema, testenv.Client(t))
	plan, err := operate.PlanRepublish(t.Context(), admin.RepublishRequest{Topic: s.eventsTopic}, nil)
	require.NoError(t, err)
	require.Positive(t, plan.Lost)
	require.Equal(t, version == 1, plan.NotArchived > 0)
	_, err = operate.Republish(t.Context(), operator, plan, nil)
	require.NoError(t, err)
	verified, err := operate.Verify(t.Context(), s.eventsTopic, nil)
	require.NoError(t, err)
	lost, _ := verified.Lost()
	require.Equal(t, plan.NotArchived, lost)
}
