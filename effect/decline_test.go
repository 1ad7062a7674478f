package effect_test

import (
	"context"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/test/kit"
)

var refusals = []int{http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusGone}

// declineOn has the fixture's calls take these statuses for a decline.
func (f *fixture) declineOn(statuses ...int) {
	caller, err := effect.NewHTTP(effect.HTTPConfig{URL: f.provider.URL + "/payouts", Declined: statuses})
	require.NoError(f.t, err)
	f.kind.Provider.Call = caller.Call
}

// requirePaid fails at once if the payout is refunded instead.
func (f *fixture) requirePaid(key string) {
	f.t.Helper()
	testenv.Eventually(f.t, "a follow-up", func() bool { return len(f.followUps(key)) > 0 })
	require.Equal(f.t, []string{"paid"}, f.followUps(key))
	f.requirePaidOnce(key)
}

func TestUnlistedStatusIsNoDecline(t *testing.T) {
	f := newFixture(t, keyOnly)
	for _, status := range refusals {
		f.provider.Script(kit.Fault{Status: status})
	}
	f.pay("a")
	f.run()
	f.requirePaid("a")
}

func TestListedStatusDeclinesAFirstCall(t *testing.T) {
	f := newFixture(t, keyOnly)
	f.declineOn(http.StatusUnprocessableEntity)
	f.provider.Script(kit.Fault{Status: http.StatusUnprocessableEntity})
	f.pay("a")
	f.run()

	f.await("a", effectstore.Declined)
	require.Equal(t, []string{"refunded"}, f.followUps("a"))
	require.Empty(t, f.provider.Charges())
}

func TestListedStatusOnARepeatRefundsNothing(t *testing.T) {
	for _, status := range refusals {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			f := newFixture(t, keyOnly)
			f.declineOn(status)
			f.provider.Script(kit.Fault{DropReply: true}, kit.Fault{Status: status})
			f.pay("a")
			f.run()
			f.requirePaid("a")
		})
	}
}

func TestListedStatusOnALookupRefundsNothing(t *testing.T) {
	for _, status := range refusals {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			f := newFixture(t, keyAndLookup)
			url := serveURL(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
			asker, err := effect.NewHTTP(effect.HTTPConfig{URL: url, Declined: []int{status}})
			require.NoError(t, err)
			f.kind.Provider.Lookup = asker.Lookup
			f.provider.Script(kit.Fault{DropReply: true})
			f.pay("a")
			f.run()
			f.requirePaid("a")
		})
	}
}

func TestPaymentRequiredDeclinesARepeatAndALookup(t *testing.T) {
	for name, able := range map[string]abilities{"repeat": keyOnly, "look-up": lookupOnly} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, able)
			f.provider.Script(kit.Fault{DropReply: true})
			f.enqueue(payout("a", "closed"))
			f.run()
			f.await("a", effectstore.Declined)
			require.Equal(t, []string{"refunded"}, f.followUps("a"))
		})
	}
}

func TestLateDeclineRefundsNothingThatAnotherRunnerPaid(t *testing.T) {
	f := newFixture(t, keyOnly)
	f.declineOn(http.StatusBadRequest)
	f.provider.Script(kit.Fault{Status: http.StatusBadRequest}, kit.Fault{DropReply: true})
	f.kind.MaxAttempts = 2
	call, frozen := f.kind.Provider.Call, newGate(t)
	f.kind.Provider.Call = func(ctx context.Context, e effect.Effect) (effect.Answer, error) {
		defer frozen.wait()
		return call(ctx, e)
	}
	f.pay("a")
	f.runOn(f.pool, effect.Config{Lease: time.Hour})
	await(t, "the first runner has its 400", frozen.arrived)

	f.exec(`update oncepost.effect set due_at = now()`)
	f.kind.Provider.Call = call
	f.run()
	f.await("a", effectstore.Unknown)
	require.Len(t, f.provider.Charges(), 1)

	frozen.open()
	testenv.Eventually(t, "the first attempt's end", func() bool { return f.story("a").History[0].Fenced })
	require.Equal(t, effectstore.Unknown, f.story("a").State)
}
