package admin_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/pg"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// whereIs counts the text's occurrences in each column of oncepost's tables, with the archives decompressed.
func (f *fixture) whereIs(text string) map[string]int {
	f.t.Helper()
	everything := testenv.Value[string](f.t, f.pool, `
		select string_agg(format('select %L || c.key, coalesce(c.value, '''') from oncepost.%I t, jsonb_each_text(to_jsonb(t)) c', tablename || '.', tablename), ' union all ')
		from pg_tables where schemaname = 'oncepost'`)
	rows, _ := f.pool.Query(f.t.Context(), everything)
	decoder := must(zstd.NewReader(nil))
	defer decoder.Close()
	found := map[string]int{}
	var column, value string
	_, err := pgx.ForEachRow(rows, []any{&column, &value}, func() error {
		if strings.HasSuffix(column, ".records") && value != "" {
			value = string(must(decoder.DecodeAll(must(hex.DecodeString(value[2:])), nil)))
		}
		if count := strings.Count(value, text) + strings.Count(value, hex.EncodeToString([]byte(text))); count > 0 {
			found[column] += count
		}
		return nil
	})
	require.NoError(f.t, err)
	return found
}

func (f *fixture) erase(request admin.EraseRequest) (admin.ErasePlan, admin.Erased) {
	f.t.Helper()
	plan, err := f.PlanErase(f.t.Context(), request, nil)
	require.NoError(f.t, err)
	done, err := f.Erase(f.t.Context(), admin.By{Actor: "dpo", Reason: "asked for by " + request.Key + "."}, plan, nil)
	require.NoError(f.t, err)
	return plan, done
}

// customer leaves its note in every place that oncepost stores content.
type customer struct{ key, tenant, note string }

func (c customer) order(name, steps string) order {
	return order{id: c.tenant + "-" + name, tenant: c.tenant, key: c.key, note: c.note, steps: steps}
}

func (s *shop) serve(customers ...customer) {
	ctx := s.t.Context()
	each := func(name, steps string) (orders []order) {
		for _, c := range customers {
			orders = append(orders, c.order(name, steps))
		}
		return orders
	}
	for _, o := range each("request", "emit pay") {
		s.request(o)
	}
	s.send(slices.Concat(crowd("early"), each("delivered", "emit emit: lose misroute"), each("edited", "fail"))...)
	stopWorker, stopEffects := s.work(), s.runEffects()
	for _, c := range customers {
		by := admin.By{Actor: "on-call", Reason: "phoned " + c.note}
		id := must(s.PlanRecords(ctx, admin.RecordFilter{Tenant: c.tenant}, false)).IDs[0]
		content := admin.Content{Value: []byte("mended " + c.note), Headers: must(s.Record(ctx, id)).Headers}
		content.Headers[2].Value = []byte("emit")
		must(s.EditRecord(ctx, by, must(s.PlanEdit(ctx, admin.EditRequest{ID: id, Content: content}))))
		unknown := testenv.Value[string](s.t, s.pool, `select key from oncepost.effect where kind = 'lose' and tenant = $1`, c.tenant)
		s.resolve(by, unknown, "declined for "+c.note)
	}
	s.awaitWorker()
	s.awaitEffects()
	stopEffects()
	s.relay()()

	s.send(slices.Concat(crowd("late"), each("waiting", "emit emit: remind remind: later pay"), each("bad", "fail"), each("junk", ""), each("behind", "emit"))...)
	s.awaitWorker()
	for _, c := range customers {
		by := admin.By{Actor: "on-call", Reason: "wrote to " + c.note}
		must(s.DiscardRecords(ctx, by, must(s.PlanRecords(ctx, admin.RecordFilter{MessageID: c.tenant + "-junk"}, false)), nil))
		must(s.RetryRecords(ctx, by, must(s.PlanRecords(ctx, admin.RecordFilter{MessageID: c.tenant + "-bad"}, false)), nil))
	}
	s.awaitWorker()
	stopWorker()
	s.exec(`insert into oncepost.console_repair (id, request, kind, actor, reason) select id, ''::bytea, action, actor, reason from oncepost.audit
		union all select 0, '', 'erase', 'dpo', 'asked for by ' || $1`, customers[0].key)
}

