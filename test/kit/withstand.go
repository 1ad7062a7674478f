package kit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Trial is a few messages or requests, and what must be true once each has been handled once.
type Trial struct {
	Records []*kgo.Record
	// Requests go to the service of [Kit.Serve] after the records, and Operations come after them.
	// Their client retries a 5xx, 408, 425 or 429, and an outcome that is unknown or rolled back.
	Requests   []*http.Request
	Operations []Operation
	// Advance, if set, moves the clock after those, as [Kit.Advance] does. The faults then also meet the messages
	// that timers cause, those that were postponed, and effects. Go a minute past the last of them, since an effect
	// that fails waits before it is tried again. Timers and unfinished effects that the trial leaves are removed.
	Advance time.Duration
	// Invariant looks at your tables, and at whatever else the handler touches.
	Invariant func(Result) error
}

// Withstand runs one trial with no fault, and then one for each fault that the trial can meet.
//
// Records are sent twice together, and again after their commit. Under [consumer.Offset],
// and for a tombstone, a second record would be a new message, so the same offsets are read again instead.
//
// Handlers, follow-ups and local jobs lose their connection before each statement in
// turn, from the first after the inbox's claim to the COMMIT, and the reply to each COMMIT.
//
// Requests are repeated after a lost answer, after a restart, and on two replicas at once, and a
// repeat must get the first's answer. They lose their connection before each statement, and
// the reply to each COMMIT. Then the service crashes at each of those places.
//
// Effects lose each answer of a provider that honours keys or can be asked.
//
// Nothing is reset in between, so newTrial is given a word that no other trial has. Put it in
// the message IDs and idempotency keys, and in the keys of the rows that they change.
//
// The error names each fault that broke the invariant.
func (k *Kit) Withstand(newTrial func(unique string) Trial) error {
	w := &trials{kit: k, newTrial: newTrial}
	first, result, err := w.run(w.plain())
	if err != nil {
		return fmt.Errorf("with no fault: %w", err)
	}
	hasRequests := len(first.Requests)+len(first.Operations) > 0
	if k.client != nil && (len(first.Records) > 0 || first.Advance != 0) {
		w.repeatRecords(first, result)
	}
	if len(first.Records) > 0 || first.Advance != 0 {
		w.breakHandlers(len(first.Records) > 0, hasRequests)
	}
	if hasRequests {
		w.repeatRequests()
		w.breakRequests()
	}
	if k.runner != nil && first.Advance != 0 {
		w.loseProviderAnswers()
	}
	return errors.Join(w.findings...)
}

// violation is a trial's failure after which the kit can take another trial.
type violation struct{ error }

func (v violation) Unwrap() error { return v.error }

// trials is one call of Withstand.
type trials struct {
	kit      *Kit
	newTrial func(string) Trial
	findings []error
	// stopped says that a trial could not be finished or judged, so no other is run.
	stopped bool
}

// senders are how one trial's records and requests are sent.
type senders struct {
	records  delivery
	requests client
}

func (w *trials) plain() senders { return senders{w.kit.deliverOnce, (*service).sendUntilAnswered} }

func (w *trials) repeatRecords(first Trial, result Result) {
	k, requests := w.kit, w.plain().requests
	byOffset, err := k.identifiesByOffset(result.Receipts)
	w.note("no fault", err)
	if !byOffset {
		w.try("each record twice in a batch", senders{k.deliverTwiceTogether, requests})
		w.try("the records sent again after their commit", senders{k.deliverAgain, requests})
	}
	if byOffset || slices.ContainsFunc(first.Records, isTombstone) {
		w.try("the same offsets read again", senders{k.deliverAndReread, requests})
	}
}

// breakHandlers fails the transactions of the consumer and the runner.
func (w *trials) breakHandlers(mustFire, hasRequests bool) {
	// The names say whose statement it was, if that could be in doubt.
	whose := ""
	if hasRequests {
		whose = "a handler's "
	}
	w.breakEach(w.kit.faulty, mustFire, func() {}, "the connection lost before "+whose+"statement %d, %s", "the reply to "+whose+"COMMIT %d lost")
}

func (w *trials) repeatRequests() {
	records := w.plain().records
	w.try("each answer lost, and the request sent again", senders{records, (*service).sendAgain})
	w.try("each request sent again after a restart", senders{records, (*service).sendAgainAfterRestart})
	w.try("each request sent to two replicas at once", senders{records, (*service).sendToTwoReplicas})
}

