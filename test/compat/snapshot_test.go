//go:build snapshot

package compat

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	namestore "github.com/oncepost/oncepost/internal/store/name"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	repairstore "github.com/oncepost/oncepost/internal/store/repair"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/outbox"
)

// TestWriteSnapshot is `make database-snapshot`. It uses the oldest supported
// PostgreSQL, whose dumps every later one can load.
func TestWriteSnapshot(t *testing.T) {
	server, err := servers.StartPostgres(t.Context(), servers.PostgresConfig{Version: 15})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	s := newService(t, server.URL())
	s.smallTopic, s.missingTopic = testenv.Topic(t, 1, "max.message.bytes=500"), testenv.Name(t, "missing")
	require.NoError(t, migrations.Apply(t.Context(), s.pool, ""))
	s.exec(`create table done (seq bigint generated always as identity, what text not null)`)

	s.resumeAfterARestore()
	s.consume(s.history()...)()
	require.Equal(t, inbox.Applied, s.request().Outcome)
	s.renameAnInbox()
	s.pausePartitions()
	s.dieInCarefulMode()
	s.publishAndHold()
	s.interruptARepublish()
	s.endEffects()
	s.holdAPartition()
	s.leaveABatchUnsettled()
	s.leaveACallRunning()
	s.registerRunners()
	s.useTime()
	s.startARepair()
	s.editAndInterruptAReset()
	requireEveryTableAndState(t, s.pool)

	output, err := server.Command(t.Context(), "pg_dump", "--column-inserts", "--no-owner", "--no-privileges", server.URL()).Output()
	require.NoError(t, err)
	// Comments, and commands that only psql knows.
	dump := regexp.MustCompile(`(?m)^(--( (Name|Data for|Dumped|PostgreSQL).*)?|\\(un)?restrict .*)\n+`).ReplaceAllString(string(output), "")
	for placeholder, name := range s.kafkaNames() {
		dump = strings.ReplaceAll(dump, name, placeholder)
	}
	const heading = "-- Written by make database-snapshot. Names in braces are filled in by the test.\n"
	require.NoError(t, os.WriteFile(dumpPath(pg.SchemaVersion), []byte(heading+dump), 0o644))
}

func (s *service) exec(sql string) {
	_, err := s.pool.Exec(s.t.Context(), sql)
	require.NoError(s.t, err)
}

func (s *service) resumeAfterARestore() {
	store := effectstore.New(s.schema)
	s.commit(func(ctx context.Context, tx pgx.Tx) error { return store.Pause(ctx, tx, operator, true) })
	pause, err := store.Paused(s.t.Context(), s.pool)
	require.NoError(s.t, err)
	s.commit(func(ctx context.Context, tx pgx.Tx) error { return store.Resume(ctx, tx, operator, *pause) })
}

func (s *service) startARepair() {
	claim := repairstore.Claim{ID: "AAAAAAAAAAAAAAAAAAAAAAAAAA", Request: []byte("hash"), Kind: "prune", Actor: operator.Actor, Reason: operator.Reason}
	_, err := repairstore.New(s.pool, s.schema).Claim(s.t.Context(), claim)
	require.NoError(s.t, err)
}

// registerRunners stores what runners would leave around a promotion, without staging one.
func (s *service) registerRunners() {
	s.exec(`insert into oncepost.effect_runner (id, honours_keys, synchronous, server, state)
		select gen_random_uuid(), true, true, 'another', state from unnest('{awaited,survived}'::text[]) state`)
}