func (f *fixture) resolve(by admin.By, key, answer string) {
	f.t.Helper()
	require.NoError(f.t, f.Resolve(f.t.Context(), by, must(f.PlanResolve(f.t.Context(), key, admin.EffectAnswer{Declined: true, Body: []byte(answer)}))))
}

func TestAnEraseLeavesNoContentAnywhereAndStillStopsRepeats(t *testing.T) {
	t.Parallel()
	a, b := keysOfOneTag()
	jane, neighbour := customer{a, "acme", "Jane Doe"}, customer{b, "globex", "Max Mustermann"}
	for name, request := range map[string]admin.EraseRequest{"key": {Key: a}, "tenant": {Tenant: "acme"}, "both": {Key: a, Tenant: "acme"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t)
			s.serve(jane, neighbour)
			neighbours, crowds, neighboursStory := s.whereIs(neighbour.note), s.whereIs("a crowd"), s.story(admin.KeyQuery{Key: b})
			require.Subset(t, slices.Collect(maps.Keys(s.whereIs(jane.note))), []string{
				"inbox_batch.results", "quarantine.value", "quarantine.cause", "quarantine.errors", "quarantine_edit.value_before", "quarantine_edit.value_after",
				"outbox.value", "outbox.headers", "outbox_archive.records", "timer.value", "effect.payload", "effect.answer", "effect_attempt.detail", "audit.reason",
			})

			plan, done := s.erase(request)
			require.Equal(t, admin.EraseCounts{
				Results: 4, Originals: 1, ArchivedEvents: 5, FinishedEffects: 2, AuditEntries: 4, Quarantined: 2, WaitingEvents: 3, Timers: 2, PendingEffects: 2,
			}, plan.Counts)
			require.Len(t, plan.Lost, 9)
			require.Equal(t, admin.Erased{Counts: plan.Counts, Finished: true}, done)
			require.Empty(t, s.whereIs(jane.note))
			if request.Key != "" {
				require.Equal(t, map[string]int{"effect.name": 1}, s.whereIs(a), "a name is an identity")
			}
			require.Equal(t, neighbours, s.whereIs(neighbour.note))
			require.Equal(t, crowds, s.whereIs("a crowd"))
			require.Equal(t, neighboursStory, s.story(admin.KeyQuery{Key: b}))
			require.Equal(t, 2, testenv.Value[int](t, s.pool, `select held from oncepost.consumer_position`))
			require.Subset(t, s.told(a), []string{"request acme-request applied", "message acme-bad erased", "message acme-behind erased"})
			again, _ := s.erase(request)
			require.Zero(t, again.Counts)

			handled := len(testenv.Column[string](t, s.pool, `select id from handled`))
			require.Equal(t, inbox.Result{Repeat: true, Erased: true}, s.request(jane.order("request", "emit")).Result)
			repeat := s.request(jane.order("bad", "emit"))
			require.Equal(t, inbox.Report{Outcome: inbox.Refused, Identity: repeat.Identity, Result: inbox.Result{Refused: true, Repeat: true, Erased: true}}, repeat)
			require.False(t, testenv.Value[bool](t, s.pool, `select is_new from oncepost.claim('shop', 'acme-behind', 'anything', 'acme')`))
			s.send(jane.order("delivered", "emit"), jane.order("edited", "fail"), jane.order("bad", "fail"), jane.order("behind", "emit"), order{id: "fresh", key: a})
			s.work()
			require.Equal(t, []string{"fresh"}, testenv.Column[string](t, s.pool, `select id from handled order by n offset $1`, handled))
			require.Empty(t, s.whereIs(jane.note))
		})
	}
}

