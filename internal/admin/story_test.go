package admin_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/identity"
)

func TestAKeyIsFollowedFromItsRequestToTheOffsetAndTheProvidersAnswer(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.request(order{id: "checkout", key: "o-1", note: "two mugs", steps: "emit pay"})
	s.request(order{id: "another's", key: "o-2", note: "a plate", steps: "emit pay remind"})
	s.runEffects()()
	s.relay()()
	s.request(order{id: "reminder", key: "o-1", steps: "remind emit:warehouse"})
	s.request(order{id: "refund", key: "o-1", steps: "later"})
	s.send(order{id: "stuck", key: "o-1", steps: "misroute"})
	s.work()
	s.relay()()
	s.send(order{id: "bad", key: "o-1", note: "Atlantis", steps: "fail"}, order{id: "junk", key: "o-1"}, order{id: "behind", key: "o-1"})
	s.awaitWorker()
	_, err := s.DiscardRecords(t.Context(), onCall, must(s.PlanRecords(t.Context(), admin.RecordFilter{MessageID: "junk"}, false)), nil)
	require.NoError(t, err)

	story := s.story(admin.KeyQuery{Key: "o-1"})
	require.Equal(t, []string{
		"request checkout applied", "effect succeeded by checkout", "event delivered by checkout", "event delivered by checkout",
		"request reminder applied", "timer by reminder", "request refund applied", "effect scheduled by refund",
		"message stuck applied", "event held by stuck",
	}, lines(story.Entries[:10]))
	require.ElementsMatch(t, []string{"hold", "event delivered by reminder"}, lines(story.Entries[10:12]))
	require.Equal(t, []string{"quarantine bad failed", "quarantine behind held", "discard junk"}, lines(story.Entries[12:]))
	require.Empty(t, story.Next)
	require.Empty(t, story.Unknown)
	require.Equal(t, "took two mugs", story.Entries[0].Message.Result)
	require.Equal(t, "paid o-1 two mugs", story.Entries[1].Effect.Answer)
	inKafka := testenv.ConsumeAll(t, s.orders)
	require.Equal(t, "two mugs", string(inKafka[*story.Entries[2].Event.Offset].Value))
	require.Equal(t, "paid o-1 two mugs", string(inKafka[*story.Entries[3].Event.Offset].Value))

	for _, content := range []string{"mugs", "Atlantis", "dG9vayB0d28gbXVncw", "cGFpZCBv"} {
		require.NotContains(t, string(must(json.Marshal(story.WithoutContent()))), content)
		require.Contains(t, string(must(json.Marshal(story))), content)
	}
	require.Empty(t, s.story(admin.KeyQuery{Key: "o-1", Consumer: "another"}).Entries)
	require.Empty(t, s.story(admin.KeyQuery{Key: "o-1", Tenant: "another"}).Entries)
	require.Empty(t, s.told("o-\xff\x00"))

	for text, want := range map[string]admin.MatchKind{
		"o-1": admin.MatchKey, "\t“o-1”\r\n": admin.MatchKey, "checkout": admin.MatchRequest, "stuck": admin.MatchMessage, "bad": admin.MatchMessage, "junk": admin.MatchMessage,
		strings.ToUpper(story.Entries[2].Event.ID): admin.MatchEvent,
		story.Entries[5].Timer.EventID:             admin.MatchEvent, story.Entries[9].Event.ID: admin.MatchEvent,
	} {
		found := must(s.Search(t.Context(), text)).Matches
		require.Len(t, found, 1, text)
		require.Equal(t, want, found[0].Kind, text)
		require.NotZero(t, found[0].At, text)
	}
	found := must(s.Search(t.Context(), story.Entries[1].Effect.Key)).Matches
	require.Equal(t, []admin.MatchKind{admin.MatchKey, admin.MatchEffect}, []admin.MatchKind{found[0].Kind, found[1].Kind})
	for _, text := range []string{"o-", "%", "\xff", strings.Repeat("x", 1<<20)} {
		require.Empty(t, must(s.Search(t.Context(), text)).Matches)
	}
	require.ErrorIs(t, errorOf(s.Search(t.Context(), " \n")), admin.ErrInvalid)
}

func TestARequestIsInAKeysStoryHoweverItUsedTheKey(t *testing.T) {
	t.Parallel()
	s, ctx := newShop(t), t.Context()
	claim := func(orders ...order) {
		require.NoError(t, pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
			for _, o := range orders {
				claimed := must(s.requests.Claim(ctx, tx, inbox.Identity{ID: o.id}, nil))
				require.NoError(t, s.handle(ctx, tx, o))
				require.NoError(t, claimed.SetResult(ctx, inbox.Result{Value: []byte("done")}))
			}
			return nil
		}))
	}
	s.request(order{id: "by-sql", steps: "sql:a emit:b sql:b"})
	s.request(order{id: "by-follow-up", steps: "pay:c"})
	s.runEffects()()
	claim(order{id: "claimed", steps: "emit:d remind:e later:f sql:g"})
	claim(order{id: "first"}, order{id: "second", steps: "emit:h"})
	s.exec(`select oncepost.claim('shop', 'from-python', '', key => 'i'); select oncepost.enqueue('t', 'T', 'j', ''); select oncepost.set_result();
		select oncepost.enqueue('t', 'T', 'k', '');
		select oncepost.claim('shop', 'next', ''); select oncepost.set_result()`)

	for keys, want := range map[string][]string{"a b": {"by-sql"}, "c": {"by-follow-up"}, "d e f g": {"claimed"}, "h": nil, "i j k": {"from-python"}} {
		for key := range strings.FieldsSeq(keys) {
			story := s.story(admin.KeyQuery{Key: key})
			var requests []string
			for _, e := range story.Entries {
				if e.Message != nil {
					requests = append(requests, e.Message.MessageID)
				} else {
					require.Equal(t, want != nil, e.Origin != nil, key)
				}
			}
			require.Equal(t, want, requests, key)
			require.Greater(t, len(story.Entries), len(requests), key)
		}
	}
	require.Empty(t, s.story(admin.KeyQuery{Key: "j"}).Unknown)
	_, err := s.pool.Exec(ctx, `select oncepost.note_key(min(id), true, 'z') from oncepost.inbox_batch`)
	require.ErrorContains(t, err, "only to a receipt of this transaction")
}

