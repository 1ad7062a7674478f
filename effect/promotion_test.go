package effect

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	effectstore "github.com/oncepost/oncepost/internal/store/effect"
)

func TestEffectsGoOnOnlyWhereNothingCanHaveBeenLost(t *testing.T) {
	t.Parallel()
	type evidence = effectstore.Evidence
	promoted, late, relay := new(time.Now()), time.Hour, []string{"the relay"}
	for name, c := range map[string]struct {
		evidence
		want verdict
	}{
		"a restart with no Kafka":                    {evidence{Since: late}, nothingLost},
		"the same, just now":                         {evidence{}, awaitingSenders},
		"a restart or a snapshot, not yet compared":  {evidence{Unconfirmed: relay, Earlier: 1, Since: late}, awaitingSenders},
		"a restart that a runner ran through":        {evidence{Unconfirmed: relay, Survived: 1}, nothingLost},
		"one sender of two has compared":             {evidence{Unconfirmed: relay, Confirmed: 1}, awaitingSenders},
		"the other never came":                       {evidence{Unconfirmed: relay, Confirmed: 1, Since: late}, nothingLost},
		"every runner found its attempts":            {evidence{PromotedAt: promoted, Survived: 2, AnyIgnoresKeys: true}, nothingLost},
		"the runners had been stopped":               {evidence{PromotedAt: promoted, Stopped: 1, AnyIgnoresKeys: true, Since: late}, nothingLost},
		"they had, and it may be a clone":            {evidence{PromotedAt: promoted, Stopped: 1, Unconfirmed: relay, Earlier: 1, Since: late}, awaitingSenders},
		"a dead runner had waited for the standby":   {evidence{PromotedAt: promoted, Confirmed: 1, Awaited: 1, AnyIgnoresKeys: true}, nothingLost},
		"a runner is yet to be heard from":           {evidence{PromotedAt: promoted, Survived: 1, Awaited: 1, AwaitedAsync: 1}, awaitingRunners},
		"it never was, and repeats are recognised":   {evidence{PromotedAt: promoted, Survived: 1, Awaited: 1, AwaitedAsync: 1, Since: late}, repeatsAreSafe},
		"it never was, and a repeat would pay again": {evidence{PromotedAt: promoted, Survived: 1, Awaited: 1, AwaitedAsync: 1, Since: late, AnyIgnoresKeys: true}, mayBeLost},
		"a clone whose original's runners go on":     {evidence{PromotedAt: promoted, Stopped: 1, Awaited: 1, Since: late}, mayBeLost},
		"a standby from before the first runner":     {evidence{PromotedAt: promoted, Since: late}, mayBeLost},
	} {
		require.Equal(t, c.want, judge(c.evidence), name)
	}
}