func TestVerifyAndRepublishTellErasedEventsFromLostOnes(t *testing.T) {
	t.Parallel()
	s, ctx := newShop(t), t.Context()
	for i, key := range []string{"kept", "gone", "kept", "gone"} {
		s.request(order{id: fmt.Sprint(i), key: key, note: fmt.Sprint(key, i), steps: "emit"})
	}
	s.relay()()
	s.erase(admin.EraseRequest{Key: "gone"})
	verdict := must(s.Verify(ctx, s.orders, nil)).Partitions[0]
	require.Equal(t, admin.PartitionVerdict{Topic: s.orders, Delivered: 4, Present: 4, NotArchived: 2}, verdict)

	topics := kadm.NewClient(testenv.Client(t))
	must(topics.DeleteTopic(ctx, s.orders))
	testenv.Cluster(testenv.Brokers(t)).CreateTopic(t, s.orders, 1)
	s.Admin = admin.New(s.pool, must(pg.ParseSchema("")), testenv.Client(t))
	verdict = must(s.Verify(ctx, s.orders, nil)).Partitions[0]
	require.Equal(t, []int64{2, 2, 0}, []int64{verdict.Lost, verdict.Erased, verdict.LostNotArchived})
	done := must(s.Republish(ctx, onCall, must(s.PlanRepublish(ctx, admin.RepublishRequest{Topic: s.orders}, nil)), nil))
	require.Equal(t, admin.Republished{Topic: s.orders, ToTopic: s.orders, Sent: 2, Lost: 2, Erased: 2, Finished: true}, done)
	records := testenv.ConsumeAll(t, s.orders)
	require.Len(t, records, 2)
	require.Equal(t, []string{"kept0", "kept2"}, []string{string(records[0].Value), string(records[1].Value)})
	require.Equal(t, admin.PartitionVerdict{Topic: s.orders, Delivered: 4, Present: 2, Erased: 2, NotArchived: 2}, must(s.Verify(ctx, s.orders, nil)).Partitions[0])
}

func TestAnEraseSaysWhatItMustLeaveAndAnotherRunTakesIt(t *testing.T) {
	t.Parallel()
	s, ctx := newShop(t), t.Context()
	s.request(order{id: "1", key: "o-1", note: "Jane Doe", steps: "lose emit remind"})
	s.runEffects()
	s.exec(`insert into oncepost.audit (actor, action, subject, reason) values ('ann', 'prune', '', 'for o-1, o-10, o-1.2 and po-1; see o-1.')`)
	plan := must(s.PlanErase(ctx, admin.EraseRequest{Key: "o-1"}, nil))
	require.EqualValues(t, 1, plan.LeftCount)
	s.request(order{id: "2", key: "o-1", note: "Jane Doe", steps: "remind"})

	interrupted, interrupt := context.WithCancel(ctx)
	defer interrupt()
	done, err := s.Erase(interrupted, onCall, plan, func(int64) {
		if s.whereIs("Jane Doe")["timer.value"] == 1 {
			interrupt()
		}
	})
	require.ErrorContains(t, err, "run it again")
	require.Equal(t, admin.EraseCounts{Timers: 1, AuditEntries: 1}, done.Counts)
	require.Equal(t, "for [erased], o-10, o-1.2 and po-1; see [erased].", s.audit()[0].Reason)

	done = must(s.Erase(ctx, onCall, plan, nil))
	require.False(t, done.Finished)
	require.Len(t, done.Left, 2)
	require.Contains(t, fmt.Sprint(done.Left), "it came after the plan")
	require.Contains(t, fmt.Sprint(done.Left), "lose, unknown; it may have reached its provider")
	require.Equal(t, "o-1 Jane Doe", string(must(s.Effect(ctx, plan.Left[0].ID)).Payload))

	s.resolve(onCall, plan.Left[0].ID, "Jane Doe has no card")
	s.awaitEffects()
	_, done = s.erase(admin.EraseRequest{Key: "o-1"})
	require.True(t, done.Finished)
	require.Empty(t, s.whereIs("Jane Doe"))
	require.ErrorIs(t, errorOf(s.PlanErase(ctx, admin.EraseRequest{}, nil)), admin.ErrInvalid)
	require.ErrorIs(t, errorOf(s.Erase(ctx, onCall, admin.ErasePlan{}, nil)), admin.ErrInvalid)
}