// useTime leaves a timer that is due, a cancelled effect, and what a worker would store for a postponed message.
func (s *service) useTime() {
	effects, err := effect.NewQueue(effect.QueueConfig{})
	require.NoError(s.t, err)
	s.commit(func(ctx context.Context, tx pgx.Tx) error {
		event := outbox.Event{Topic: s.eventsTopic, Type: "Expired", Value: []byte("{}"), Headers: []outbox.Header{{Name: "a", Value: []byte("b")}}}
		scheduleErr := s.events.ForTenant("acme").Schedule(ctx, tx, outbox.Timer{Name: "expire-1", After: time.Millisecond, Event: event})
		_, enqueueErr := effects.Enqueue(ctx, tx, effect.Effect{Kind: "cancelled", Name: "charge-1", After: time.Hour})
		return errors.Join(scheduleErr, enqueueErr)
	})
	// A cancel in the week after a restore would not stop it.
	s.exec(`update oncepost.effect set state = 'cancelled', cancelled_at = now(), finished_at = now(), keep_until = 'infinity' where name = 'charge-1'`)
	s.exec(`create temporary table copied as select * from oncepost.quarantine where reason = 'failed';
		update copied set id = id + 100, consumer = 'paused', topic = 'other', reason = 'postponed', retry_at = now(), postponed_at = now();
		insert into oncepost.quarantine overriding system value table copied;
		drop table copied`)
}

// editAndInterruptAReset edits the record that useTime stored, which no worker reads.
func (s *service) editAndInterruptAReset() {
	a := admin.New(s.pool, s.schema, nil)
	id := testenv.Value[int64](s.t, s.pool, `select min(id) from oncepost.quarantine where consumer = 'paused'`)
	plan, err := a.PlanEdit(s.t.Context(), admin.EditRequest{ID: id, Content: admin.Content{Value: []byte("{}")}})
	require.NoError(s.t, err)
	_, err = a.EditRecord(s.t.Context(), operator, plan)
	require.NoError(s.t, err)
	s.commit(func(ctx context.Context, tx pgx.Tx) error {
		return namestore.NewStore(s.schema).BeginReset(ctx, tx, namestore.ResetRun{Consumer: "retired", Kind: namestore.Remove, ID: uuid.New()})
	})
}

func (s *service) renameAnInbox() {
	box, err := inbox.New(s.pool, inbox.Config{Consumer: "till", Retention: century})
	require.NoError(s.t, err)
	report := box.Do(s.t.Context(), inbox.Identity{ID: "key-1"}, nil, func(context.Context, pgx.Tx) (inbox.Result, error) { return inbox.Result{}, nil })
	require.Equal(s.t, inbox.Applied, report.Outcome, report.Cause)
	s.commit(func(ctx context.Context, tx pgx.Tx) error {
		_, err := namestore.NewStore(s.schema).Rename(ctx, tx, "till", "checkout")
		return err
	})
}

// pausePartitions stores each pause as a worker would, without staging its cause.
func (s *service) pausePartitions() {
	store := positionstore.NewStore(s.schema)
	for number, reason := range []positionstore.Pause{"gap", "truncated", "topic_recreated", "compacted", "unreadable", "failures", "too_many_held", "quarantine_full"} {
		s.commit(func(ctx context.Context, tx pgx.Tx) error {
			key := positionstore.Key{Consumer: "paused", Topic: "other", Partition: int32(number)}
			if err := store.Create(ctx, tx, positionstore.Position{Key: key, TopicID: uuid.New(), Group: "paused"}); err != nil {
				return err
			}
			p, err := store.Lock(ctx, tx, key)
			if err != nil {
				return err
			}
			p.Pause, p.PauseDetail, p.ResumeTopicID, p.ResumeOffset = reason, "a drill", p.TopicID, 10
			return store.Save(ctx, tx, &p)
		})
	}
}

// dieInCarefulMode stores what a worker would leave at each of its activities.
func (s *service) dieInCarefulMode() {
	store, owner := positionstore.NewStore(s.schema), uuid.New()
	for number, activity := range []positionstore.Activity{positionstore.Running, positionstore.Waiting} {
		s.commit(func(ctx context.Context, tx pgx.Tx) error {
			key := positionstore.Key{Consumer: "paused", Topic: "other", Partition: int32(number)}
			if _, err := store.TakeOver(ctx, tx, key, owner); err != nil {
				return err
			}
			return store.SaveActivity(ctx, tx, key, owner, positionstore.Deaths{Count: 4, OfSuspect: 2}, activity)
		})
	}
}