func TestKeysThatShareATagKeepTheirOwnStoriesInLargeBatchesAndSmall(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	a, b := keysOfOneTag()
	require.Equal(t, identity.HashKey([]byte(a)).Tag(), testenv.Value[int32](t, s.pool, `select oncepost.key_tag($1)`, []byte(b)))
	s.send(slices.Concat(crowd("first"), []order{
		{id: "a-1", key: a, steps: "emit emit:"}, {id: "b-1", key: b, steps: "emit"}, {id: "mentions-a", key: "c", steps: "emit:" + a + " emit:" + a},
	}, crowd("last"))...)
	s.work()
	s.request(order{id: "a-2", key: a, steps: "emit"})
	s.request(order{id: "b-2", key: b, steps: "emit"})
	require.Positive(t, testenv.Value[int](t, s.pool, `select count(*) from oncepost.outbox where key = $1 and in_batch_range`, []byte(a)))

	for _, state := range []string{"pending", "delivered"} {
		event := "event " + state + " by "
		require.ElementsMatch(t, []string{
			"message a-1 applied", event + "a-1", event + "a-1", "message mentions-a applied", event + "mentions-a", event + "mentions-a", "request a-2 applied", event + "a-2",
		}, s.told(a))
		require.ElementsMatch(t, []string{"message b-1 applied", event + "b-1", "request b-2 applied", event + "b-2"}, s.told(b))
		events := must(s.Inspect(t.Context(), admin.MessageQuery{MessageID: "last-149"}))[0].Events
		require.Len(t, events, 1)
		found := must(s.Search(t.Context(), events[0].ID)).Matches
		require.Len(t, found, 1)
		require.Equal(t, []string{state, "last-149"}, []string{found[0].Event.State, found[0].Message.MessageID})
		s.relay()()
	}
}

func TestAHotKeysPagesHaveEachEntryOnceWhileMoreArrive(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	var want []string
	hot := func(name, state string, count int) (orders []order) {
		for i := range count {
			id := fmt.Sprint(name, i)
			orders = append(orders, order{id: id, key: "hot", steps: "emit remind"})
			want = append(want, "message "+id+" applied", "event "+state+" by "+id, "timer by "+id)
		}
		return orders
	}
	s.send(hot("old", "delivered", 70)...)
	s.work()
	s.relay()()
	// The rest is in other runs of IDs, which are searched one at a time.
	s.exec(`select setval('oncepost.inbox_batch_id', 200000), setval('oncepost.outbox_delivery_id_seq', 200000)`)
	s.send(hot("middle", "delivered", 5)...)
	s.awaitWorker()
	s.relay()()
	s.send(hot("new", "pending", 70)...)
	s.awaitWorker()

	var all []admin.StoryEntry
	for query, pages := (admin.KeyQuery{Key: "hot", Limit: 40}), 0; pages == 0 || query.Before != ""; pages++ {
		page := s.story(query)
		require.LessOrEqual(t, len(page.Entries), query.Limit)
		all, query.Before = append(page.Entries, all...), page.Next
		s.request(order{id: fmt.Sprint("meanwhile", pages), key: "hot", steps: "emit"})
	}
	require.ElementsMatch(t, want, lines(all))
	require.True(t, slices.IsSortedFunc(all, func(a, b admin.StoryEntry) int { return a.At.Compare(b.At) }))
}

func TestAStorySaysWhatVersion1LeftNoKeyFor(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.exec(`insert into oncepost.inbox_batch (id, received_at, consumer, refused, results) values (1, '2026-01-02Z', 'shop', '{f}', '{null}');
		insert into oncepost.consumer_inbox values (1, 1, 'shop', 'acme', '', 'm-1', sha256(''));
		insert into oncepost.outbox_delivery (delivered_at, event_ids, topics, partitions, offsets, inbox_batches, inbox_slots)
		values ('2026-01-03Z', '{e-1}', '{orders}', '{0}', '{7}', '{1}', '{1}');
		insert into oncepost.outbox (id, type, topic, key, inbox_batch, inbox_slot) values ('e-2', 'Noted', 'orders', 'o-1', 1, 1)`)

	story := f.story(admin.KeyQuery{Key: "o-1"})
	require.Equal(t, []string{"event pending by m-1"}, lines(story.Entries))
	require.Len(t, story.Unknown, 2)
	require.Contains(t, story.Unknown[0], "93d408e handled, until 2026-01-02")
	require.Contains(t, story.Unknown[1], "93d408e delivered, until 2026-01-03")
	require.Equal(t, story.Unknown, must(f.Search(t.Context(), "e-1")).Unknown)
	require.Len(t, f.inspect("m-1").Events, 2)
}
