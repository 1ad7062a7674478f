package consumer

import (
	"log/slog"
	"sync"

	"github.com/oncepost/oncepost/internal/safetext"
	"github.com/oncepost/oncepost/internal/txn"
)

// sharing decides whether messages share a transaction.
type sharing struct {
	profile txn.Profile
	// ordinary is false for a batch handler, which asked to share.
	ordinary bool
	logger   *slog.Logger
	logged   sync.Once
}

// batchSize bounds the next batch.
func (c *Consumer) batchSize(turn turn) int {
	s := c.sharing
	if reason := s.profile.Unshareable(); reason != "" && s.ordinary {
		s.logged.Do(func() {
			s.logger.Warn("each message gets a transaction of its own, which is slower, because sharing one could change its result",
				"cause", safetext.Escape(reason))
		})
		return 1
	}
	return turn.size(c.config.BatchSize)
}

func (s *sharing) calls(records int) txn.Calls {
	switch {
	case !s.ordinary:
		return txn.Batch
	case records > 1:
		return txn.Separate
	}
	return txn.Single
}
