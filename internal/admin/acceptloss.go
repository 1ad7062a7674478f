package admin

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// AcceptLossPlan is a topic for which status reports a loss, or an interrupted republish.
type AcceptLossPlan struct {
	Topic string `json:"topic"`
}

// PlanAcceptLoss fails if nothing is reported for the topic.
func (a *Admin) PlanAcceptLoss(ctx context.Context, topic string) (AcceptLossPlan, error) {
	if err := checkTopicName(topic); err != nil {
		return AcceptLossPlan{}, err
	}
	_, reported, err := a.outbox.TopicMarks(ctx, topic)
	if err != nil {
		return AcceptLossPlan{}, err
	}
	republish, _, err := a.outbox.UnfinishedRepublish(ctx, topic, topic)
	if err == nil && !reported && (republish.Token == "" || republish.Running) {
		err = notFoundf("no loss is reported for %s; see %s", topic, a.command("status"))
	}
	return AcceptLossPlan{topic}, err
}

// AcceptLoss ends the report and sends nothing. The archive and the delivery records stay.
func (a *Admin) AcceptLoss(ctx context.Context, by By, plan AcceptLossPlan) error {
	return a.transact(ctx, func(ctx context.Context, tx pgx.Tx) error { return a.outbox.AcceptLoss(ctx, tx, by, plan.Topic) })
}
