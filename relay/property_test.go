package relay_test

import (
	"flag"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
)

// story is one random run: what was enqueued, and the faults along the way.
type story struct {
	*fixture
	wire    *wire
	stop    func()
	topics  [2]string // the first exists from the start, the second is created along the way
	created bool
	next    int
	events  map[[2]string][]outbox.Event // by topic and key, in order
	writers map[[2]string]pgx.Tx         // open, and so excluding other writers of the key
}

func TestAnyStoryKeepsOrderAndHoldsExactlyWhatItMust(t *testing.T) {
	// Each run takes seconds on real servers. Flags on the command line win.
	defaults := map[string]string{"rapid.seed": "1", "rapid.checks": "6", "rapid.nofailfile": "true"}
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, value := range defaults {
		require.NoError(t, flag.Set(name, value))
	}
	t.Parallel()
	rapid.Check(t, func(r *rapid.T) {
		if !t.Run("story", func(t *testing.T) { tell(t, r) }) {
			r.Fatal("the story failed")
		}
	})
}

func tell(t *testing.T, r *rapid.T) {
	t.Helper()
	s := &story{
		fixture: newFixture(t), wire: &wire{}, topics: [2]string{testenv.Topic(t, 2, smallLimit), testenv.Name(t, "late")},
		events: map[[2]string][]outbox.Event{}, writers: map[[2]string]pgx.Tx{}, stop: func() {},
	}
	s.transactional = rapid.Bool().Draw(r, "transactional")
	s.restart()
	for range 25 {
		switch rapid.SampledFrom([]string{"write", "write", "write", "write", "write", "commit", "restart", "lose", "create", "check"}).Draw(r, "step") {
		case "write":
			s.write(r)
		case "commit":
			s.commitAll()
		case "restart":
			s.restart()
		case "lose":
			s.loseAnAnswer(r)
		case "create":
			s.create()
		case "check":
			s.check(false)
		}
	}
	s.check(false)
	s.create()
	for _, topic := range s.topics {
		raiseLimit(t, topic)
	}
	s.check(true)
}

func (s *story) restart() {
	s.stop()
	s.stop = s.start(relay.Config{KafkaOptions: s.wire.options(), PublishTimeout: 5 * time.Second})
}

func (s *story) create() {
	if !s.created {
		s.created = true
		createTopic(s.t, s.topics[1], 2, smallLimit)
	}
}

func (s *story) add(lane [2]string, big bool) {
	s.next++
	e := event(lane[0], lane[1], strconv.Itoa(s.next))
	if big {
		e = tooBig(e)
	}
	s.events[lane] = append(s.events[lane], e)
	if s.writers[lane] == nil {
		s.writers[lane] = s.open()
	}
	require.NoError(s.t, s.outbox.Enqueue(s.t.Context(), s.writers[lane], e))
}

func (s *story) write(r *rapid.T) {
	lane := [2]string{rapid.SampledFrom(s.topics[:]).Draw(r, "topic"), rapid.SampledFrom([]string{"", "a", "b"}).Draw(r, "key")}
	for range rapid.IntRange(1, 4).Draw(r, "events") {
		s.add(lane, rapid.IntRange(0, 7).Draw(r, "size") == 7)
	}
	if !rapid.Bool().Draw(r, "commits late") {
		s.commit(lane)
	}
}

func (s *story) commit(lane [2]string) {
	require.NoError(s.t, s.writers[lane].Commit(s.t.Context()))
	delete(s.writers, lane)
}

func (s *story) commitAll() {
	for _, lane := range slices.Collect(maps.Keys(s.writers)) {
		s.commit(lane)
	}
}

func (s *story) loseAnAnswer(r *rapid.T) {
	request := kmsg.Produce
	if s.transactional {
		request = rapid.SampledFrom([]kmsg.Key{kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn}).Draw(r, "request")
	}
	fault, lane := s.wire.arm(request, loseAnswer), [2]string{s.topics[0], "never held"}
	s.add(lane, false)
	s.commit(lane)
	fault.await(s.t)
	s.wire.mend()
}

// check waits for each key to be published up to its first event that cannot be, and held from there.
func (s *story) check(limitRaised bool) {
	s.commitAll()
	want, held := map[string]map[string][]string{s.topics[0]: {}, s.topics[1]: {}}, 0
	for lane, events := range s.events {
		for i, e := range events {
			if lane[0] == s.topics[1] && !s.created || len(e.Value) > 100 && !limitRaised {
				held += len(events) - i
				break
			}
			want[lane[0]][lane[1]] = append(want[lane[0]][lane[1]], e.ID)
		}
	}
	_, err := s.queue.Retry(s.t.Context(), outboxstore.HoldFilter{}, installstore.By{})
	require.NoError(s.t, err)
	s.settle(int64(held))
	for i, topic := range s.topics {
		if i == 1 && !s.created {
			continue
		}
		got := idsByKey(published(s.t, topic))
		for key := range got {
			if !s.transactional {
				got[key] = firstAppearances(got[key])
			}
		}
		require.Equal(s.t, want[topic], got)
	}
}
