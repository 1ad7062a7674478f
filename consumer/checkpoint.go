package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/location"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// checkpoint is how far a position had got, as remembered outside the database:
// by this process, or by Kafka in a committed offset. A stored position that is
// behind its checkpoint shows that the database was restored.
type checkpoint struct {
	start, next, revision int64
	// ours is false for an offset that another program or another consumer
	// committed. That has only next, and shows nothing about this database.
	ours bool
}

func checkpointOf(p *positionstore.Position) checkpoint {
	return checkpoint{start: p.StartOffset, next: p.NextOffset, revision: p.Revision, ours: true}
}

// isAheadOf is false after an operator moves the position back, since that raises its revision.
func (c checkpoint) isAheadOf(p *positionstore.Position) bool {
	return c.revision > p.Revision || c.revision == p.Revision && c.next > p.NextOffset
}

// showsRestore is false for a position that is paused as compacted: its restore was recorded when it paused.
func (c checkpoint) showsRestore(p *positionstore.Position) bool {
	return c.ours && c.isAheadOf(p) && p.Pause != positionstore.Compacted
}

// metadataFormat is a stored format. It names the consumer by a digest of its first name.
const metadataFormat = "oncepost/1 consumer=%x start=%d revision=%d"

// metadata is what Kafka stores beside the offset.
func (c checkpoint) metadata(firstName string) string {
	digest := identity.DigestOf(firstName)
	return fmt.Sprintf(metadataFormat, digest[:], c.start, c.revision)
}

// parseMetadata reports false for metadata that oncepost did not write.
func parseMetadata(metadata string) (c checkpoint, consumer identity.NameDigest, ok bool) {
	var digest []byte
	if _, err := fmt.Sscanf(metadata, metadataFormat, &digest, &c.start, &c.revision); err != nil || len(digest) != len(consumer) {
		return c, consumer, false
	}
	return c, identity.NameDigest(digest), true
}

func parseCheckpoint(offset int64, metadata, firstName string) checkpoint {
	c, consumer, ok := parseMetadata(metadata)
	if !ok || consumer != identity.DigestOf(firstName) {
		return checkpoint{next: offset}
	}
	c.next, c.ours = offset, true
	return c
}

// checkpointReader reads a consumer's checkpoints from Kafka.
type checkpointReader struct {
	config       *Config
	cluster      *cluster
	registration *registration
	location     *location.Monitor
	// formerGroups are those that the consumer used before its present one.
	formerGroups []string
	reading      sharedCalls[map[positionstore.Key]checkpoint]
}

// readOne is [checkpointReader.read] for one partition.
func (r *checkpointReader) readOne(ctx context.Context, key positionstore.Key) (c checkpoint, found bool, err error) {
	checkpoints, err := r.reading.do(ctx, "", r.read)
	c, found = checkpoints[key]
	return c, found, err
}

// read returns the group's committed offsets. For a partition that has none yet,
// it returns what the consumer committed under a former group.
func (r *checkpointReader) read(ctx context.Context) (map[positionstore.Key]checkpoint, error) {
	checkpoints := map[positionstore.Key]checkpoint{}
	for _, group := range append(slices.Clone(r.formerGroups), r.config.Group) {
		former := group != r.config.Group
		offsets, err := r.cluster.groupOffsets(ctx, group, r.config.Topics)
		if former && errors.Is(err, kerr.GroupAuthorizationFailed) {
			continue // a former group's ACL may have been removed
		} else if err != nil {
			return nil, err
		}
		for _, topic := range r.config.Topics {
			for number, offset := range offsets[topic] {
				if heartbeat, has := location.ParseHeartbeat(offset.Metadata); former && has && heartbeat.Installation != r.location.Last().Installation {
					continue // the group of the installation that this one was copied from
				}
				if c := parseCheckpoint(offset.At, offset.Metadata, r.registration.firstName()); offset.At >= 0 && (c.ours || !former) {
					checkpoints[positionstore.Key{Consumer: r.config.Name, Topic: topic, Partition: number}] = c
				}
			}
		}
	}
	return checkpoints, nil
}
