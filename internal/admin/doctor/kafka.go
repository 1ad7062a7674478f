package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/pg"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

// A topic that keeps records for less than this can lose some in an outage over a weekend.
const shortRetention = 72 * time.Hour

// topics is the Kafka half of the checks.
type topics struct {
	Options
	client *kgo.Client
	schema pg.Schema
	uses   map[string]installstore.TopicUse
}

// examineAll checks the brokers and each topic. It fails only if no broker answers.
func (t topics) examineAll(ctx context.Context, report *Report) error {
	names := slices.Sorted(maps.Keys(t.uses))
	survey, err := kafka.SurveyBrokers(ctx, t.client, names...)
	if err != nil {
		return err
	}
	examineBrokers(report, survey)
	if len(names) == 0 {
		report.add(Warn, "topics", "none was checked, since none has been used yet", "name them with --topic")
		return nil
	}
	metadata, err := kafka.AskMetadata(ctx, t.client, names...)
	if err != nil {
		return err
	}
	configs, configsErr := t.describeConfigs(ctx, names)
	details := map[string]kmsg.MetadataResponseTopic{}
	for _, detail := range metadata.Topics {
		if detail.Topic != nil {
			details[*detail.Topic] = detail
		}
	}
	for _, topic := range names {
		before := len(*report)
		check := "topic " + topic
		if err := t.examine(report, check, topic, details[topic], configs[topic], configsErr); err != nil {
			report.add(Warn, check, "could not be checked: "+err.Error(), "this user needs Describe and DescribeConfigs on the topic")
		} else if len(*report) == before {
			report.ok(check, "replicated, in sync, and large enough for its events")
		}
	}
	return nil
}

func examineBrokers(report *Report, survey kafka.Survey) {
	if len(survey.Silent) > 0 {
		report.add(Warn, "brokers", fmt.Sprintf("%d in the cluster, and no answer from brokers %v", survey.Brokers, survey.Silent),
			"bring them back, or check that their advertised listeners can be reached from here")
	} else {
		report.ok("brokers", "%d in the cluster", survey.Brokers)
	}
	if survey.Unsupported != nil {
		detail, remedy, _ := strings.Cut(survey.Unsupported.Error(), "; ")
		report.add(Fail, "kafka version", detail, remedy)
	} else {
		report.ok("kafka version", "%s or later, by what the brokers can do", kafka.OldestVersion)
	}
}

func (t topics) describeConfigs(ctx context.Context, names []string) (map[string]kmsg.DescribeConfigsResponseResource, error) {
	response, err := kafka.AskAnyBroker(ctx, func() (*kmsg.DescribeConfigsResponse, error) {
		request := kmsg.NewPtrDescribeConfigsRequest()
		for _, name := range names {
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name})
		}
		return request.RequestWith(ctx, t.client)
	})
	if err != nil {
		return nil, err
	}
	configs := map[string]kmsg.DescribeConfigsResponseResource{}
	for _, resource := range response.Resources {
		configs[resource.ResourceName] = resource
	}
	return configs, nil
}

func (t topics) examine(report *Report, check, topic string, detail kmsg.MetadataResponseTopic, config kmsg.DescribeConfigsResponseResource, configErr error) error {
	switch err := kerr.ErrorForCode(detail.ErrorCode); {
	case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.InvalidTopicException):
		report.add(Fail, check, "does not exist", "create it, or correct its name; oncepost creates none of your topics")
		return nil
	case err != nil:
		return err
	case len(detail.Partitions) == 0:
		return errors.New("the broker listed none of its partitions")
	}
	// This comes first because it finds a partition with no leader even without the settings.
	examineReplication(report, check, detail.Partitions, config.Configs)
	if err := errors.Join(configErr, kerr.ErrorForCode(config.ErrorCode)); err != nil {
		return err
	}
	t.examineLimits(report, check, t.uses[topic], config.Configs)
	return nil
}

type settings []kmsg.DescribeConfigsResponseResourceConfig

func (s settings) text(name string) string {
	for _, config := range s {
		if config.Name == name && config.Value != nil {
			return *config.Value
		}
	}
	return ""
}

// number gives 0 for a setting that the broker does not have.
func (s settings) number(name string) int64 {
	n, _ := strconv.ParseInt(s.text(name), 10, 64)
	return n
}

func examineReplication(report *Report, check string, partitions []kmsg.MetadataResponseTopicPartition, config settings) {
	slices.SortFunc(partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
	replicas, minimum := len(partitions[0].Replicas), int(config.number("min.insync.replicas"))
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
	for _, p := range partitions {
		if p.Leader < 0 || len(p.ISR) < min(minimum, len(p.Replicas)) {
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