func TestARelayThatHasReadAnErasedEventCannotArchiveIt(t *testing.T) {
	t.Parallel()
	s, ctx := newShop(t), t.Context()
	s.request(order{id: "1", key: "kept", note: "Max Mustermann", steps: "emit"})
	s.request(order{id: "2", key: "gone", note: "Jane Doe", steps: "emit"})
	acquire := func() *outboxstore.Lease {
		lease := outboxstore.New(s.pool, must(pg.ParseSchema(""))).NewLease(time.Hour)
		require.True(t, must(lease.Acquire(ctx, "relay", outboxstore.Settings{})))
		return lease
	}
	first, marker := acquire(), uuid.NewString()
	events, _, err := first.NewReader().Read(ctx, outboxstore.Wait{})
	require.NoError(t, err)
	var delivery outboxstore.Delivery
	var archive kafka.ArchiveWriter
	for i, event := range events {
		delivery.Add(event, 0, int64(i))
		archive.Add(&kgo.Record{Key: event.Key, Value: event.Value})
	}
	delivery.Records = archive.Bytes()
	require.NoError(t, first.SaveUnsettled(ctx, &delivery, marker))

	s.erase(admin.EraseRequest{Key: "gone"})
	require.ErrorIs(t, first.Remove(ctx, &delivery), outboxstore.ErrDeposed)
	require.NoError(t, acquire().SettleCommitted(ctx, marker))
	require.Empty(t, s.whereIs("Jane Doe"))
	require.Equal(t, map[string]int{"inbox_batch.results": 1, "outbox_archive.records": 1}, s.whereIs("Max Mustermann"))
	require.True(t, s.story(admin.KeyQuery{Key: "gone"}).Entries[1].Event.Erased)
}

func TestErasingBesideRunningServicesLosesNothingOfOthers(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	// The other tenant's first message holds the key that the two share.
	s.send(order{id: "bad", tenant: "acme", key: "shared", note: "Jane Doe", steps: "fail"}, order{id: "freed", key: "shared", note: "freed", steps: "emit"})
	s.work()
	s.relay()
	s.runEffects()
	want := map[string]bool{"freed": true}
	for round := range 4 {
		var orders []order
		for i := range 20 {
			id := fmt.Sprint(round, "-", i)
			orders = append(orders, order{id: id, key: id, note: id, steps: "emit pay"}, order{id: id, tenant: "acme", key: "acme" + id, note: "Jane Doe", steps: "emit pay remind"})
			want[id], want["paid "+id+" "+id] = true, true
		}
		s.send(orders...)
		s.erase(admin.EraseRequest{Tenant: "acme"})
	}
	s.awaitWorker()
	s.awaitEffects()
	s.awaitRelay()
	_, done := s.erase(admin.EraseRequest{Tenant: "acme"})
	require.True(t, done.Finished)
	require.Empty(t, s.whereIs("Jane Doe"))
	published := map[string]bool{}
	for _, record := range testenv.ConsumeAll(t, s.orders) {
		if !bytes.Contains(record.Value, []byte("Jane Doe")) {
			published[string(record.Value)] = true
		}
	}
	require.Equal(t, want, published)
	require.Zero(t, testenv.Value[int](t, s.pool, `select held from oncepost.consumer_position`))
}

func TestARepeatOfAnErasedRequestGets410(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	once := must(inboxhttp.New(s.requests, inboxhttp.Config{Tenant: func(*http.Request) string { return "acme" }}))
	orders := once.Handle(func(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
		_, _ = w.Write([]byte("thank you, Jane Doe"))
		return s.handle(r.Context(), tx, order{id: "1", key: "o-1", steps: "emit"})
	})
	post := func(body string) *httptest.ResponseRecorder {
		request, answer := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/orders", strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Idempotency-Key", "k-1")
		orders.ServeHTTP(answer, request)
		return answer
	}
	require.Equal(t, http.StatusCreated, post("tea").Code)
	s.erase(admin.EraseRequest{Key: "o-1"})

	repeat := post("tea")
	require.Equal(t, http.StatusGone, repeat.Code)
	require.Contains(t, repeat.Body.String(), `"outcome":"replayed"`)
	require.Equal(t, http.StatusConflict, post("coffee").Code)
	require.Equal(t, []string{"1"}, testenv.Column[string](t, s.pool, `select id from handled`))
}
