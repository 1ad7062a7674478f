package kit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Trial is a few messages, and what must be true once each has been handled once.
type Trial struct {
	Records []*kgo.Record
	// Advance, if set, moves the clock after the records, as [Kit.Advance] does. The faults then also meet the
	// messages that timers cause, those that were postponed, and the follow-ups of effects. Go a minute past the last
	// of them, since a follow-up that fails waits before it is tried again. Timers that the trial leaves are cancelled.
	Advance time.Duration
	// Invariant looks at your tables, and at whatever else the handler touches.
	Invariant func(Result) error
}

// Withstand runs one trial for each of these:
//
//   - no fault;
//   - the records sent twice together, and sent again after their commit;
//   - the connection lost before each statement of each transaction in turn, from
//     the first after the inbox's claim to the COMMIT;
//   - the reply to each COMMIT lost.
//
// Nothing is reset in between, so newTrial is given a word that no other trial
// has. Put it in the message IDs, and in the keys of the rows that they change.
//
// The error names each fault that broke the invariant.
func (k *Kit) Withstand(newTrial func(unique string) Trial) error {
	violation, err := k.try(newTrial, sendOnce)
	if err = errors.Join(violation, err); err != nil {
		return fmt.Errorf("with no fault: %w", err)
	}

	var findings []error
	// note records a trial's failure, and reports whether the consumer can take another trial.
	note := func(fault string, violation, err error) bool {
		if both := errors.Join(violation, err); both != nil {
			findings = append(findings, fmt.Errorf("with %s: %w", fault, both))
		}
		return err == nil
	}

	violation, err = k.try(newTrial, sendTwiceTogether)
	running := note("each record twice in a batch", violation, err)
	if running {
		violation, err = k.try(newTrial, sendAgain)
		running = note("the records sent again after their commit", violation, err)
	}
	for nth := 1; running; nth++ {
		k.faulty.cutter.arm(nth)
		violation, err = k.try(newTrial, sendOnce)
		cutStatement := k.faulty.cutter.disarm()
		if cutStatement == "" { // every statement has had its turn
			if nth == 1 {
				err = errors.Join(err, errNotFired)
			}
			running = note("no fault", violation, err)
			break
		}
		running = note(fmt.Sprintf("the connection lost before statement %d, %s", nth, cutStatement), violation, err)
	}
	for nth := 1; running; nth++ {
		disarm := k.faulty.loseCommitReply(nth)
		violation, err = k.try(newTrial, sendOnce)
		if !disarm() { // every transaction has had its turn
			if nth == 1 {
				err = errors.Join(err, errNotFired)
			}
			note("no fault", violation, err)
			break
		}
		running = note(fmt.Sprintf("the reply to COMMIT %d lost", nth), violation, err)
	}
	return errors.Join(findings...)
}

func sendTwiceTogether(records []*kgo.Record) [][]*kgo.Record {
	return [][]*kgo.Record{slices.Concat(records, records)}
}

func sendAgain(records []*kgo.Record) [][]*kgo.Record { return [][]*kgo.Record{records, records} }

var errNotFired = errors.New("the fault did not fire")

// try runs one trial. It returns the invariant's error, or why the trial could not be judged.
func (k *Kit) try(newTrial func(string) Trial, repeat repetition) (violation, err error) {
	trial := newTrial(unique())
	if len(trial.Records) == 0 || trial.Invariant == nil {
		return nil, errors.New("a trial needs Records and an Invariant")
	}
	var began time.Time
	if err := k.pool.QueryRow(k.t.Context(), `select now()`).Scan(&began); err != nil {
		return nil, err
	}
	result, err := k.observe(func(ctx context.Context) error {
		if err := k.send(ctx, trial.Records, repeat); err != nil || trial.Advance == 0 {
			return err
		}
		return k.advance(ctx, trial.Advance, repeat)
	})
	if err != nil {
		return nil, err
	}
	if len(result.Receipts) == 0 {
		return nil, fmt.Errorf("no message was applied or refused, so the trial shows nothing; "+
			"each trial needs new message IDs, made from the word that it is given (quarantined: %+v; postponed: %+v)", result.Quarantined, result.Postponed)
	}
	if violation = trial.Invariant(result); trial.Advance != 0 {
		err = k.cancelTimersSince(k.t.Context(), began)
	}
	return violation, err
}
