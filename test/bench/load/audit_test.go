package load

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/test/bench/lab"
)

type history struct {
	events  []Event
	balance Balance
}

func TestAuditRejectsEveryWrongHistory(t *testing.T) {
	commands := &Commands{Mix: Mix{Accounts: 1}, Topic: &lab.Topic{}, index: map[messageID]int{}}
	for _, delta := range []int64{5, overdraft, 7} {
		commands.add(delta)
	}
	id := func(n int) string { return hex.EncodeToString(commands.commands[n].id[:]) }

	for complaint, spoil := range map[string]func(*history){
		"":                         func(*history) {},
		"came twice":               func(h *history) { h.events = append(h.events, h.events[2]) },
		"caused 2 events":          func(h *history) { h.events = h.events[:2] },
		"out of order":             func(h *history) { h.events[0], h.events[1] = h.events[1], h.events[0] },
		"no command had":           func(h *history) { h.events[0].MessageID = "stranger" },
		"differs from its command": func(h *history) { h.events[0].Delta++ },
		"wrong outcome":            func(h *history) { h.events[1].Reason = "" },
		"should have balance 12":   func(h *history) { h.events[2].Balance = 7 },
		"the database has":         func(h *history) { h.balance.Balance++ },
	} {
		h := history{balance: Balance{Account(0), 12, 2}, events: []Event{
			{MessageID: id(0), AccountID: Account(0), Delta: 5, Balance: 5, Version: 1},
			{MessageID: id(1), AccountID: Account(0), Delta: overdraft, Reason: "insufficient_funds"},
			{MessageID: id(2), AccountID: Account(0), Delta: 7, Balance: 12, Version: 2},
		}}
		spoil(&h)
		requireComplaint(t, complaint, judge(t, commands.Audit(), h))
	}
}

func judge(t *testing.T, audit *Audit, h history) error {
	for _, event := range h.events {
		value, err := json.Marshal(event)
		require.NoError(t, err)
		if _, err := audit.Event(value); err != nil {
			return err
		}
	}
	return audit.compare([]Balance{h.balance})
}

func TestDeliveryGivesARateOnlyForEveryEventOnceAndInOrder(t *testing.T) {
	for complaint, order := range map[string][]int{
		"":                {1, 2, 3},
		"came twice":      {1, 2, 2, 3},
		"out of order":    {1, 3, 2},
		"2 of 3":          {1, 3},
		"nobody enqueued": {1, 2, 3, 4},
	} {
		d := newDelivery(3)
		var err error
		for i, n := range order {
			if err == nil {
				err = d.add(numbered(n, time.UnixMilli(int64(100*i))))
			}
		}
		if err == nil {
			var rate float64
			if rate, err = d.rate(); err == nil {
				require.Equal(t, 10.0, rate)
			}
		}
		requireComplaint(t, complaint, err)
	}
}

func requireComplaint(t *testing.T, complaint string, err error) {
	t.Helper()
	if complaint == "" {
		require.NoError(t, err)
	} else {
		require.ErrorContains(t, err, complaint)
	}
}