func (w *trials) breakRequests() {
	s := w.kit.service
	w.breakEach(s.faulty, true, func() {}, "the connection lost before a request's statement %d, %s", "the reply to a request's COMMIT %d lost")
	w.breakEach(s.faulty, true, s.crash, "a crash before a request's statement %d, %s", "a crash just after a request's COMMIT %d")
}

// breakEach cuts each statement and loses the reply to each COMMIT, calling then at the fault.
func (w *trials) breakEach(pool *faultyPool, mustFire bool, then func(), cutFormat, commitFormat string) {
	w.tryEach(mustFire, func(nth int) func() (string, bool) {
		disarm := pool.cutter.cut(nth, then)
		return func() (string, bool) {
			statement := disarm()
			return fmt.Sprintf(cutFormat, nth, statement), statement != ""
		}
	})
	w.tryEach(mustFire, func(nth int) func() (string, bool) {
		disarm := pool.loseCommitReply(nth, then)
		return func() (string, bool) { return fmt.Sprintf(commitFormat, nth), disarm() }
	})
}

func (w *trials) loseProviderAnswers() {
	for _, hide := range []bool{false, true} {
		w.tryEach(false, func(nth int) func() (string, bool) {
			disarm := w.kit.answers.arm(nth, hide)
			return func() (string, bool) {
				kind := disarm()
				fault := fmt.Sprintf("the provider's answer %d lost, for an effect of kind %s", nth, kind)
				if hide {
					fault += ", and its key not found at first"
				}
				return fault, kind != ""
			}
		})
	}
}

var errNotFired = errors.New("the fault did not fire")

// tryEach arms a fault at its first place, its second, and so on until it no longer fires.
func (w *trials) tryEach(mustFire bool, arm func(nth int) (disarm func() (fault string, fired bool))) {
	for nth := 1; w.prepare(); nth++ {
		disarm := arm(nth)
		_, _, err := w.run(w.plain())
		fault, fired := disarm()
		if fired {
			w.note(fault, err)
			continue
		}
		if w.note("no fault", err); nth == 1 && mustFire {
			w.note(fault, errNotFired)
		}
		return
	}
}

func (w *trials) try(fault string, send senders) {
	if w.prepare() {
		_, _, err := w.run(send)
		w.note(fault, err)
	}
}

// prepare reports whether another trial can run. Each gets a new service, since one that
// has served before sends fewer statements, and a fault would then pass over some of them.
func (w *trials) prepare() bool {
	if s := w.kit.service; s != nil && !w.stopped {
		w.note("a restart", s.restart())
	}
	return !w.stopped
}

func (w *trials) note(fault string, err error) {
	if err != nil {
		_, isViolation := errors.AsType[violation](err)
		w.findings, w.stopped = append(w.findings, fmt.Errorf("with %s: %w", fault, err)), w.stopped || !isViolation
	}
}

// run makes a new trial and judges it.
func (w *trials) run(send senders) (Trial, Result, error) {
	k, trial := w.kit, w.newTrial(unique())
	if len(trial.Records)+len(trial.Requests)+len(trial.Operations) == 0 || trial.Invariant == nil {
		return trial, Result{}, errors.New("a trial needs Records and an Invariant; Requests or Operations can take the place of Records")
	}
	result, before, err := k.observe(func(ctx context.Context, result *Result) error {
		if err := send.records(ctx, trial.Records); err != nil {
			return err
		}
		if err := k.request(ctx, trial, send.requests, result); err != nil || trial.Advance == 0 {
			return err
		}
		return k.advance(ctx, trial.Advance, send.records)
	})
	if err == nil {
		err = judge(trial, result)
	}
	if _, isViolation := errors.AsType[violation](err); trial.Advance != 0 && (err == nil || isViolation) {
		if failure := errors.Join(k.store.DeleteTimers(k.t.Context(), before), k.store.DeleteWaitingEffects(k.t.Context(), before)); failure != nil {
			err = failure
		}
	}
	return trial, result, err
}

func judge(trial Trial, result Result) error {
	if len(result.Receipts) == 0 && len(trial.Records) == 0 {
		return fmt.Errorf("no request was applied or refused, so the trial shows nothing; each must go through an inbox, "+
			"with a new key made from the word that the trial is given (answers: %+v; reports: %+v)", result.Answers, result.Reports)
	}
	if len(result.Receipts) == 0 {
		return fmt.Errorf("no message was applied or refused, so the trial shows nothing; "+
			"each trial needs new message IDs, made from the word that it is given (quarantined: %+v; postponed: %+v)", result.Quarantined, result.Postponed)
	}
	if err := trial.Invariant(result); err != nil {
		return violation{err}
	}
	return nil
}
