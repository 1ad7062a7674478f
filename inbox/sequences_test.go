package inbox_test

import (
	"testing"

	"github.com/oncepost/oncepost/inbox"
)

func TestARequestAppliesAfterTheSequencesHaveStartedAgain(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	box := b.inbox(inbox.Config{})
	requireOutcome(t, inbox.Applied, pay(t, box, inbox.Identity{ID: "before"}, 30))
	b.exec(`alter sequence oncepost.inbox_batch_id restart`)
	requireOutcome(t, inbox.Applied, pay(t, box, inbox.Identity{ID: "after"}, 30))
	b.requireState(60, 2)
}
