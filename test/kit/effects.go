package kit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/polling"
)

// RunEffects adds a runner with your config, until the test ends. It carries out
// the effects that are due now, and after that works only during [Kit.Advance].
// So a test decides whether a call comes before or after the next message.
// Schema defaults to the consumer's.
func (k *Kit) RunEffects(config effect.Config) {
	k.t.Helper()
	if err := k.startRunner(config); err != nil {
		k.t.Fatalf("kit: %v", err)
	}
}

func (k *Kit) startRunner(config effect.Config) error {
	if k.runner != nil {
		return errors.New("RunEffects was called before; give one config with all the kinds")
	}
	config.Schema, config.Logger = cmp.Or(config.Schema, k.config.Schema), cmp.Or(config.Logger, k.config.Logger)
	config.Kinds = k.answers.intercept(config.Kinds)
	runner, err := effect.New(k.faulty.pool, config)
	if err != nil {
		return err
	}
	for _, kind := range config.Kinds {
		k.effectKinds = append(k.effectKinds, kind.Name)
	}
	k.runner = &poller{onlyWhenWoken: true}
	k.run(polling.With(k.t.Context(), k.runner.after), runner.Run)

	ctx, cancel := context.WithTimeout(k.running, deliveryTimeout)
	defer cancel()
	if err := k.runDueEffects(ctx); err != nil {
		return fmt.Errorf("start the runner: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

// runDueEffects returns once none is due or running, and the runner waits to be woken.
func (k *Kit) runDueEffects(ctx context.Context) error {
	for {
		if k.runner.isWaiting() {
			if waits, err := k.store.Waits(ctx, k.effectKinds); err != nil || waits.Effect > 0 {
				return err
			}
			k.runner.wake()
		}
		if err := outage.Sleep(ctx, checkEvery); err != nil {
			return err
		}
	}
}

var errAnswerLost = errors.New("kit: the provider's answer was lost")

// answerLoser turns a chosen answer of a provider into an error, after the provider has acted.
type answerLoser struct {
	mu sync.Mutex
	// left counts down to the answer to lose. At 0 none is lost.
	left int
	// hide also makes the look-up that follows miss the key, so that the call is repeated.
	hide bool
	// lostKind is that of the effect whose answer was lost, and hiddenKey its key until it has been looked up.
	lostKind, hiddenKey string
}

// intercept leaves alone a provider that can neither be asked nor called again:
// a lost answer rightly leaves its effect to an operator.
func (l *answerLoser) intercept(kinds []effect.Kind) []effect.Kind {
	kinds = slices.Clone(kinds)
	for i := range kinds {
		p := kinds[i].Provider
		honoursKeys, canBeAsked := p.KeyLifetime != 0, p.Lookup != nil
		if p.Call == nil || !honoursKeys && !canBeAsked {
			continue
		}
		kinds[i].Provider.Call = func(ctx context.Context, e effect.Effect) (effect.Answer, error) {
			answer, err := p.Call(ctx, e)
			if err == nil && l.loses(e, honoursKeys && canBeAsked) {
				return effect.Answer{}, errAnswerLost
			}
			return answer, err
		}
		if canBeAsked {
			kinds[i].Provider.Lookup = func(ctx context.Context, e effect.Effect) (effect.Answer, error) {
				if l.hides(e) {
					return effect.Answer{}, effect.ErrNotFound
				}
				return p.Lookup(ctx, e)
			}
		}
	}
	return kinds
}

// arm loses the nth answer from now. Its result withdraws the fault, and returns the effect's kind, or "" if there were too few.
func (l *answerLoser) arm(nth int, hide bool) (disarm func() string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.left, l.hide, l.lostKind = nth, hide, ""
	return func() string {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.left, l.hiddenKey = 0, ""
		return l.lostKind
	}
}

func (l *answerLoser) loses(e effect.Effect, canHide bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hide && !canHide || !countDown(&l.left) {
		return false
	}
	if l.lostKind = e.Kind; l.hide {
		l.hiddenKey = e.Key
	}
	return true
}

func (l *answerLoser) hides(e effect.Effect) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e.Key != l.hiddenKey {
		return false
	}
	l.hiddenKey = ""
	return true
}
