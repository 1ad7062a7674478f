package chaos_test

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// doomedOffsets is how far an output partition grows on its leader alone.
const doomedOffsets = 50

var allPartitions = []int32{0, 1, 2, 3, 4, 5, 6, 7}

func deleteOutputTopic(t *injection) {
	for _, l := range t.ledgers {
		t.loseOutputTopic(l)
		t.republish(l, 0, allPartitions...)
	}
}

func (t *injection) loseOutputTopic(l *ledger) {
	t.awaitDelivery(l, 0)
	t.await("a new topic", func() { l.RecreateEventsTopic(partitions) })
}

// electUncleanOutputLeader destroys the end of an output partition. The relays go on, so new events take the same offsets.
func electUncleanOutputLeader(t *injection) {
	order := t.random.Perm(len(brokerIDs))
	leader, follower := brokerIDs[order[0]], brokerIDs[order[1]]
	t.await("two replicas", func() {
		for _, l := range t.ledgers {
			t.cluster.Reassign(t.t, l.EventsTopic, uncleanPartition, testenv.Replicas{leader, follower})
			t.cluster.ElectPreferred(t.t, l.EventsTopic, uncleanPartition)
			t.cluster.SetTopicConfig(t.t, l.EventsTopic, "min.insync.replicas", "1")
		}
	})
	// The follower stops between two of a relay's transactions. One that is cut in two can hang, which takes Kafka's own tools.
	cuts := map[*ledger]int64{}
	t.withoutRelays(func() {
		t.await("the follower to stop", func() {
			for _, l := range t.ledgers {
				cuts[l] = l.AwaitSettledEnd(uncleanPartition)
			}
			require.NoError(t.t, t.kafka.Broker(follower).Freeze())
			for _, l := range t.ledgers {
				testenv.Eventually(t.t, "the leader to be alone in sync", func() bool {
					return slices.Equal(t.without(follower).Partition(t.t, l.EventsTopic, uncleanPartition).ISR, []int32{leader})
				})
			}
		})
	})
	for _, l := range t.ledgers {
		t.awaitDelivery(l, cuts[l]+doomedOffsets)
	}
	t.await("the election", func() {
		require.NoError(t.t, t.kafka.Broker(leader).Kill())
		require.NoError(t.t, t.kafka.Broker(follower).Thaw())
		alive := t.without(leader)
		for _, l := range t.ledgers {
			testenv.Eventually(t.t, "the loss of the leader", func() bool { return alive.Partition(t.t, l.EventsTopic, uncleanPartition).Leader < 0 })
			alive.ElectUnclean(t.t, l.EventsTopic, uncleanPartition)
		}
		t.restoreBrokers()
		for _, l := range t.ledgers {
			t.cluster.Reassign(t.t, l.EventsTopic, uncleanPartition, append(testenv.Replicas{follower}, othersThan(follower)...))
			t.cluster.SetTopicConfig(t.t, l.EventsTopic, "min.insync.replicas", "2")
		}
		t.spreadLeaders()
	})
	for _, l := range t.ledgers {
		t.republish(l, cuts[l], uncleanPartition)
	}
}

// withoutRelays keeps the faults of relays from starting meanwhile.
func (t *injection) withoutRelays(do func()) {
	t.closedLane = relaysLane
	t.until("the faults of relays to end", func() bool { return t.inLane[relaysLane] == 0 })
	for _, l := range t.ledgers {
		relays := l.relays
		l.relays = nil
		t.terminate(relays...)
	}
	do()
	for _, l := range t.ledgers {
		l.relays = []*rig.Process{l.startRelay(), l.startRelay()}
	}
	t.closedLane = ""
}

// awaitDelivery waits until a delivery to the unclean partition, at the offset or later, is on record.
func (t *injection) awaitDelivery(l *ledger, offset int64) {
	const query = `
		select exists (
			select from (select * from oncepost.outbox_delivery order by delivered_at desc limit 20) latest, unnest(topics, partitions, offsets) e(t, p, o)
			where t = $1 and p = $2 and o >= $3)`
	var delivered bool
	t.until("a delivery to destroy", func() bool {
		t.await("PostgreSQL", func() {
			ctx, cancel := context.WithTimeout(t.t.Context(), 5*time.Second)
			defer cancel()
			_ = l.Pool.QueryRow(ctx, query, l.EventsTopic, uncleanPartition, offset).Scan(&delivered) // it may be down
		})
		return delivered
	})
}

// republish follows the runbook, beside the other faults. Its first run is killed, and any may fail and be run again.
func (t *injection) republish(l *ledger, lostFrom int64, partitions ...int32) {
	start := func(command string, more ...rig.Option) *rig.Process {
		p := l.Start(rig.OncepostProgram, slices.Concat([]rig.Option{rig.Args("outbox", command, "--topic", l.EventsTopic)}, l.options, more)...)
		t.until(p.String()+" to end", func() bool { return !p.Running() })
		return p
	}
	lost := rig.Args("--lost", "--yes", "--reason", t.name)
	t.until("verify to find the loss", func() bool { return strings.Contains(start("verify").Log(), "to send them again") })
	t.until("a republish to kill", func() bool {
		return start("republish", lost, rig.CrashAt(failpoint.RepublishAfterAck, 1)).ReachedFailpoint()
	})
	t.until("a republish to succeed", func() bool { return start("republish", lost).Wait() == 0 && start("verify").Wait() == 0 })
	t.await("the end of the log", func() { l.NoteMended(lostFrom, partitions...) })
}

// forgetToRepublish is for the checker's own test.
func forgetToRepublish(t *injection) {
	t.loseOutputTopic(t.target)
	t.await("the end of the log", func() { t.target.NoteMended(0, allPartitions...) })
}
