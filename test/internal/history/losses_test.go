package history

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// mendedHistory has lost its first topic after three events. The fourth was published before the republish.
func mendedHistory() History {
	h := validHistory()
	h.Transactional, h.Losses = true, &Losses{DeletedTopics: [][]Event{slices.Clone(h.Events[:3])}}
	for _, event := range h.Events {
		h.Losses.Order = append(h.Losses.Order, event.ID)
	}
	h.Events = slices.Insert(h.Events, 0, h.Events[3])
	for i := range h.Events[:5] {
		h.Events[i].Mending = true
	}
	return h
}

func TestMendedHistoryPasses(t *testing.T) {
	report := Check(mendedHistory())
	require.Empty(t, report.Violations, "%s", report)
	require.Equal(t, 8, report.Events)
}

func TestBadMendingsAreCaught(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*History)
		want  Kind
	}{
		"a lost event is not sent again":         {func(h *History) { h.Events = slices.Delete(h.Events, 2, 3) }, Lost},
		"the live event is not sent again":       {func(h *History) { h.Events = slices.Delete(h.Events, 4, 5) }, OutOfOrder},
		"the republish swaps two events":         {func(h *History) { h.Events[1], h.Events[2] = h.Events[2], h.Events[1] }, OutOfOrder},
		"the republish changes the bytes":        {func(h *History) { h.Events[1].Digest++ }, Doubled},
		"an event is repeated after the mending": {func(h *History) { h.Events = append(h.Events, h.Events[5]) }, Doubled},
		"an event is early after the mending":    {func(h *History) { h.Events, h.Transactional = slices.Insert(h.Events, 5, h.Events[6]), false }, OutOfOrder},
		"the deleted topic was out of order":     {func(h *History) { slices.Reverse(h.Losses.DeletedTopics[0]) }, OutOfOrder},
		"an event has no delivery record":        {func(h *History) { h.Losses.Order = h.Losses.Order[:7] }, Invented},
		"log and records agree on a wrong order": {func(h *History) {
			h.Events[1], h.Events[2], h.Losses.DeletedTopics = h.Events[2], h.Events[1], nil
			h.Losses.Order[0], h.Losses.Order[1] = h.Losses.Order[1], h.Losses.Order[0]
		}, OutOfOrder},
	} {
		h := mendedHistory()
		c.spoil(&h)
		require.Contains(t, Check(h).Violations, c.want, name)
	}
}
