package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/prose"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	storystore "github.com/oncepost/oncepost/internal/store/story"
)

type (
	// EraseCounts counts the things that have stored content.
	EraseCounts = installstore.EraseCounts
	// PendingWork names something that has not been done yet.
	PendingWork = storystore.PendingWork
)

// EraseRequest names a key, a tenant, or a key within a tenant.
type EraseRequest struct{ Key, Tenant string }

func (r EraseRequest) check() error {
	if r.Key == "" && r.Tenant == "" {
		return invalidf("say what to erase: a key, a tenant, or both")
	}
	return checkOptionalName("the tenant", r.Tenant)
}

// ErasePlan is what an erase would remove. It has no stored content.
type ErasePlan struct {
	Key    positionstore.NullBytes `json:"key_base64"`
	Tenant string                  `json:"tenant,omitzero"`
	// At is when it was made. Work that begins to wait later is left alone, since nobody has seen it.
	At     time.Time   `json:"at"`
	Counts EraseCounts `json:"counts"`
	// Lost has the first 100 of the pending work that would never be done.
	Lost []PendingWork `json:"lost"`
	// Left has the first 100 of the LeftCount things that cannot be erased yet.
	Left      []PendingWork `json:"left"`
	LeftCount int64         `json:"left_count"`
	// Unreachable says, in sentences, what no erase removes.
	Unreachable []string `json:"unreachable"`
}

// PlanErase counts what is stored. It reads the whole audit trail, and for a key the whole outbox, or for a tenant
// all receipts, effects and quarantined records, in short steps. It tells progress how many rows it has looked at.
func (a *Admin) PlanErase(ctx context.Context, request EraseRequest, progress Progress) (ErasePlan, error) {
	plan := ErasePlan{Tenant: request.Tenant}
	if request.Key != "" {
		plan.Key = []byte(request.Key)
	}
	if err := request.check(); err != nil {
		return plan, err
	}
	var unkeyed storystore.Unkeyed
	err := a.stories.Read(ctx, func(ctx context.Context, s storystore.Snapshot) (err error) {
		if plan.At, err = s.Now(ctx); err == nil {
			unkeyed, err = s.Unkeyed(ctx)
		}
		return err
	})
	if err != nil {
		return plan, err
	}
	found, err := a.stories.Erase(ctx, storystore.Erasure{Key: request.Key, Tenant: request.Tenant, DryRun: true, Progress: progress.report})
	plan.Counts, plan.Lost, plan.Left, plan.LeftCount = found.Counts, found.Lost, found.Left, found.LeftCount
	plan.Unreachable = describeUnreachable(request, unkeyed, found.Unowned)
	return plan, err
}

func describeUnreachable(request EraseRequest, unkeyed storystore.Unkeyed, unowned int64) (sentences []string) {
	if request.Key == "" {
		sentences = append(sentences, "An event has a tenant only through its receipt. One that SQL enqueued for a Kafka message, that no message or request made, "+
			"or whose receipt has expired, stays; so does a quarantined record whose tenant could not be read. Erase those by key.")
	} else {
		sentences = append(sentences, "Events and timers that these messages made under other keys belong to those keys, and stay. The key's story shows them. "+
			"One with no key is found through its receipt, so it stays if that has expired, or its consumer was reset or removed.")
	}
	if request.Key != "" && unkeyed.Receipts != nil {
		sentences = append(sentences, "The results and effects of what release 93d408e handled, until "+unkeyed.Receipts.UTC().Format(time.RFC3339)+
			", have no key on record. They stay until their retention ends, or their tenant is erased.")
	}
	if unowned > 0 {
		sentences = append(sentences, fmt.Sprintf("The key also has %s with no known tenant. To erase all of the key, name no tenant.",
			prose.Plural(unowned, "event or quarantined record")))
	}
	return append(sentences,
		"Kafka keeps its records, and a message that has not been handled yet will be stored when it is.",
		"Backups, delayed standbys, PostgreSQL's log and its dead rows keep what they have, as do your own tables and logs, and the providers.",
		"IDs, names and hashes stay, since they are what stops a repeat. So do the audit's other reasons, except for the key itself.")
}

// Erased is what an erase did.
type Erased struct {
	Counts EraseCounts `json:"counts"`
	// Left has the first 100 of the LeftCount things that still have their content.
	Left      []PendingWork `json:"left"`
	LeftCount int64         `json:"left_count"`
	// Finished says that it went through everything and left nothing. If not, run it again.
	Finished bool `json:"finished"`
}

// Erase writes the audit entry, and removes the content in short transactions. Services may keep
// running. It returns what it has done even if it fails, and is safe to run again.
func (a *Admin) Erase(ctx context.Context, by By, plan ErasePlan, progress Progress) (Erased, error) {
	request := EraseRequest{Key: string(plan.Key), Tenant: plan.Tenant}
	if err := request.check(); err != nil {
		return Erased{}, err
	}
	err := a.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		return a.stories.RecordErasure(ctx, tx, by, request.Key, installstore.Erasure{KeyHash: auditedKey(plan.Key), Tenant: plan.Tenant, Counts: plan.Counts})
	})
	if err != nil {
		return Erased{}, err
	}
	done, err := a.stories.Erase(ctx, storystore.Erasure{
		Key: request.Key, Tenant: request.Tenant, PlannedAt: plan.At, Rewrite: kafka.EraseFromArchive, Progress: progress.report,
	})
	if err != nil {
		err = fmt.Errorf("the erase stopped part of the way; run it again for the rest: %w", err)
	}
	return Erased{Counts: done.Counts, Left: done.Left, LeftCount: done.LeftCount, Finished: err == nil && done.LeftCount == 0}, err
}
