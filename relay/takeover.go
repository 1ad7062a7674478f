package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/outage"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// Kafka ends a transaction by writing to each of its partitions, and starts no other
// under that ID until it has. So one sick partition blocks the ID for as long as it is
// sick, and the relay goes on under a spare: the usual name, a hyphen and a number.
// It does the same when the coordinator of the ID, or of the group, is silent.
const (
	spareNames = 31
	// An ID counts as blocked when its last transaction takes this long to end.
	blockedAfter = 500 * time.Millisecond
	// The timeout that fencing states. No transaction is begun under it.
	fenceTimeoutMillis = 10_000
)

// Kinds of key in a FindCoordinator request.
const (
	groupCoordinator       int8 = 0
	transactionCoordinator int8 = 1
)

var errBlocked = errors.New("its last transaction waits for a partition, or its coordinator is silent")

func (t *term) newTransaction(usualName string) *transaction {
	x := &transaction{
		config: t.config, cluster: t.cluster, lease: t.lease, instruments: t.instruments, usualName: usualName, abandoned: &abandonedIDs{},
		acknowledged: t.acknowledged, awaitRemovals: t.awaitRemovals,
	}
	ctx, cancel := context.WithCancel(t.sending)
	x.abandoned.stop = cancel
	x.abandoned.fencing.Go(func() { x.fenceAbandoned(ctx) })
	return x
}

func (x *transaction) close() {
	x.abandoned.stop()
	x.abandoned.fencing.Wait()
}

// connect fences the last producer, this relay's or another's, finds out whether
// its last batch committed, and returns a client under names that work.
func (x *transaction) connect(ctx context.Context) (*kgo.Client, error) {
	if err := x.awaitRemovals(ctx); err != nil {
		return nil, err
	}
	last, err := x.lease.TransactionNames(ctx, x.usualName)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, x.config.PublishTimeout)
	defer cancel()
	if err := x.takeOver(ctx, last); err != nil {
		return nil, fmt.Errorf("take over the transactional ID %s and the group %s: %w", last.ID, last.Group, err)
	}
	return x.client, nil
}

func (x *transaction) takeOver(ctx context.Context, last outboxstore.TransactionNames) (err error) {
	blocked := x.fence(ctx, last.ID)
	if blocked != nil && !errors.Is(blocked, errBlocked) {
		return blocked
	}
	if err := x.settle(ctx, last.Group); err != nil {
		return err
	}
	x.names = outboxstore.TransactionNames{ID: last.ID, Group: x.pickGroup(ctx)}
	if blocked != nil {
		if x.names.ID, err = x.pickID(ctx, last.ID); err != nil {
			return err
		}
	}
	if x.names != last {
		if err := x.lease.SetTransactionNames(ctx, x.usualName, x.names); err != nil {
			return err
		}
	}
	// A client gives up if it happens to ask a broker that is down, so another gets a turn.
	_, err = backoff.Retry(ctx, func() (none struct{}, err error) {
		if x.client, err = x.cluster.newClient(kgo.TransactionalID(x.names.ID)); err == nil {
			if _, _, err = x.client.ProducerID(ctx); err != nil {
				x.client.Close()
			}
		}
		return none, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(10*time.Millisecond)), backoff.WithMaxTries(4))
	return err
}

// fence aborts the ID's open transaction, if there is one, after which no earlier producer can commit.
func (x *transaction) fence(ctx context.Context, id string) error {
	var busySince time.Time
	_, err := retryWhileBusy(ctx, func() (none struct{}, err error) {
		if err = x.initProducer(ctx, id); errors.Is(err, kerr.ConcurrentTransactions) {
			if busySince.IsZero() {
				busySince = time.Now()
			} else if time.Since(busySince) > blockedAfter {
				err = errBlocked
			}
		}
		return none, err
	})
	return err
}

