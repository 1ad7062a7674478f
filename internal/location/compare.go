package location

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/oncepost/oncepost/internal/outage"
	locationstore "github.com/oncepost/oncepost/internal/store/location"
)

// comparison is one attempt to confirm that the database is the sender's, and is whole.
type comparison struct {
	*Monitor
	kafka    Kafka
	standing locationstore.Standing
	// remembered is this process's last beat. A process that has one was led to
	// this database by the address that led to the original, so it is on no stray clone.
	remembered int64
	inKafka    int64
	stored     locationstore.Heartbeat
}

func (m *Monitor) confirm(ctx context.Context, kafka Kafka) (err error) {
	c := comparison{Monitor: m, kafka: kafka}
	if c.standing, err = m.checkLocation(ctx); err != nil {
		return err
	}
	if last := m.Last(); last.Installation == c.standing.ID {
		c.remembered = last.Beat
	} else {
		m.last.Store(&Heartbeat{Installation: c.standing.ID})
	}
	if c.stored, err = m.store.Heartbeat(ctx, m.sender); err != nil {
		return err
	}
	if c.stored.Confirmed && c.remembered > 0 && c.stored.Beat >= c.remembered {
		return nil
	}
	if err := c.letOriginalBeat(ctx); err != nil {
		return err
	}
	if err := c.readCounts(ctx); err != nil {
		return err
	}
	if c.isBehind() {
		if err := c.explainLoss(ctx); err != nil {
			return err
		}
	}
	if !c.stored.Confirmed && kafka.Check != nil {
		if err := kafka.Check(ctx); err != nil {
			return err
		}
	}
	return m.store.Confirm(ctx, m.sender, c.standing.Server)
}

func (c *comparison) isBehind() bool { return max(c.inKafka, c.remembered) > c.stored.Beat }

// mayBeClone is true on a server that no process of the sender has worked on.
func (c *comparison) mayBeClone() bool { return !c.stored.Confirmed && c.remembered == 0 }

// letOriginalBeat waits until an original that is still running would have left this database behind.
func (c *comparison) letOriginalBeat(ctx context.Context) (err error) {
	// The limit is for a clone whose clock is behind its original's.
	for limit := time.Now().Add(freshFor); c.mayBeClone() && c.stored.Age != nil && *c.stored.Age < freshFor && time.Until(limit) > 0; {
		if err := outage.Sleep(ctx, lookEvery); err != nil {
			return err
		}
		if c.stored, err = c.store.Heartbeat(ctx, c.sender); err != nil {
			return err
		}
	}
	return nil
}

// readCounts reads Kafka first. The other way round, a beat in between would look like one that the database had lost.
func (c *comparison) readCounts(ctx context.Context) (err error) {
	// A group's coordinator that is down must not stop a relay that is known to be in the right place.
	required := c.mayBeClone() && c.stored.InKafka || c.inKafka > c.stored.Beat
	reading := ctx
	if !required {
		var cancel context.CancelFunc
		reading, cancel = context.WithTimeout(ctx, optionalRead)
		defer cancel()
	}
	all, err := c.kafka.Read(reading, c.standing.ID)
	if err != nil && required {
		return fmt.Errorf("read the heartbeats of %s from Kafka: %w", c.sender, err)
	}
	for _, metadata := range all {
		switch heartbeat, _ := ParseHeartbeat(metadata); heartbeat.Installation {
		case uuid.Nil:
		case c.standing.ID:
			c.inKafka = max(c.inKafka, heartbeat.Beat)
		case c.standing.OriginalID:
			return fmt.Errorf("%s cannot be used: %w; choose another", c.sender, ErrOriginalsGroup)
		}
	}
	c.stored, err = c.store.Heartbeat(ctx, c.sender)
	return err
}

// explainLoss watches Kafka's count, to tell a restored database from a copy of one that is still running.
func (c *comparison) explainLoss(ctx context.Context) error {
	why := fmt.Sprintf("the database went back in time: %s had made %d heartbeats, and it has %d", c.sender, max(c.inKafka, c.remembered), c.stored.Beat)
	if err := c.store.SuspectLoss(ctx, why); err != nil {
		return err
	}
	rises := 0
	for until := time.Now().Add(watchFor); c.inKafka > max(c.stored.Beat, c.remembered) && time.Until(until) > 0; {
		before := c.inKafka
		if err := outage.Sleep(ctx, lookEvery); err != nil {
			return err
		}
		if err := c.readCounts(ctx); err != nil {
			return err
		}
		if c.inKafka > before && c.isBehind() {
			rises++
		}
		if rises == 2 {
			cause := fmt.Sprintf("%s is at work on another database with this installation's ID", c.sender)
			if err := c.store.MarkCopy(ctx, c.standing.Server, cause); err != nil {
				return err
			}
			return CopyError(c.schema, cause)
		}
	}
	c.logger.Warn(why + ". Effects are paused until: " + c.schema.Command("effect resume"))
	return c.store.RecordLoss(ctx, c.sender, max(c.inKafka, c.remembered), why)
}
