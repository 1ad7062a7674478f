package kit_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/test/kit"
)

func payOut(customer string, amount int) []byte {
	return fmt.Appendf(nil, `{"destination": %q, "amount": %d}`, customer, amount)
}

func TestResultsListTheEffectsThatChanged(t *testing.T) {
	t.Parallel()
	pool, _ := setUp(t)
	queue, err := effect.NewQueue(effect.QueueConfig{})
	require.NoError(t, err)
	k := kit.New(t, pool, with(func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) (err error) {
		if name, cancels := strings.CutPrefix(m.ID, "cancel-"); cancels {
			_, err = queue.Cancel(ctx, tx, name)
			return err
		}
		_, err = queue.Enqueue(ctx, tx, effect.Effect{Kind: "mail", Name: m.ID, After: time.Duration(m.Value.Total) * time.Hour, Payload: []byte(m.Value.Customer)})
		return err
	}))
	k.RunEffects(effect.Config{Kinds: []effect.Kind{{Name: "mail", Provider: effect.Provider{Call: func(_ context.Context, e effect.Effect) (effect.Answer, error) {
		if string(e.Payload) == "down" {
			return effect.Answer{}, fmt.Errorf("no answer from the mail server")
		}
		return effect.Answer{Declined: string(e.Payload) == "bob", Body: []byte("noted")}, nil
	}}}}})
	states := func(result kit.Result) (all []string) {
		for _, e := range result.Effects {
			all = append(all, fmt.Sprintf("%s %s %d %s", e.Name, e.State, e.Attempts, e.Answer))
		}
		return all
	}

	recorded := k.Deliver(order("z", "ada", 0), order("y", "bob", 1), order("x", "down", 1), order("w", "ada", 5))
	require.Equal(t, []string{"z pending 0 ", "y scheduled 0 ", "x scheduled 0 ", "w scheduled 0 "}, states(recorded))
	first := recorded.Effects[0]
	require.NotEmpty(t, first.Key)
	require.Equal(t, kit.Effect{Kind: "mail", Key: first.Key, Name: "z", Tenant: "default", Payload: []byte("ada"), State: kit.EffectPending}, first)
	require.InDelta(t, 5, recorded.Effects[3].In.Hours(), 0.1)
	require.Empty(t, k.Deliver(order("z", "ada", 0)).Effects)

	require.Equal(t, []string{"z succeeded 1 noted"}, states(k.Advance(time.Minute)))
	later := k.Advance(2 * time.Hour)
	require.Equal(t, []string{"y declined 1 noted", "x unknown 1 "}, states(later))
	require.Contains(t, later.Effects[1].Detail, "no answer from the mail server")
	require.Equal(t, []string{"w cancelled 0 "}, states(k.Deliver(order("cancel-w", "ada", 0))))
}

func TestKitCatchesACallThatDoesNotSendTheEffectsKey(t *testing.T) {
	t.Parallel()
	pool, _ := setUp(t)
	queue, err := effect.NewQueue(effect.QueueConfig{})
	require.NoError(t, err)
	provider := kit.NewProvider(t, kit.ProviderConfig{})
	caller, err := effect.NewHTTP(effect.HTTPConfig{URL: provider.URL + "/payouts"})
	require.NoError(t, err)
	forgetful := func(ctx context.Context, e effect.Effect) (effect.Answer, error) {
		e.Key = rand.Text()
		return caller.Call(ctx, e)
	}
	k := kit.New(t, pool, with(func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Order]) error {
		kind, _, _ := strings.Cut(m.ID, ":")
		_, err := queue.Enqueue(ctx, tx, effect.Effect{Kind: kind, Payload: payOut(m.Value.Customer, m.Value.Total)})
		if err == nil { // this one is left over, and must not turn up in a later trial
			_, err = queue.Enqueue(ctx, tx, effect.Effect{Kind: kind, Payload: payOut("late", 1), After: 90 * time.Second})
		}
		return err
	}))
	k.RunEffects(effect.Config{Kinds: []effect.Kind{
		{Name: "sound", Provider: effect.Provider{Call: caller.Call, Lookup: caller.Lookup, KeyLifetime: time.Hour}},
		{Name: "forgetful", Provider: effect.Provider{Call: forgetful, KeyLifetime: time.Hour}},
	}})
	mostAttempts := 0
	paidOnce := func(kind string) func(string) kit.Trial {
		return func(unique string) kit.Trial {
			return kit.Trial{Records: []*kgo.Record{order(kind+":"+unique, unique, 30)}, Advance: time.Minute, Invariant: func(result kit.Result) error {
				paid := len(slices.DeleteFunc(provider.Charges(), func(p kit.Payout) bool { return p.Destination != unique && p.Destination != "late" }))
				done := slices.DeleteFunc(result.Effects, func(e kit.Effect) bool { return e.State != kit.EffectSucceeded })
				if paid != 1 || len(done) != 1 {
					return fmt.Errorf("paid %d times, with %d effects done", paid, len(done))
				}
				if strings.Contains(done[0].Detail, "lookup") && strings.Contains(done[0].Detail, "call") {
					mostAttempts = max(mostAttempts, done[0].Attempts)
				}
				return nil
			}}
		}
	}

	require.NoError(t, k.Withstand(paidOnce("sound")))
	require.Equal(t, 2, mostAttempts, "one trial looks the key up in vain, and calls again")

	require.EqualError(t, k.Withstand(paidOnce("forgetful")),
		"with the provider's answer 1 lost, for an effect of kind forgetful: paid 2 times, with 1 effects done")
}
