//go:build deploy

package deploy

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/test/internal/rig"
	"github.com/oncepost/oncepost/test/kit"
)

// One run serves three promises, since the servers are slow to set up and the
// dashboard needs something to show.
func TestRolesSufficeAllowNoMoreAndFeedTheDashboard(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	prometheus := s.startPrometheus()
	s.start(worker)
	s.start(relay)
	s.start(api)

	s.serveRequests()
	s.enqueueAlone()
	s.operateTimers()
	s.republishLostEvents()
	s.useTheConsole()
	s.repairQuarantine()
	s.settlePayouts()
	s.releaseHeldEvents()
	s.publishTransactionally()
	s.releaseHeldEvents()
	s.movePositions()
	s.repair("doctor", "--topic", eventsTopic)
	s.requireDataForEveryQuery(prometheus)
	s.prune()
	s.changeNames()
	s.editResetAndRemove()
	require.Empty(t, s.postgresDenials())
	require.Empty(t, s.kafkaDenials())

	s.requirePostgresRefusesTheRest()
	s.requireKafkaRefusesTheRest()
	s.requireTheDoctorAcceptsEachRole()
}

func (s *stack) request(want int, method, path, key, body string) []byte {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.apiAddr+"/v1/"+path, strings.NewReader(body))
	require.NoError(s.t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + secret}, "Content-Type": {"application/json"}, "Idempotency-Key": {key}}
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	require.Equal(s.t, want, response.StatusCode, "%s %s: %s %s", method, path, answer, s.postgresDenials())
	return answer
}

func (s *stack) newID() string {
	s.sent++
	return fmt.Sprint("m-", s.sent)
}

func (s *stack) send(account string, delta int, payoutTo string) (id string) {
	id, more := s.newID(), ""
	if payoutTo != "" {
		more = fmt.Sprintf(`, "payout_to": %q`, payoutTo)
	}
	s.sendValue(account, fmt.Sprintf(`{"message_id": %q, "account_id": %q, "delta": %d%s}`, id, account, delta, more))
	return id
}

func (s *stack) sendValue(account, value string) {
	s.cluster.Produce(s.t, &kgo.Record{Topic: commandsTopic, Key: []byte(account), Value: []byte(value)})
}

func (s *stack) awaitBalance(account string, balance int) {
	s.t.Helper()
	s.await(fmt.Sprintf("select balance = %d from ledger.account where account_id = '%s'", balance, account))
}

// published waits for the outbox to drain, and counts a message's events in Kafka.
func (s *stack) published(id string) (count int) {
	s.t.Helper()
	s.await("not exists (select from once.outbox)")
	for _, record := range s.cluster.ConsumeAll(s.t, eventsTopic) {
		event, err := rig.ParseEvent(record)
		require.NoError(s.t, err)
		if event.MessageID == id {
			count++
		}
	}
	return count
}

func (s *stack) serveRequests() {
	for _, account := range []string{"http", "poison", "other", "third", "payouts", "held", "moved", "busy"} {
		s.request(http.StatusCreated, http.MethodPut, "accounts/"+account, "", "")
	}
	s.request(http.StatusCreated, http.MethodPost, "accounts/http/changes", "first", `{"delta": 30}`)
	s.request(http.StatusOK, http.MethodPost, "accounts/http/changes", "first", `{"delta": 30}`)
	s.request(http.StatusConflict, http.MethodPost, "accounts/http/changes", "first", `{"delta": 31}`)
	s.request(http.StatusOK, http.MethodGet, "operations/first", "", "")

	const payout = `{"account_id": "http", "delta": -10, "payout_to": "by-request"}`
	var intent struct{ ID string }
	require.NoError(s.t, json.Unmarshal(s.request(http.StatusCreated, http.MethodPost, "intents", "approval", payout), &intent))
	s.request(http.StatusCreated, http.MethodPost, "intents/"+intent.ID+"/execute", "", payout)
	s.request(http.StatusOK, http.MethodPost, "intents/"+intent.ID+"/execute", "", payout)
	s.request(http.StatusOK, http.MethodGet, "intents/"+intent.ID, "", "")
	require.Contains(s.t, string(s.request(http.StatusOK, http.MethodGet, "accounts/http", "", "")), `"balance":20`)
	s.await("select state = 'succeeded' from once.effect")
	require.Equal(s.t, 1, s.published("first"))
	require.Contains(s.t, s.runReadOnly("inspect", "first"), eventsTopic)
}

