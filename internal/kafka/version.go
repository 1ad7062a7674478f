package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// OldestVersion is the oldest release of Kafka, and the oldest inter-broker protocol, that oncepost supports.
const OldestVersion = "2.8"

// ErrUnsupported means that the cluster lacks something that a guarantee rests on.
var ErrUnsupported = errors.New("oncepost needs Kafka " + OldestVersion + " or later")

// requiredVersions are judged in place of a release's number, which a service
// that only speaks Kafka's protocol does not have.
var requiredVersions = []struct {
	request kmsg.Key
	version int16
	purpose string
}{
	{kmsg.Fetch, 12, "notice a truncated log"},
	{kmsg.Metadata, 10, "notice a re-created topic"},
}

const (
	surveyTimeout = 10 * time.Second
	// slowBrokerWait is how long the other brokers have to answer, once one has.
	slowBrokerWait = time.Second
)

// Survey is what a cluster's brokers said of themselves.
type Survey struct {
	Brokers int
	// Silent brokers are listed by the cluster, and did not answer.
	Silent []int32
	// Unsupported is nil, or an [ErrUnsupported] that reads "what is wrong; what to do".
	Unsupported error
}

// CheckVersion fails with [ErrUnsupported] if the cluster is too old. Any other
// error means that it could not be asked.
func CheckVersion(ctx context.Context, client *kgo.Client, topics ...string) error {
	survey, err := SurveyBrokers(ctx, client, topics...)
	if err != nil {
		return err
	}
	return survey.Unsupported
}

// SurveyBrokers asks every broker, since they differ during an upgrade. It fails
// only if none answers. The inter-broker protocol shows only in whether topics
// have IDs: the named ones are looked at or, if none of them exists, all.
func SurveyBrokers(ctx context.Context, client *kgo.Client, topics ...string) (Survey, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	metadata, err := AskMetadata(ctx, client, topics...)
	if err == nil && len(topics) > 0 && !slices.ContainsFunc(metadata.Topics, topicExists) {
		topics = nil
		metadata, err = AskMetadata(ctx, client)
	}
	if err != nil {
		return Survey{}, err
	}
	versions, err := askEachBroker(ctx, client, metadata.Brokers)
	if err != nil {
		return Survey{}, err
	}
	survey := Survey{Brokers: len(metadata.Brokers), Unsupported: checkRequests(client, versions)}
	if survey.Unsupported == nil {
		survey.Unsupported = checkTopicIDs(metadata.Topics, len(topics) > 0)
	}
	for _, b := range metadata.Brokers {
		if versions[b.NodeID] == nil {
			survey.Silent = append(survey.Silent, b.NodeID)
		}
	}
	slices.Sort(survey.Silent)
	return survey, nil
}

// askEachBroker leaves out the brokers that do not answer.
func askEachBroker(ctx context.Context, client *kgo.Client, brokers []kmsg.MetadataResponseBroker) (map[int32]*kversion.Versions, error) {
	type answer struct {
		broker   int32
		versions *kversion.Versions
		err      error
	}
	answers := make(chan answer, len(brokers))
	for _, b := range brokers {
		go func() {
			versions, err := askVersions(ctx, client.Broker(int(b.NodeID)))
			answers <- answer{b.NodeID, versions, err}
		}()
	}
	versions, failure := map[int32]*kversion.Versions{}, error(kerr.BrokerNotAvailable)
	var enough <-chan time.Time
	for range brokers {
		select {
		case a := <-answers:
			if a.err != nil {
				failure = a.err
			} else if versions[a.broker] = a.versions; enough == nil {
				enough = time.After(slowBrokerWait)
			}
		case <-enough:
			return versions, nil
		}
	}
	if len(versions) == 0 {
		return nil, failure
	}
	return versions, nil
}

func askVersions(ctx context.Context, broker *kgo.Broker) (*kversion.Versions, error) {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "oncepost", "unknown" // a broker refuses empty ones
	response, err := request.RequestWith(ctx, retrying{broker})
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	return kversion.FromApiVersionsResponse(response), nil
}

func checkRequests(client *kgo.Client, brokers map[int32]*kversion.Versions) error {
	for _, id := range slices.Sorted(maps.Keys(brokers)) {
		if lack := lacking(brokers[id]); lack != "" {
			return fmt.Errorf("%w: broker %d looks like Kafka %s, and %s; upgrade the brokers", ErrUnsupported, id, brokers[id].VersionGuess(), lack)
		}
	}
	if limit, _ := client.OptValue(kgo.MaxVersions).(*kversion.Versions); limit != nil {
		if lack := lacking(limit); lack != "" {
			return fmt.Errorf("%w: with kgo.MaxVersions the client %s; remove that option", ErrUnsupported, lack)
		}
	}
	return nil
}

// lacking names the first required request that is missing, or returns "".
func lacking(versions *kversion.Versions) string {
	for _, required := range requiredVersions {
		if version, _ := versions.LookupMaxKeyVersion(required.request.Int16()); version < required.version {
			return fmt.Sprintf("lacks %s v%d, which is needed to %s", required.request.Name(), required.version, required.purpose)
		}
	}
	return ""
}

// checkTopicIDs needs an ID of every topic that was named. Among all of a
// cluster's topics one ID is enough, so that a stranger's topic stops nothing.
func checkTopicIDs(topics []kmsg.MetadataResponseTopic, named bool) error {
	lacksID := func(t kmsg.MetadataResponseTopic) bool { return topicExists(t) && t.TopicID == [16]byte{} }
	hasID := func(t kmsg.MetadataResponseTopic) bool { return t.TopicID != [16]byte{} }
	i := slices.IndexFunc(topics, lacksID)
	if i < 0 || !named && slices.ContainsFunc(topics, hasID) {
		return nil
	}
	return fmt.Errorf("%w: topic %s has no ID, as when the inter-broker protocol is 2.7 or older; set inter.broker.protocol.version to %s or later on every broker",
		ErrUnsupported, *topics[i].Topic, OldestVersion)
}

func topicExists(t kmsg.MetadataResponseTopic) bool { return t.ErrorCode == 0 && t.Topic != nil }