// holdAPartition stores what a relay would for a partition with no leader, without staging that.
func (s *service) holdAPartition() {
	testenv.Exec(s.t, s.pool, `
		with hold as (
			insert into oncepost.outbox_hold (topic, scope, reason, partition, partition_count, healing)
			values ($1, 'partition', 'it has no leader', 0, 1, true) returning id)
		update oncepost.outbox set held = true, hold = (table hold) where seq = (select min(seq) from oncepost.outbox where not held)`, s.eventsTopic)
}

func (s *service) publishAndHold() {
	var incompressible []byte
	for range 40 {
		incompressible = append(incompressible, rand.Text()...)
	}
	s.commit(func(ctx context.Context, tx pgx.Tx) error {
		return s.events.Enqueue(ctx, tx,
			outbox.Event{Topic: s.missingTopic, Type: "Lost", Value: []byte("{}"), Headers: []outbox.Header{{Name: "a", Value: []byte("b")}, {Name: "null"}}},
			outbox.Event{Topic: s.smallTopic, Type: "Large", Key: []byte("k"), Value: incompressible},
			outbox.Event{Topic: s.smallTopic, Type: "Large", Value: incompressible})
	})
	defer s.runRelay()()
	s.await(`(select count(distinct scope) from oncepost.outbox_hold) = 3 and not exists (select from oncepost.outbox where not held)`)
	s.await(`exists (select from oncepost.outbox_mark)`)
}

func (s *service) interruptARepublish() {
	since := time.Now().Add(-time.Hour)
	_, err := outboxstore.New(s.pool, s.schema).StartRepublish(s.t.Context(), operator,
		installstore.Republished{Topic: s.eventsTopic, ToTopic: s.smallTopic, Since: &since},
		outboxstore.RepublishProgress{Since: &since, All: &outboxstore.Place{DeliveredAt: since}, TopicID: uuid.New(), Partitions: 1}, "")
	require.NoError(s.t, err)
}

// endEffects also leaves pending events: those of the follow-ups.
func (s *service) endEffects() {
	answer := func(declined bool, err error) func(context.Context, effect.Effect) (effect.Answer, error) {
		return func(context.Context, effect.Effect) (effect.Answer, error) {
			return effect.Answer{Declined: declined, Body: []byte("old answer")}, err
		}
	}
	unknown := s.kind("unknown", answer(false, errors.New("the reply was lost")))
	unknown.Provider.KeyLifetime = 0
	answered := s.kind("answered", answer(false, nil))
	answered.FollowUp = func(context.Context, pgx.Tx, effect.Effect, effect.Answer) error {
		return errors.New("the follow-up has a bug")
	}

	defer s.runEffects(unknown, answered, s.kind("succeeded", answer(false, nil)), s.kind("declined", answer(true, nil)))()
	s.await(`not exists (select from oncepost.effect where state <> kind and kind <> 'running')`)
}

// leaveABatchUnsettled does what a transactional relay does just before Kafka's commit.
func (s *service) leaveABatchUnsettled() {
	ctx := s.t.Context()
	first := outboxstore.Event{Topic: s.eventsTopic}
	require.NoError(s.t, s.pool.QueryRow(ctx, `select seq, id from oncepost.outbox where not held order by seq`).Scan(&first.Seq, &first.ID))
	var delivery outboxstore.Delivery
	delivery.Add(&first, 0, 100)

	lease := outboxstore.New(s.pool, s.schema).NewLease(5 * time.Second)
	acquired, err := lease.Acquire(ctx, "relay", outboxstore.Settings{DeliveryRetention: century})
	require.NoError(s.t, err)
	require.True(s.t, acquired)
	require.NoError(s.t, lease.SaveUnsettled(ctx, &delivery, uuid.NewString()))
}

func (s *service) leaveACallRunning() {
	endless := s.kind("running", func(ctx context.Context, _ effect.Effect) (effect.Answer, error) {
		<-ctx.Done()
		return effect.Answer{}, ctx.Err()
	})
	endless.Timeout = time.Hour
	s.runEffects(endless)
	s.await(`not exists (select from oncepost.effect where state <> kind)`)
	s.exec(`update oncepost.effect_attempt set actor = 'runner'`) // in place of this host's name
}
