package kit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Trial is a few messages, and what must be true once each has been handled once.
type Trial struct {
	Records []*kgo.Record
	// Invariant looks at your tables, and at whatever else the handler touches.
	Invariant func(Result) error
}

// Withstand runs one trial for each of these:
//
//   - no fault;
//   - the records sent twice together, and sent again after their commit;
//   - the connection lost before each statement of the transaction in turn, from
//     the first after the inbox's claim to the COMMIT;
//   - the reply to the COMMIT lost.
//
// Nothing is reset in between, so newTrial is given a word that no other trial
// has. Put it in the message IDs, and in the keys of the rows that they change.
//
// The error names each fault that broke the invariant.
func (k *Kit) Withstand(newTrial func(unique string) Trial) error {
	once := func(records []*kgo.Record) (Result, error) { return k.deliver(records) }
	violation, err := k.try(newTrial, once)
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

	violation, err = k.try(newTrial, func(records []*kgo.Record) (Result, error) { return k.deliver(slices.Concat(records, records)) })
	running := note("each record twice in a batch", violation, err)
	if running {
		violation, err = k.try(newTrial, func(records []*kgo.Record) (Result, error) { return k.deliver(records, records) })
		running = note("the records sent again after their commit", violation, err)
	}
	for nth := 1; running; nth++ {
		k.faulty.cutter.arm(nth)
		violation, err = k.try(newTrial, once)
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
	if running {
		fault := k.faulty.proxy.LoseCommitReply(handlerMark)
		defer fault.Disarm()
		if violation, err = k.try(newTrial, once); !fault.Fired() {
			err = errors.Join(err, errNotFired)
		}
		note("the reply to COMMIT lost", violation, err)
	}
	return errors.Join(findings...)
}

var errNotFired = errors.New("the fault did not fire")

// try runs one trial. It returns the invariant's error, or why the trial could not be judged.
func (k *Kit) try(newTrial func(string) Trial, deliver func([]*kgo.Record) (Result, error)) (violation, err error) {
	trial := newTrial(unique())
	if len(trial.Records) == 0 || trial.Invariant == nil {
		return nil, errors.New("a trial needs Records and an Invariant")
	}
	result, err := deliver(trial.Records)
	if err != nil {
		return nil, err
	}
	if len(result.Receipts) == 0 {
		return nil, fmt.Errorf("no message was applied or refused, so the trial shows nothing; "+
			"each trial needs new message IDs, made from the word that it is given (quarantined: %+v)", result.Quarantined)
	}
	return trial.Invariant(result), nil
}
