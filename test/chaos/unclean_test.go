package chaos_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
)

const (
	uncleanPartition = 0
	// lateRecords are written just before the leader dies, so that a worker may not have read them.
	lateRecords = 50
)

// Two accounts of the unclean partition that the workload does not use.
var lateAccount, freshAccount = accountOn(uncleanPartition, "late"), accountOn(uncleanPartition, "fresh")

func partitionOf(account string) int {
	return kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(&kgo.Record{Key: []byte(account)}, partitions)
}

func accountOn(partition int, prefix string) string {
	for n := 0; ; n++ {
		if account := fmt.Sprint(prefix, "-", n); partitionOf(account) == partition {
			return account
		}
	}
}

// loss is what an unclean election destroys of one ledger's input.
type loss struct {
	*ledger
	// from is the first offset that only the doomed leader has.
	from    int64
	records []history.Sent
}

// electUncleanLeader destroys the end of an input partition, most of which the workers have handled.
//
// New commands then take the very offsets that were destroyed, so a worker that
// went on from its old position would lose them. After those, every destroyed
// record is sent again. The checker needs no exception: each command must take
// effect once, and each bad record that was read must be in quarantine.
func electUncleanLeader(t *injection) {
	order := t.random.Perm(len(brokerIDs))
	leader, follower := brokerIDs[order[0]], brokerIDs[order[1]]
	losses := t.isolateLeader(leader, follower)

	// Only the leader gets these. The ledger's own producer must not write them,
	// since it would find its sequence numbers gone.
	doomed := t.without(follower).Client(t.t)
	for _, l := range losses {
		t.until("records to destroy", func() bool { return len(l.diverted) > 0 })
		l.records, l.diverted = l.diverted, nil
		l.send(doomed, l.records...)
	}
	for _, l := range losses {
		t.awaitPosition(l.ledger, l.from+int64(len(l.records)))
	}
	for _, l := range losses {
		late := l.credits(lateAccount, lateRecords)
		l.records = append(l.records, late...)
		l.send(doomed, late...)
	}
	t.await("the election", func() {
		require.NoError(t.t, doomed.Flush(t.t.Context()))
		require.NoError(t.t, t.kafka.Broker(leader).Kill())
		doomed.Close()
		require.NoError(t.t, t.kafka.Broker(follower).Thaw())
		alive := t.without(leader)
		for _, l := range losses {
			testenv.Eventually(t.t, "the loss of the leader", func() bool {
				return alive.Partition(t.t, l.CommandTopic, uncleanPartition).Leader < 0
			})
			alive.ElectUnclean(t.t, l.CommandTopic, uncleanPartition)
			require.Equal(t.t, l.from, l.uncleanEnd(), "the log should have been cut back")
		}
	})

	for _, l := range losses {
		l.destroyed += len(l.records)
		l.truncations++
		l.send(l.producer, slices.Concat(l.credits(freshAccount, len(l.records)), l.records, l.diverted)...)
		l.diverting, l.diverted = false, nil
	}
	t.await("three replicas again", func() {
		t.restoreBrokers()
		for _, l := range losses {
			t.cluster.Reassign(t.t, l.CommandTopic, uncleanPartition, append(testenv.Replicas{follower}, othersThan(follower)...))
			t.cluster.SetTopicConfig(t.t, l.CommandTopic, "min.insync.replicas", "2")
		}
		t.spreadLeaders()
	})
}

// isolateLeader leaves each ledger's unclean partition with the leader alone in
// sync, and with a frozen follower that has every record so far.
func (t *injection) isolateLeader(leader, follower int32) (losses []*loss) {
	for _, l := range t.ledgers {
		l.diverting = true
		losses = append(losses, &loss{ledger: l})
		for _, sent := range l.sent {
			if partitionOf(sent.AccountID) == uncleanPartition {
				losses[len(losses)-1].from++
			}
		}
		losses[len(losses)-1].from -= int64(l.destroyed)
	}
	t.await("the follower to fall out of sync", func() {
		for _, l := range losses {
			t.cluster.Reassign(t.t, l.CommandTopic, uncleanPartition, testenv.Replicas{leader, follower})
			t.cluster.ElectPreferred(t.t, l.CommandTopic, uncleanPartition)
			testenv.Eventually(t.t, "both replicas to have every record", func() bool { return l.uncleanEnd() == l.from })
			t.cluster.SetTopicConfig(t.t, l.CommandTopic, "min.insync.replicas", "1")
		}
		require.NoError(t.t, t.kafka.Broker(follower).Freeze())
		for _, l := range losses {
			testenv.Eventually(t.t, "the leader to be alone in sync", func() bool {
				return slices.Equal(t.without(follower).Partition(t.t, l.CommandTopic, uncleanPartition).ISR, []int32{leader})
			})
		}
	})
	return losses
}

// credits makes n commands that have not been sent before.
func (l *ledger) credits(account string, n int) []history.Sent {
	records := make([]history.Sent, n)
	for i := range records {
		records[i].Command = history.Command{MessageID: fmt.Sprint(account, "-", len(l.sent)+i), AccountID: account, Delta: 1}
	}
	return records
}

// uncleanEnd is the high watermark of the unclean partition.
func (l *ledger) uncleanEnd() (offset int64) {
	testenv.Eventually(l.t, "the end of the partition", func() bool {
		ctx, cancel := context.WithTimeout(l.t.Context(), 3*time.Second)
		defer cancel()
		ends, _ := l.Admin().ListEndOffsets(ctx, l.CommandTopic) // other partitions may have no leader
		end, found := ends.Lookup(l.CommandTopic, uncleanPartition)
		offset = end.Offset
		return found && end.Err == nil
	})
	return offset
}

func (t *injection) awaitPosition(l *ledger, offset int64) {
	t.until("the workers to handle the records that will be destroyed", func() bool {
		return !t.losingCommits && l.progress.Load().uncleanPosition >= offset
	})
}