func (s *stack) enqueueAlone() {
	events, err := outbox.New(outbox.Config{Schema: schema})
	require.NoError(s.t, err)
	require.NoError(s.t, pgx.BeginFunc(s.t.Context(), testenv.Pool(s.t, s.databaseURL(enqueuer)), func(tx pgx.Tx) error {
		return events.Enqueue(s.t.Context(), tx, outbox.Event{Type: "Noted", Topic: eventsTopic, Value: []byte(`{"message_id": "alone"}`)})
	}))
	require.Equal(s.t, 1, s.published("alone"))
}

func (s *stack) operateTimers() {
	testenv.Exec(s.t, testenv.Pool(s.t, s.databaseURL(enqueuer)), `
		select once.schedule(name, now() + '1 hour', $1, 'Noted', 'k', format('{"message_id": "%s"}', name)) from unnest(array['fired', 'cancelled']) name`, eventsTopic)
	require.Contains(s.t, s.runReadOnly("timer", "list"), "cancelled")
	require.Contains(s.t, s.runReadOnly("timer", "show", "fired"), eventsTopic)
	require.Contains(s.t, s.runReadOnly("inspect", "--key", "k"), "fired")
	s.repair("timer", "cancel", "cancelled", "--yes", "--reason", "a test")
	s.repair("timer", "fire", "fired", "--yes", "--reason", "a test")
	s.await("not exists (select from once.timer)")
	require.Equal(s.t, 1, s.published("fired"))
	require.Zero(s.t, s.published("cancelled"))
}

// The relay has only Write on the topic here.
func (s *stack) republishLostEvents() {
	const marksAreChecked = "select marks_read_at = (select max(delivered_at) from once.outbox_delivery) from once.relay_lease"
	s.await(marksAreChecked)
	_, err := s.admin.DeleteTopic(s.t.Context(), eventsTopic)
	require.NoError(s.t, err)
	s.await("exists (select from once.outbox_mark where loss is not null)")
	require.Contains(s.t, s.runReadOnly("status"), "events-lost")
	s.cluster.CreateTopic(s.t, eventsTopic, 1)
	s.repair("outbox", "republish", "--topic", eventsTopic, "--lost", "--yes", "--reason", "a test")
	s.runReadOnly("outbox", "verify", "--topic", eventsTopic)
	require.Equal(s.t, 1, s.published("alone"))
}

func (s *stack) repairQuarantine() {
	s.exec("alter table ledger.account add constraint bug check (balance <> 666)")
	poison := s.send("poison", 666, "")
	s.send("poison", 1, "")
	s.sendValue("other", "not JSON")
	s.await("select count(*) = 3 from once.quarantine")
	require.Contains(s.t, s.runReadOnly("quarantine", "list"), poison)
	undecodable := value[string](s, "select id::text from once.quarantine where reason = 'undecodable'")
	require.Contains(s.t, s.runReadOnly("quarantine", "show", undecodable), "not JSON")
	// Two failures have paused the partition. The worker ends that pause a
	// moment after the discard, and it must not be taken for the next one.
	s.await("select pause_reason = 'failures' from once.consumer_position")
	s.repair("quarantine", "discard", undecodable, "--yes", "--reason", "a test")
	s.await("select pause_reason is null from once.consumer_position")

	s.send("other", 666, "")
	s.send("third", 666, "")
	s.await("select pause_reason = 'failures' from once.consumer_position")
	require.Contains(s.t, s.runReadOnly("status"), "failures")
	s.repair("consumer", "resume", "--allow", "10", "--yes", "--reason", "a test")
	s.await("select count(*) = 3 from once.quarantine where reason = 'failed'")

	s.exec("alter table ledger.account drop constraint bug")
	s.repair("quarantine", "retry", "--all")
	s.awaitBalance("poison", 667)
	s.await("not exists (select from once.quarantine)")
	require.Equal(s.t, 1, s.published(poison))
}

