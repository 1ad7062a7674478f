package effect_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
)

func TestOversizedAnswerCountsAndItsBodyIsLeftOut(t *testing.T) {
	f := newFixture(t, neither)
	f.kind.Provider.Call = func(context.Context, effect.Effect) (effect.Answer, error) {
		return effect.Answer{Body: make([]byte, 16<<20+1)}, nil
	}
	f.kind.FollowUp = nil
	f.pay("a")
	f.run()
	f.await("a", effectstore.Succeeded)
	require.Empty(t, f.strings(`select key from oncepost.effect where answer is not null`))
	require.Contains(t, f.story("a").Detail, "over the limit")
}
