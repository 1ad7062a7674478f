package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/outage"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// commitEvery spaces the commits to Kafka. Nothing waits for them.
const commitEvery = 100 * time.Millisecond

// mark is evidence, kept outside the database, of how far a position had got.
type mark struct{ start, next, revision int64 }

func markOf(p *positionstore.Position) mark { return mark{p.StartOffset, p.NextOffset, p.Revision} }

// after reports whether the database has lost what the mark vouches for. An
// operator's move raises the revision, and so is never taken for a loss.
func (m mark) after(p *positionstore.Position) bool {
	return m.revision > p.Revision || m.revision == p.Revision && m.next > p.NextOffset
}

// markFormat is an offset commit's metadata, and a stored format. It has a
// digest of the consumer's first name, since another consumer's offset shows no loss.
const markFormat = "oncepost/1 consumer=%x start=%d revision=%d"

func (c *Consumer) nameDigest() []byte {
	digest := identity.DigestOf(c.firstName())
	return digest[:]
}

// commit is an offset that Kafka has for the group.
type commit struct {
	mark
	// ours is false for another program's, which has only next.
	ours bool
}

// showsRestore reports a loss that is news. A stopped rewind's was noted when it stopped.
func (c commit) showsRestore(p *positionstore.Position) bool {
	return c.ours && c.after(p) && p.Pause != positionstore.Compacted
}

// committed returns the group's offsets. Where it has none yet, what the name
// committed under a former group still shows how far it had got.
func (s *session) committed(ctx context.Context) (map[positionstore.Key]commit, error) {
	commits := map[positionstore.Key]commit{}
	for _, group := range append(slices.Clone(s.formerGroups), s.config.Group) {
		former := group != s.config.Group
		offsets, err := s.groupOffsets(ctx, group)
		if former && errors.Is(err, kerr.GroupAuthorizationFailed) {
			continue // its ACL may have gone with it
		} else if err != nil {
			return nil, err
		}
		for _, topic := range s.config.Topics {
			for number, offset := range offsets[topic] {
				if found := s.parseCommit(offset.At, offset.Metadata); offset.At >= 0 && (found.ours || !former) {
					commits[positionstore.Key{Consumer: s.config.Name, Topic: topic, Partition: number}] = found
				}
			}
		}
	}
	return commits, nil
}

func (s *session) groupOffsets(ctx context.Context, group string) (kadm.OffsetResponses, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	offsets, err := s.admin.FetchOffsets(ctx, group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return kadm.OffsetResponses{}, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the offsets of group %s: %w", group, err)
	}
	for _, topic := range s.config.Topics {
		for number, offset := range offsets[topic] {
			if offset.Err != nil {
				return nil, fmt.Errorf("read the offset of %s/%d: %w", topic, number, offset.Err)
			}
		}
	}
	return offsets, nil
}

func (c *Consumer) parseCommit(offset int64, metadata string) commit {
	if m, digest, ok := parseMark(offset, metadata); ok && digest == identity.DigestOf(c.firstName()) {
		return commit{mark: m, ours: true}
	}
	return commit{mark: mark{next: offset}}
}

// parseMark reports false for metadata that oncepost did not write.
func parseMark(offset int64, metadata string) (m mark, digest identity.NameDigest, ok bool) {
	var written []byte
	m.next = offset
	if _, err := fmt.Sscanf(metadata, markFormat, &written, &m.start, &m.revision); err != nil || len(written) != len(digest) {
		return m, digest, false
	}
	return m, identity.NameDigest(written), true
}

// committer copies stored positions to Kafka, and nothing else ever goes there.
// They serve lag monitors, and as evidence after a restore.
type committer struct {
	*session
	moved chan struct{}
	// turn keeps commits in order.
	turn chan struct{}
}

func newCommitter(s *session) *committer {
	return &committer{session: s, moved: make(chan struct{}, 1), turn: make(chan struct{}, 1)}
}

func (c *committer) run(ctx context.Context) {
	waiting := c.kafkaOutage.Waiter()
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.moved:
		}
		_ = waiting.Until(ctx, func() error {
			err := c.commit(ctx, c.all())
			if errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) {
				signal(c.moved) // no outage: the next round has the new generation
				return nil
			}
			return err
		})
		_ = outage.Sleep(ctx, commitEvery)
	}
}

func (c *committer) commit(ctx context.Context, workers []*worker) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var positions []*positionstore.Position
	var movers []*worker
	for _, w := range workers {
		if p := w.position.Load(); p != nil && (w.inKafka == nil || *w.inKafka != markOf(p)) && belongsInKafka(p) {
			positions, movers = append(positions, p), append(movers, w)
		}
	}
	if len(positions) == 0 {
		return nil
	}
	// A partition's first commit says nothing of any message, so it is no crash point.
	progress := slices.ContainsFunc(movers, func(w *worker) bool { return w.inKafka != nil })
	if progress {
		failpoint.Reach(failpoint.BeforeOffsetCommit)
	}
	if err := c.send(ctx, positions); err != nil {
		return fmt.Errorf("commit offsets: %w", err)
	}
	if progress {
		failpoint.Reach(failpoint.AfterOffsetCommit)
	}
	for i, w := range movers {
		w.inKafka = new(markOf(positions[i]))
	}
	return nil
}

// belongsInKafka is false for an offset of a topic that is gone, and during a
// stopped rewind, when Kafka's offset is all that another restore would leave of it.
func belongsInKafka(p *positionstore.Position) bool {
	return p.Pause != positionstore.TopicRecreated && p.Pause != positionstore.Compacted
}

func (c *committer) send(ctx context.Context, positions []*positionstore.Position) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = c.config.Group
	request.MemberID, request.Generation = c.client.GroupMetadata()
	if instance := c.client.OptValues(kgo.InstanceID); instance[1] == true {
		request.InstanceID = new(fmt.Sprint(instance[0]))
	}
	for _, p := range positions {
		i := slices.IndexFunc(request.Topics, func(t kmsg.OffsetCommitRequestTopic) bool { return t.Topic == p.Topic })
		if i < 0 {
			i, request.Topics = len(request.Topics), append(request.Topics, kmsg.OffsetCommitRequestTopic{Topic: p.Topic, TopicID: p.TopicID})
		}
		offset := kmsg.NewOffsetCommitRequestTopicPartition()
		offset.Partition, offset.Offset, offset.LeaderEpoch = p.Partition, p.NextOffset, p.LeaderEpoch
		offset.Metadata = new(fmt.Sprintf(markFormat, c.nameDigest(), p.StartOffset, p.Revision))
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, offset)
	}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}