func (s *stack) settlePayouts() {
	s.send("payouts", 100, "")
	s.provider.Script(kit.Fault{DropReply: true}, kit.Fault{Status: http.StatusInternalServerError})
	const unknown = "select key from once.effect where state = 'unknown'"

	s.send("payouts", -10, "reply-lost")
	s.await("exists (" + unknown + ")")
	key := value[string](s, unknown)
	require.Contains(s.t, s.runReadOnly("effect", "list"), key)
	require.Contains(s.t, s.runReadOnly("effect", "show", key), "reply-lost")
	s.repair("effect", "resolve", key, "--as", "succeeded", "--yes", "--reason", "a test")

	s.send("payouts", -10, "never-made")
	s.await("exists (" + unknown + ")")
	s.repair("effect", "pause")
	s.repair("effect", "retry", value[string](s, unknown), "--yes", "--reason", "a test")
	s.repair("effect", "resume")
	s.await("select count(*) = 3 from once.effect where state = 'succeeded'")
	require.Len(s.t, s.provider.Charges(), 3)
	require.NoError(s.t, s.provider.CheckOnce())
}

func (s *stack) limitEvents(bytes string) {
	altered, err := s.admin.AlterTopicConfigs(s.t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: &bytes}}, eventsTopic)
	require.NoError(s.t, err)
	require.NoError(s.t, altered[0].Err)
	testenv.Eventually(s.t, "the broker to apply the limit", func() bool {
		described, err := s.admin.DescribeTopicConfigs(s.t.Context(), eventsTopic)
		require.NoError(s.t, err)
		return slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key == "max.message.bytes" && c.MaybeValue() == bytes })
	})
}

func (s *stack) releaseHeldEvents() {
	s.await("not exists (select from once.outbox)")
	s.limitEvents("100")
	discarded, released := s.send("held", 1, ""), s.send("held", 1, "")
	s.await("select count(*) = 2 from once.outbox where held")
	require.Contains(s.t, s.runReadOnly("outbox", "list"), eventsTopic)
	s.repair("outbox", "discard", value[string](s, "select id::text from once.outbox_hold"), "--yes", "--reason", "a test")
	s.limitEvents("1000000")
	// The relay's own retry may have come first, and then there is nothing to retry.
	s.Run(rig.OncepostProgram, s.as(operator), rig.Args("outbox", "retry", "--all"))
	require.Equal(s.t, 1, s.published(released))
	require.Zero(s.t, s.published(discarded))
}

// The crash makes the next relay read its marker back from Kafka.
func (s *stack) publishTransactionally() {
	doomed := s.start(relay, rig.Args("--transactional"), rig.CrashAt(failpoint.RelayAfterKafkaCommit, 1))
	id := s.send("held", 1, "")
	doomed.AwaitFailpoint()
	s.start(relay, rig.Args("--transactional"))
	require.Equal(s.t, 1, s.published(id))
}

func (s *stack) awaitCommitted() {
	testenv.Eventually(s.t, "the group to commit the stored position", func() bool {
		offsets, err := s.admin.FetchOffsets(s.t.Context(), "ledger")
		require.NoError(s.t, err)
		committed, _ := offsets.Lookup(commandsTopic, 0)
		return committed.At == value[int64](s, "select next_offset from once.consumer_position")
	})
}

