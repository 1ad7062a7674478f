package consumer

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/kafka"
)

// defaultOptions come before the user's. With them, a dead worker's partitions
// move on after about ten seconds.
func defaultOptions() []kgo.Opt {
	return append(kafka.FetchDefaults(),
		kgo.ClientID("oncepost"), kgo.SessionTimeout(9*time.Second), kgo.HeartbeatInterval(time.Second),
		kgo.MetadataMinAge(time.Second))
}

// reservedOptions decide what is read or committed.
var reservedOptions = []string{
	"ConsumerGroup", "ConsumeTopics", "ConsumePartitions", "ConsumeRegex", "ConsumeStartOffset", "ConsumeResetOffset",
	"FetchIsolationLevel", "KeepControlRecords", "DisableFetchCRCValidation", "TransactionalID",
	"BlockRebalanceOnPoll", "AdjustFetchOffsetsFn", "OnOffsetsFetched",
}

// checkKafkaOptions compares a client that has the user's options with one that does not.
func checkKafkaOptions(options []kgo.Opt) error {
	if len(options) == 0 {
		return nil
	}
	// Outside a group, franz-go itself refuses rebalance callbacks and autocommit settings.
	base := defaultOptions()
	plain, err := kafka.OfflineClient(base)
	if err != nil {
		return err
	}
	defer plain.Close()
	custom, err := kafka.OfflineClient(base, options)
	if err != nil {
		return fmt.Errorf("KafkaOptions, in which commits and rebalance callbacks are not yours to set: %w", err)
	}
	defer custom.Close()
	for _, name := range reservedOptions {
		if !kafka.SameOption(plain, custom, name) {
			return fmt.Errorf("KafkaOptions: kgo.%s would break a guarantee; the consumer decides what is read and committed", name)
		}
	}
	return nil
}
