package admin

import (
	"context"
	"fmt"
	"strings"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/prose"
	"github.com/oncepost/oncepost/internal/safetext"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	namestore "github.com/oncepost/oncepost/internal/store/name"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// EffectsChoice is what a reset does with the consumer's finished effects.
type EffectsChoice string

const (
	// KeepEffects has each stored effect refuse to be recorded again, so that its provider is not called twice.
	KeepEffects EffectsChoice = "keep"
	// RepeatEffects forgets them, so that they are made again with the same keys.
	RepeatEffects EffectsChoice = "repeat"
)

// UnmarshalText accepts either choice, in any case.
func (c *EffectsChoice) UnmarshalText(text []byte) error {
	if *c = EffectsChoice(strings.ToLower(strings.TrimSpace(string(text)))); *c != "" && *c != KeepEffects && *c != RepeatEffects {
		return invalidf("%.40q is not %s or %s", text, KeepEffects, RepeatEffects)
	}
	return nil
}

// ResetPlan is what a reset or a removal would delete, and what would follow.
type ResetPlan struct {
	Consumer string `json:"consumer"`
	Remove   bool   `json:"remove"`
	// Unfinished says that an earlier run has not finished. The counts are of what it has left.
	Unfinished bool `json:"unfinished"`
	// Requests are among the Receipts.
	Receipts int64 `json:"receipts"`
	Requests int64 `json:"requests"`
	// Quarantined records would be deleted. Kept ones would stay, since Kafka no longer has them.
	Quarantined int64 `json:"quarantined"`
	Kept        int64 `json:"kept_in_quarantine"`
	Edited      int64 `json:"edited"`
	// Effects are the finished ones that are still stored.
	Effects       int64            `json:"effects"`
	OpenEffects   int64            `json:"open_effects"`
	EffectsChoice EffectsChoice    `json:"effects_choice,omitzero"`
	Groups        []string         `json:"groups"`
	Partitions    []ResetPartition `json:"partitions"`
	// Notes say all this in sentences.
	Notes []string `json:"notes"`

	// replaceable counts the Effects that do not refuse to be recorded again.
	replaceable int64
}

// ResetPartition is one position. For a removal it has only From. Its counts are of offsets, so there may be fewer records.
type ResetPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
	// Reread would be applied again. NeverRead are from before the consumer's start, and would be applied too.
	Reread    int64 `json:"reread"`
	NeverRead int64 `json:"never_read"`
	// Gone were read once, and Kafka no longer has them.
	Gone      int64 `json:"gone"`
	Compacted bool  `json:"compacted,omitzero"`
	Missing   bool  `json:"missing,omitzero"`
	Recreated bool  `json:"recreated,omitzero"`
}

// Rows is the total that the progress of [Admin.Reset] counts towards.
func (p ResetPlan) Rows() int64 { return p.Receipts + p.Quarantined }

// Check fails if the plan lacks an [EffectsChoice] that it needs. Neither can be the default: one can pay
// twice, the other can stop a rebuild, and afterwards no receipt says which effects were the consumer's.
func (p ResetPlan) Check() error {
	if p.Remove || p.Effects == 0 || p.EffectsChoice != "" {
		return nil
	}
	return invalidf("nothing was changed: the consumer has %s stored; choose with --effects %s or --effects %s",
		prose.Plural(p.Effects, "finished effect"), KeepEffects, RepeatEffects)
}

func (p ResetPlan) kind() namestore.ResetKind {
	if p.Remove {
		return namestore.Remove
	}
	return namestore.Reset
}

// PlanReset is for having a consumer forget what it has applied, and read its topics again from their
// earliest records. The choice may be empty if it has no finished effects stored.
func (a *Admin) PlanReset(ctx context.Context, consumer string, effects EffectsChoice) (ResetPlan, error) {
	if err := effects.UnmarshalText([]byte(effects)); err != nil {
		return ResetPlan{}, err
	}
	return a.planReset(ctx, ResetPlan{Consumer: consumer, EffectsChoice: effects})
}

// PlanRemove is for deleting all that is stored under a consumer's name, and its Kafka groups.
func (a *Admin) PlanRemove(ctx context.Context, consumer string) (ResetPlan, error) {
	return a.planReset(ctx, ResetPlan{Consumer: consumer, Remove: true})
}

func (a *Admin) planReset(ctx context.Context, plan ResetPlan) (ResetPlan, error) {
	if err := safetext.Check("the name", plan.Consumer, identity.MaxName); err != nil {
		return ResetPlan{}, invalidf("%w", err)
	}
	found, err := a.surveyConsumer(ctx, plan.Consumer, plan.kind())
	if err != nil {
		return ResetPlan{}, err
	}
	plan.Unfinished, plan.Groups, plan.Partitions = found.name.Resetting != "", found.name.Groups, found.partitions
	var quarantine positionstore.ScopeCount
	if plan.Receipts, plan.Requests, err = inboxstore.NewStore(a.schema, plan.Consumer).Count(ctx, a.pool); err != nil {
		return ResetPlan{}, err
	}
	if plan.Effects, plan.OpenEffects, plan.replaceable, err = a.effects.CountOfConsumer(ctx, a.pool, plan.Consumer); err != nil {
		return ResetPlan{}, err
	}
	if quarantine, err = a.positions.CountScope(ctx, a.pool, found.scope); err != nil {
		return ResetPlan{}, err
	}
	plan.Quarantined, plan.Kept, plan.Edited = quarantine.Deleted, quarantine.Kept, quarantine.Edited

	if plan.Unfinished {
		plan.notef("An earlier run has not finished. This one would take its place, and do the rest.")
	}
	if plan.Remove {
		plan.noteRemoval(found.groupsToDelete)
	} else {
		plan.noteReset(found.name.First)
	}
	return plan, nil
}

