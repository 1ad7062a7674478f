package apply

import (
	"log/slog"
	"sync"

	"github.com/oncepost/oncepost/internal/safetext"
	"github.com/oncepost/oncepost/internal/txn"
)

// sharing decides whether messages may share a transaction, from what txn has
// learnt of the handler's SQL.
type sharing struct {
	profile txn.Profile
	// batchHandler says that the handler asked for a shared transaction, and so always gets one.
	batchHandler bool
	logger       *slog.Logger
	logged       sync.Once
}

// allowed logs the reason the first time that it returns false.
func (s *sharing) allowed() bool {
	reason := s.profile.Unshareable()
	if reason == "" || s.batchHandler {
		return true
	}
	s.logged.Do(func() {
		s.logger.Warn("each message gets a transaction of its own, which is slower, because sharing one could change its result",
			"cause", safetext.Escape(reason))
	})
	return false
}

func (s *sharing) calls(records int) txn.Calls {
	switch {
	case s.batchHandler:
		return txn.Batch
	case records > 1:
		return txn.Separate
	}
	return txn.Single
}
