package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncepost/oncepost/internal/pg"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

// A topic that keeps records for less than this can lose some in an outage over a weekend.
const shortRetention = 72 * time.Hour

// topics is the Kafka half of the checks.
type topics struct {
	Options
	brokers *kadm.Client
	schema  pg.Schema
	uses    map[string]installstore.TopicUse
}

// examineAll checks each topic. It fails only if the brokers do not answer.
func (t topics) examineAll(ctx context.Context, report *Report) error {
	brokers, err := t.brokers.ListBrokers(ctx)
	if err != nil {
		return err
	}
	report.ok("brokers", "%d in the cluster", len(brokers))
	if len(t.uses) == 0 {
		report.add(Warn, "topics", "none was checked, since none has been used yet", "name them with --topic")
	}
	for _, topic := range slices.Sorted(maps.Keys(t.uses)) {
		before := len(*report)
		check := "topic " + topic
		if err := t.examine(ctx, report, check, topic); err != nil {
			report.add(Warn, check, "could not be checked: "+err.Error(), "this user needs Describe and DescribeConfigs on the topic")
		} else if len(*report) == before {
			report.ok(check, "replicated, in sync, and large enough for its events")
		}
	}
	return nil
}

func (t topics) examine(ctx context.Context, report *Report, check, topic string) error {
	details, err := t.brokers.ListTopics(ctx, topic)
	if err != nil {
		return err
	}
	detail := details[topic]
	if errors.Is(detail.Err, kerr.UnknownTopicOrPartition) || errors.Is(detail.Err, kerr.InvalidTopicException) {
		report.add(Fail, check, "does not exist", "create it, or correct its name; oncepost creates none of your topics")
		return nil
	} else if detail.Err != nil {
		return detail.Err
	}
	configs, err := t.brokers.DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return err
	}
	config, err := configs.On(topic, nil)
	if err = errors.Join(err, config.Err); err != nil {
		return err
	}
	examineReplication(report, check, detail, settings(config.Configs))
	t.examineLimits(report, check, t.uses[topic], settings(config.Configs))
	return nil
}

type settings []kadm.Config

func (s settings) text(name string) string {
	if i := slices.IndexFunc(s, func(c kadm.Config) bool { return c.Key == name }); i >= 0 {
		return s[i].MaybeValue()
	}
	return ""
}

// number gives 0 for a setting that the broker does not have.
func (s settings) number(name string) int64 {
	n, _ := strconv.ParseInt(s.text(name), 10, 64)
	return n
}

func examineReplication(report *Report, check string, topic kadm.TopicDetail, config settings) {
	replicas, minimum := topic.Partitions.NumReplicas(), int(config.number("min.insync.replicas"))
	switch {
	case replicas == 1:
		report.add(Warn, check, "has one replica: losing its broker loses acknowledged records", "use a replication factor of 3, with min.insync.replicas=2")
	case minimum == 1:
		report.add(Warn, check, "min.insync.replicas is 1: a record can be acknowledged while one broker alone has it", "set min.insync.replicas=2, on 3 replicas")
	case minimum == replicas:
		report.add(Warn, check, "min.insync.replicas equals the replication factor: writes stop while any one broker is down", "add a replica")
	}
	if minimum > replicas {
		report.add(Fail, check, fmt.Sprintf("min.insync.replicas is %d, above the replication factor of %d: writes are refused, or less safe than it says", minimum, replicas),
			"add replicas, or lower min.insync.replicas")
	}
	var stopped, behind []int32
	for _, p := range topic.Partitions.Sorted() {
		if p.Leader < 0 || len(p.ISR) < min(minimum, replicas) {
			stopped = append(stopped, p.Partition)
		} else if len(p.ISR) < len(p.Replicas) {
			behind = append(behind, p.Partition)
		}
	}
	if len(stopped) > 0 {
		report.add(Fail, check, fmt.Sprintf("partitions %v have no leader, or too few replicas in sync to take writes", stopped), "bring their brokers back")
	}
	if len(behind) > 0 {
		report.add(Warn, check, fmt.Sprintf("partitions %v have replicas out of sync", behind), "bring their brokers back, or let them catch up")
	}
	if config.text("unclean.leader.election.enable") == "true" {
		report.add(Warn, check, "unclean leader election is on: a failover can drop acknowledged records", "set unclean.leader.election.enable=false")
	}
}

func (t topics) examineLimits(report *Report, check string, use installstore.TopicUse, config settings) {
	switch limit := config.number("max.message.bytes"); {
	case limit == 0:
	case use.LargestEvent > limit:
		report.add(Fail, check, fmt.Sprintf("max.message.bytes is %d, and an event of %d bytes is waiting", limit, use.LargestEvent),
			"raise max.message.bytes, then: "+t.schema.Command("outbox retry --all"))
	case limit < t.EventLimit && (!use.Consumed || use.LargestEvent > 0):
		report.add(Warn, check, fmt.Sprintf("max.message.bytes is %d, below the %d that can be enqueued by default: a larger event would be held", limit, t.EventLimit),
			"raise max.message.bytes, or lower the outbox's size limit to match")
	}
	if !use.Consumed {
		return
	}
	if strings.Contains(config.text("cleanup.policy"), "compact") {
		report.add(Warn, check, "is compacted: its records cannot be read again after a restore of the database", "use cleanup.policy=delete if each record is an operation")
	} else if kept := config.number("retention.ms"); kept > 0 && kept < shortRetention.Milliseconds() {
		report.add(Warn, check, fmt.Sprintf("keeps records for %s: a longer outage, or a restore from further back, leaves a gap", time.Duration(kept)*time.Millisecond),
			"raise retention.ms above your longest outage and the age of your oldest backup")
	}
}