func (p *ResetPlan) notef(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func (p *ResetPlan) noteRemoval(groupsToDelete []string) {
	p.notef("It would delete %s and %s, with the consumer's names, retention and edits. A program that then runs under the name would APPLY EVERYTHING AGAIN.",
		prose.Plural(p.Receipts, "receipt"), prose.Plural(len(p.Partitions), "position"))
	if p.Quarantined > 0 {
		p.notef("It would delete %s in quarantine, which would NEVER BE APPLIED.", prose.Plural(p.Quarantined, "record"))
	}
	p.noteRequests()
	for _, group := range groupsToDelete {
		p.notef("It would delete the Kafka group %s, with its committed offsets.", group)
	}
	p.notef("The events, timers and effects that it has made stay, and still go out; it has %s. Your own tables and the audit stay too.",
		prose.Plural(p.OpenEffects, "unfinished effect"))
}

func (p *ResetPlan) noteRequests() {
	if p.Requests > 0 {
		p.notef("Requests under this name would be FORGOTTEN too (%s): a repeat of one would be applied again, and no topic brings back what they did.",
			prose.Plural(p.Requests, "receipt"))
	} else {
		p.notef("Requests under this name would be forgotten too; none is stored now.")
	}
}

func (p *ResetPlan) noteReset(firstName string) {
	p.notef("It would delete %s, so each message that is read again would be APPLIED AGAIN. It leaves your own tables as they are: empty them before a worker starts.",
		prose.Plural(p.Receipts, "receipt"))
	for _, partition := range p.Partitions {
		p.notef("%s/%d: %s.", partition.Topic, partition.Partition, partition.describe())
	}
	if p.Quarantined > 0 {
		p.notef("It would delete %s from quarantine, to be read again from Kafka.", prose.Plural(p.Quarantined, "record"))
	}
	if p.Kept > 0 {
		p.notef("It would keep %s in quarantine that Kafka no longer has.", prose.Plural(p.Kept, "record"))
	}
	if len(p.Partitions) > 0 {
		p.notef("Records that were skipped or discarded would be handled too. So would those that were erased, whose content would be STORED AGAIN.")
	}
	if p.Edited > 0 {
		p.notef("The edits of %s would no longer count: each is read as it was sent. The list of edits still has them, to make again.", prose.Plural(p.Edited, "record"))
	}
	p.noteRequests()
	p.notef("Events would be MADE AND PUBLISHED AGAIN, and timers scheduled again. An event's ID derives from the name %q and its message's ID, so it is the same as before "+
		"unless the handler chooses it or has changed. A reader that still has that ID takes it for a duplicate, or a conflict if its content differs; any other applies it again.", firstName)
	p.notef("Effects would be MADE AGAIN, with the same idempotency keys as before. A provider that has forgotten a key would ACT AGAIN.")
	p.noteStoredEffects()
}

func (p *ResetPlan) noteStoredEffects() {
	const refused = "a message that records one of them again fails with effect.ErrExists, and no provider is called"
	stored := prose.Plural(p.Effects, "finished effect")
	switch {
	case p.Effects == 0:
	case p.EffectsChoice == KeepEffects:
		p.notef("It would keep %s: %s. Rebuild with a handler that records none.", stored, refused)
	case p.EffectsChoice == RepeatEffects:
		p.notef("It would forget %s, whose providers would be CALLED AGAIN.", stored)
	default:
		p.notef("It has %s stored, so choose. With %q, %s. With %q, they are forgotten and their providers are called again.", stored, KeepEffects, refused, RepeatEffects)
	}
	if p.replaceable > 0 {
		p.notef("Whatever the choice, the name of a cancelled effect is free again, and it has %s. Such an effect would be recorded again, and its provider CALLED "+
			"if it is due before its cancellation has been read again. Keep effect runners stopped until the consumer has caught up.", prose.Plural(p.replaceable, "cancelled effect"))
	}
	if p.OpenEffects > 0 {
		p.notef("It would keep %s, which would still run: %s.", prose.Plural(p.OpenEffects, "unfinished effect"), refused)
	}
}

func (p ResetPartition) describe() string {
	switch {
	case p.Missing:
		return fmt.Sprintf("Kafka NO LONGER HAS this partition, so nothing of the %s that it had read comes back", prose.Plural(p.Gone, "offset"))
	case p.Recreated:
		return fmt.Sprintf("the topic was made again, so Kafka NO LONGER HAS the %s that it had read; the new topic would be read from offset %d", prose.Plural(p.Gone, "offset"), p.To)
	}
	text := fmt.Sprintf("from offset %d to %d, so up to %s would be applied again", p.From, p.To, prose.Plural(p.Reread, "record"))
	if p.NeverRead > 0 {
		text += fmt.Sprintf(", after up to %d from before the consumer's start", p.NeverRead)
	}
	if p.Gone > 0 {
		text += fmt.Sprintf("; Kafka NO LONGER HAS the %s before offset %d, which the result would lack", prose.Plural(p.Gone, "offset"), p.To)
	}
	if p.Compacted {
		text += "; the topic is compacted, so it may have only each key's LAST record, even of those in quarantine"
	}
	return text
}
