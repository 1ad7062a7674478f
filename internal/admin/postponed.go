package admin

import (
	"fmt"
	"slices"

	"github.com/oncepost/oncepost/internal/prose"
	"github.com/oncepost/oncepost/internal/safetext"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// checkPostponed finds nothing while a consumer's postponed messages wait as their handler asked.
func (a *Admin) checkPostponed(f *findings, s Status, count QuarantineCount) {
	list := a.command("quarantine list --consumer %s --with-reason postponed", safetext.ShellWord(count.Consumer))
	problem := fmt.Sprintf("%s has %s, the oldest for %s", count.Consumer, count, prose.Duration(s.At.Sub(*count.PostponedSince)))
	subject := Subject{Consumer: count.Consumer, Reason: count.Reason}
	switch {
	case s.isPostponedTooLong(count):
		f.add(false, Attention{"message-postponed", problem, "what it waits for may never come; the cause is in: " + list, subject})
	case s.isOverdue(count):
		f.add(false, Attention{"message-postponed", fmt.Sprintf("%s; one was due %s ago", problem, prose.Duration(s.At.Sub(*count.NextRetry))),
			"check that a worker is running; " + list, subject})
	}
}

func (s Status) isPostponedTooLong(c QuarantineCount) bool {
	return s.At.Sub(*c.PostponedSince) > s.limits.Postponed
}

func (s Status) isOverdue(c QuarantineCount) bool {
	return c.NextRetry != nil && s.At.Sub(*c.NextRetry) > s.limits.Stale
}

// isPostponing reports whether the consumer has postponed messages, none of which needs attention.
func (s Status) isPostponing(consumer string) bool {
	return slices.ContainsFunc(s.Quarantine, func(c QuarantineCount) bool {
		return c.Consumer == consumer && c.Reason == positionstore.Postponed && !s.isPostponedTooLong(c) && !s.isOverdue(c)
	})
}

// releasesHeld reports whether the consumer's held records are expected to go on with no operator.
func (s Status) releasesHeld(consumer string) bool {
	heals, postpones := s.isHealing(consumer), s.isPostponing(consumer)
	return (heals || postpones) && !s.holdsForOperator(consumer) && !slices.ContainsFunc(s.Quarantine, func(c QuarantineCount) bool {
		return c.Consumer == consumer && (c.Retrying > 0 && !heals || c.Reason == positionstore.Postponed && !postpones)
	})
}