func (x *transaction) initProducer(ctx context.Context, id string) error {
	coordinator, err := x.findCoordinator(ctx, transactionCoordinator, id)
	if err != nil {
		return err
	}
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &id, fenceTimeoutMillis
	ctx, cancel := context.WithTimeout(ctx, 2*x.config.answerTimeout())
	defer cancel()
	response, err := ask[*kmsg.InitProducerIDResponse](ctx, x.cluster, coordinator, request)
	if err != nil {
		x.cluster.ping(coordinator)
		return fmt.Errorf("%w: %w", kerr.CoordinatorNotAvailable, err)
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

// findCoordinator returns its address, or errBlocked if it is silent.
func (x *transaction) findCoordinator(ctx context.Context, kind int8, name string) (string, error) {
	response, err := askAny[*kmsg.FindCoordinatorResponse](ctx, x.cluster, func() kmsg.Request {
		request := kmsg.NewPtrFindCoordinatorRequest()
		request.CoordinatorType, request.CoordinatorKey, request.CoordinatorKeys = kind, name, []string{name}
		return request
	})
	if err != nil {
		return "", err
	}
	code, address := response.ErrorCode, addressOf(response.Host, response.Port)
	for _, coordinator := range response.Coordinators { // newer brokers answer with a list
		code, address = coordinator.ErrorCode, addressOf(coordinator.Host, coordinator.Port)
	}
	if code == 0 && x.cluster.isSilent(address) {
		return "", errBlocked
	}
	return address, kerr.ErrorForCode(code)
}

// allNames returns the usual name and then the spares.
func (x *transaction) allNames() []string {
	names := []string{x.usualName}
	for i := range spareNames {
		names = append(names, fmt.Sprintf("%s-%d", x.usualName, i+1))
	}
	return names
}

// pickID returns an ID that is not blocked. If there is none, the term ends as in an outage.
func (x *transaction) pickID(ctx context.Context, last string) (string, error) {
	refused := errors.New("no spare ID is free")
	for _, id := range x.allNames() {
		if id == last || x.abandoned.has(id) {
			continue
		}
		err := x.fence(ctx, id)
		if err == nil {
			x.abandoned.add(last)
			return id, nil
		}
		if errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
			refused = fmt.Errorf("to go on meanwhile, the relay needs Write on the transactional IDs with the prefix %s: %w", x.usualName, err)
			break
		}
		if !errors.Is(err, errBlocked) {
			return "", err
		}
		x.abandoned.add(id)
	}
	return "", fmt.Errorf("%w; %w", errBlocked, refused)
}

// pickGroup returns the usual name, unless its coordinator is silent and a spare's is not.
func (x *transaction) pickGroup(ctx context.Context) string {
	for _, group := range x.allNames() {
		if _, err := x.findCoordinator(ctx, groupCoordinator, group); err == nil {
			return group
		} else if !errors.Is(err, errBlocked) {
			break
		}
	}
	return x.usualName
}

// settle removes the unsettled batch's events if it committed. Its ID need not have been fenced:
// the marker was written before the batch was noted, so until the transaction has ended, Kafka
// reports that offset as unstable.
func (x *transaction) settle(ctx context.Context, group string) error {
	batch, err := x.lease.Unsettled(ctx)
	if err != nil || batch.Marker == "" {
		return err
	}
	client, err := x.cluster.newClient()
	if err != nil {
		return err
	}
	defer client.Close()
	committed, err := retryWhileBusy(ctx, func() (bool, error) { return hasMarker(ctx, client, group, batch) })
	if err != nil {
		return err
	}
	if committed {
		return x.lease.SettleCommitted(ctx, batch.Marker)
	}
	return x.lease.SettleAborted(ctx)
}

func hasMarker(ctx context.Context, client *kgo.Client, group string, batch outboxstore.Unsettled) (bool, error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.RequireStable = group, true
	// Asked for all of its offsets, a group would leave out one that has only an unstable value.
	for topic, partitions := range batch.Partitions {
		request.Topics = append(request.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: partitions})
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return false, err
	}
	if err = kerr.ErrorForCode(response.ErrorCode); errors.Is(err, kerr.GroupIDNotFound) {
		return false, nil
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if partition.Metadata != nil && *partition.Metadata == batch.Marker {
				return true, nil
			}
			// A topic that is gone, or now forbidden, shows no marker. Another of the batch may.
			if !slices.Contains([]int16{kerr.UnknownTopicOrPartition.Code, kerr.UnknownTopicID.Code, kerr.TopicAuthorizationFailed.Code}, partition.ErrorCode) {
				err = errors.Join(err, kerr.ErrorForCode(partition.ErrorCode))
			}
		}
	}
	return false, err
}

// abandonedIDs are the blocked IDs, which are not used again until they have been fenced.
type abandonedIDs struct {
	mu      sync.Mutex
	ids     []string
	stop    context.CancelFunc
	fencing sync.WaitGroup
}

func (a *abandonedIDs) add(id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ids = append(a.ids, id)
}

func (a *abandonedIDs) remove(id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ids = slices.DeleteFunc(a.ids, func(other string) bool { return other == id })
}

func (a *abandonedIDs) has(id string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Contains(a.ids, id)
}

// fenceAbandoned keeps trying each abandoned ID. A transaction that is left
// open under one holds up read_committed readers of all its partitions.
func (x *transaction) fenceAbandoned(ctx context.Context) {
	for outage.Sleep(ctx, time.Second) == nil {
		for _, id := range x.allNames() {
			if x.abandoned.has(id) && x.initProducer(ctx, id) == nil {
				x.abandoned.remove(id)
			}
		}
	}
}