func (s *stack) movePositions() {
	s.send("moved", 1, "")
	s.awaitBalance("moved", 1)
	s.awaitCommitted()

	// To the worker this is a restored database.
	s.stop(worker)
	s.exec("update once.consumer_position set next_offset = next_offset - 1")
	s.start(worker)
	s.await("select restore_detected_at is not null from once.installation")
	s.send("moved", 1, "")
	s.awaitBalance("moved", 2)
	s.repair("effect", "resume", "--yes", "--reason", "a test")

	s.stop(worker)
	s.send("moved", 100, "")
	s.repair("consumer", "seek", "--to", "latest", "--yes", "--reason", "a test")
	s.send("moved", 1000, "")
	ends, err := s.admin.ListEndOffsets(s.t.Context(), commandsTopic)
	require.NoError(s.t, err)
	_, err = s.admin.DeleteRecords(s.t.Context(), ends.Offsets())
	require.NoError(s.t, err)
	s.start(worker)
	s.await("select pause_reason = 'gap' from once.consumer_position")
	require.Contains(s.t, s.runReadOnly("consumer", "show"), "gap")
	s.repair("consumer", "accept-gap", "--yes", "--reason", "a test")
	s.send("moved", 1, "")
	s.awaitBalance("moved", 3)
	require.Contains(s.t, s.runReadOnly("audit"), "restore detected")
}

func (s *stack) changeNames() {
	for r := range s.running {
		s.stop(r)
	}
	s.repair("consumer", "rename", "ledger", "books", "--yes", "--reason", "a test")
	s.repair("consumer", "bind", "ledger", "other", "--yes", "--reason", "a test")
	s.repair("consumer", "bind", "ledger", "books", "--yes", "--reason", "a test")
	s.start(worker, rig.Args("--consumer", "books"))
	s.send("moved", 1, "")
	s.awaitBalance("moved", 4)
}

func (s *stack) editResetAndRemove() {
	s.sendValue("moved", "not JSON")
	s.await("exists (select from once.quarantine)")
	s.exec("update once.quarantine set cause_id = null") // as the first release left it
	require.Contains(s.t, s.runReadOnly("quarantine", "causes"), "undecodable")
	s.repair("quarantine", "edit", value[string](s, "select id::text from once.quarantine"),
		"--value", `{"message_id": "edited", "account_id": "moved", "delta": 1}`, "--yes", "--reason", "a test")
	s.awaitBalance("moved", 5)
	require.Contains(s.t, s.runReadOnly("audit"), "not JSON")
	s.stop(worker)
	s.repair("consumer", "reset", "books", "--effects", "repeat", "--yes", "--reason", "a test")
	s.repair("consumer", "remove", "books", "--yes", "--reason", "a test")
	s.await("not exists (select from once.consumer_position)")
}

func (s *stack) requireTheDoctorAcceptsEachRole() {
	for r, jobs := range map[role]string{
		worker: "worker,effects,enqueue,timers", api: "requests,enqueue,timers,sql-claims,sql-effects", relay: "relay", enqueuer: "enqueue,timers", operator: "operator",
		console: "operator",
	} {
		result := s.Run(rig.OncepostProgram, rig.Env("DATABASE_URL="+s.databaseURL(r)), rig.Args("doctor", "--for", jobs))
		require.Zero(s.t, result.ExitCode, "%s:\n%s", r, result.Stdout)
	}
}

// prune has each role that prunes do so alone.
func (s *stack) prune() {
	const (
		noReceipts   = "not exists (select from once.consumer_inbox)"
		noDeliveries = "not exists (select from once.outbox_delivery)"
		noEffects    = "not exists (select from once.effect)"
	)
	leaveExpiredRows := func() {
		s.start(worker)
		s.start(relay)
		id := s.send("payouts", -1, s.newID())
		s.await("exists (select from once.consumer_inbox where message_id = '" + id + "')")
		s.await("select bool_and(state = 'succeeded') from once.effect")
		s.published(id)
		for r := range s.running {
			s.stop(r)
		}
		s.exec(`update once.inbox_batch set received_at = received_at - interval '1 year';
			update once.outbox_delivery set delivered_at = delivered_at - interval '1 year';
			update once.effect set keep_until = now()`)
		require.False(s.t, value[bool](s, "select "+noReceipts+" or "+noDeliveries+" or "+noEffects))
	}
	leaveExpiredRows()
	s.repair("prune", "--yes", "--reason", "a test")
	s.await(noReceipts + " and " + noDeliveries + " and " + noEffects)

	leaveExpiredRows()
	s.start(api)
	s.await(noReceipts)

	leaveExpiredRows()
	s.start(worker)
	s.start(relay)
	s.await(noReceipts + " and " + noDeliveries + " and " + noEffects)
}
