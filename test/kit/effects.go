package kit

import (
	"cmp"
	"context"
	"errors"
	"fmt"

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
			if waits, err := k.readWaits(ctx); err != nil || waits.effect > 0 {
				return err
			}
			k.runner.wake()
		}
		if err := outage.Sleep(ctx, checkEvery); err != nil {
			return err
		}
	}
}
