package effect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/internal/txn"
)

const (
	// After a promotion, the runners that were running get this long to find their attempts.
	awaitRunners = 15 * time.Second
	// On a server that has not changed, Kafka's being down delays a new runner for this long.
	awaitFirstHeartbeat = 15 * time.Second
)

// verdict is what follows from the evidence about a change of server.
type verdict int

const (
	nothingLost verdict = iota
	awaitingSenders
	awaitingRunners
	// repeatsAreSafe is for attempts that may be lost, all at providers that honour keys.
	repeatsAreSafe
	mayBeLost
)

func judge(e effectstore.Evidence) verdict {
	// Without word from outside the database, it could be a snapshot, or a clone whose original makes the same calls.
	vouchedFor := e.Survived > 0 || e.Confirmed > 0
	switch {
	case e.WithOperator:
		return nothingLost
	case e.AwaitsSenders():
		return awaitingSenders
	case e.PromotedAt == nil, vouchedFor && e.AwaitedAsync == 0, e.Awaited == 0 && e.Stopped > 0:
		return nothingLost
	case e.Since < awaitRunners:
		return awaitingRunners
	case vouchedFor && !e.AnyIgnoresKeys:
		return repeatsAreSafe
	}
	return mayBeLost
}

// weighEvidence fails while it is too early to tell whether the database has lost attempts.
func (r *Runner) weighEvidence(ctx context.Context) error {
	var evidence effectstore.Evidence
	err := r.bounded(ctx, func(ctx context.Context) (err error) {
		evidence, err = r.store.Evidence(ctx, r.pool)
		return err
	})
	if err != nil {
		return err
	}
	evidence.AnyIgnoresKeys = evidence.AnyIgnoresKeys || !r.registration.HonoursKeys
	switch verdict := judge(evidence); {
	case verdict == awaitingSenders:
		return fmt.Errorf("PostgreSQL has restarted or changed, and effects wait until %s has compared it with Kafka",
			cmp.Or(strings.Join(evidence.Unconfirmed, " or "), "any relay or worker"))
	case r.awaitsHeartbeat(evidence):
		return errAwaitingHeartbeat
	case verdict == awaitingRunners:
		return errors.New("a standby was promoted, and effects wait until the runners that were running have found their attempts in it")
	case evidence.PromotedAt != nil:
		return txn.RunInternal(ctx, r.pool, func(ctx context.Context, tx pgx.Tx) error {
			return r.settlePromotion(ctx, tx, *evidence.PromotedAt, verdict)
		})
	}
	return nil
}

var errAwaitingHeartbeat = errors.New("effects wait for a heartbeat")

// awaitsHeartbeat is for a runner that has just started. A database that has been replaced looks as it always
// did, until a relay or a worker asks Kafka. One that has made a heartbeat since has found nothing wrong.
func (r *Runner) awaitsHeartbeat(e effectstore.Evidence) bool {
	running := time.Since(r.startedAt)
	return r.registration.Server == "" && running < awaitFirstHeartbeat && e.SinceBeat != nil && *e.SinceBeat > running
}

func (r *Runner) settlePromotion(ctx context.Context, tx pgx.Tx, promotedAt time.Time, verdict verdict) error {
	settled, err := r.store.SettlePromotion(ctx, tx, promotedAt)
	switch {
	case err != nil || !settled || verdict == nothingLost:
		return err
	case verdict == repeatsAreSafe:
		return r.store.AssumeLoss(ctx, tx)
	}
	const why = "a standby was promoted or the server was upgraded, and nothing shows that it has every attempt that was made"
	r.instruments.logger.Warn(why + ". Effects are paused until: " + r.schema.Command("effect resume"))
	return r.store.PauseAsRestored(ctx, tx, why)
}
