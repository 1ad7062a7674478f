package pages

import (
	"slices"

	"github.com/oncepost/oncepost/console/internal/view"
	"github.com/oncepost/oncepost/internal/admin"
)

// consumedTopic sums up one consumer's partitions of one topic.
type consumedTopic struct {
	Consumer, Topic, Group string
	Partitions, Stopped    int
	Workers                *int
	Lag                    string
	Quarantine             recordCount
}

// IsUnattended is false if Kafka has not said.
func (t consumedTopic) IsUnattended() bool { return t.Workers != nil && *t.Workers == 0 }

type recordCount struct {
	Records int64
	AtLeast bool
}

func (c *recordCount) add(more admin.QuarantineCount) {
	c.Records, c.AtLeast = c.Records+more.Records, c.AtLeast || more.AtLeast
}

func consumedTopics(s admin.Status) (topics []consumedTopic) {
	for _, partitions := range s.ByTopic() {
		first := partitions[0]
		t := consumedTopic{Consumer: first.Consumer, Topic: first.Topic, Group: first.Group, Partitions: len(partitions), Workers: first.Workers, Lag: lagOf(partitions)}
		for _, p := range partitions {
			if p.Pause != "" || p.Stall != nil || s.UnavailableCause(p.Topic, p.Partition) != "" {
				t.Stopped++
			}
		}
		// Quarantine is counted by consumer, so it goes beside the consumer's first topic.
		if len(topics) == 0 || topics[len(topics)-1].Consumer != t.Consumer {
			for _, c := range s.Quarantine {
				if c.Consumer == t.Consumer {
					t.Quarantine.add(c)
				}
			}
		}
		topics = append(topics, t)
	}
	return topics
}

// lagOf adds a "+" to a sum that leaves out partitions whose lag is not known.
func lagOf(partitions []admin.PartitionStatus) string {
	sum, known := admin.SumLag(partitions)
	switch known {
	case len(partitions):
		return number(sum)
	case 0:
		return "not known"
	}
	return number(sum) + "+"
}

type consumers struct {
	Status admin.Status
	Topics []consumedTopic
}

func consumersPage(r *request) (page, error) {
	status, err := r.view.Status(r.Context())
	return page{Template: "consumers", Section: "/consumers", Title: "Consumers", Refresh: liveInterval, Data: consumers{status, consumedTopics(status)}}, err
}

type consumer struct {
	consumers
	Attention  []finding
	Partitions view.Page[admin.PartitionStatus]
}

func consumerPage(r *request) (page, error) {
	var query view.PartitionQuery
	p := page{Template: "consumer", Section: "/consumers", Title: "Consumer", Refresh: liveInterval}
	if err := r.decode(&query); err != nil {
		return p, err
	}
	if query.Consumer == "" {
		return redirect(r.link("/consumers")), nil
	}
	p.Title = shorten(80, query.Consumer)
	status, err := r.view.Status(r.Context())
	if err != nil {
		return p, err
	}
	c := consumer{consumers: consumers{status, slices.DeleteFunc(consumedTopics(status), func(t consumedTopic) bool { return t.Consumer != query.Consumer })}}
	c.Attention = r.findings(slices.DeleteFunc(slices.Clone(status.Attention), func(a admin.Attention) bool { return a.Subject.Consumer != query.Consumer }))
	c.Partitions, err = r.view.Partitions(r.Context(), query)
	p.Data = c
	return p, err
}
