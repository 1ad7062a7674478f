//go:build deploy

package deploy

import (
	"slices"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
)

// permitted gives, for each statement, the only roles besides the owner that may run it.
var permitted = map[string][]role{
	"select once.enqueue('ledger.events', 'Noted', 'key'::text, '{}'::text)": {enqueuer, worker, api},
	"select value from once.outbox":                                          {relay, operator, reader},
	"insert into once.outbox (id, type, topic) select '', '', '' limit 0":    {enqueuer, worker, api},
	"update once.outbox set value = null where false":                        {},
	"delete from once.outbox where false":                                    {relay, operator},
	"update once.relay_lease set token = null where false":                   {relay, operator},
	"update once.relay_lease set expires_at = null where false":              {relay},
	"select records from once.outbox_archive":                                {operator, reader},
	"update once.outbox_archive set records = '' where false":                {operator},
	"select once.erase_results('{}', '{}')":                                  {operator},
	"select once.erase_quarantined('{}')":                                    {operator},
	"select once.erase_effects('{}')":                                        {operator},
	"select once.erase_reasons('{}', '')":                                    {operator},
	"insert into once.outbox_archive (records) select '' limit 0":            {relay},
	"insert into once.consumer_inbox (batch) select 1 limit 0":               {worker, api},
	"update once.consumer_inbox set payload_hash = '' where false":           {},
	"update once.inbox_batch set results = '{}' where false":                 {worker, api},
	"update once.consumer_position set next_offset = 0 where false":          {worker, operator},
	"update once.consumer_inbox set consumer = '' where false":               {operator},
	"update once.consumer_group set consumer = '' where false":               {operator},
	"update once.consumer_name set renamed_to = null where false":            {operator},
	"update once.consumer_name set first_name = '' where false":              {},
	"select value from once.quarantine":                                      {worker, operator, reader},
	"update once.quarantine set value = null where false":                    {worker, operator},
	"select value_before from once.quarantine_edit":                          {operator, reader},
	"delete from once.quarantine where false":                                {worker, operator},
	"insert into once.effect (key) select '' limit 0":                        {worker, api},
	"select once.stop_effect('default', '{none}', '')":                       {worker, api},
	"select once.claim('c', random()::text, ''), once.set_result()":          {worker, api},
	"select once.cancel_effect('none')":                                      {worker, api},
	"update once.effect set payload = null where false":                      {},
	"update once.effect set state = 'succeeded' where false":                 {worker, operator},
	"update once.installation set version = 2 where false":                   {},
	"delete from once.console_repair where false":                            {operator},
	"update once.audit set actor = '' where false":                           {},
	"delete from once.audit where false":                                     {},
	"truncate once.consumer_inbox":                                           {},
	"create table once.more ()":                                              {},
	"create schema more":                                                     {},
	"select balance from ledger.account":                                     {worker, api, reader},
	"update ledger.account set balance = 0 where false":                      {worker, api},
	"insert into ledger.account (account_id, balance) select '', 1 limit 0":  {},
	"delete from ledger.account where false":                                 {},
	"update ledger.intent set delta = 1 where false":                         {},
}

// isAmong counts the console as an operator.
func (r role) isAmong(allowed []role) bool {
	return slices.Contains(allowed, r) || r == console && slices.Contains(allowed, operator)
}

func (s *stack) requirePostgresRefusesTheRest() {
	const insufficientPrivilege = "42501"
	for _, r := range roles {
		pool := testenv.Pool(s.t, s.databaseURL(r))
		_, err := pool.Exec(s.t.Context(), "create role more")
		require.Equal(s.t, insufficientPrivilege, pg.Code(err), r)
		if r == migrator {
			continue
		}
		for statement, allowed := range permitted {
			if _, err := pool.Exec(s.t.Context(), statement); r.isAmong(allowed) {
				require.NoError(s.t, err, "%s: %s", r, statement)
			} else {
				require.Equal(s.t, insufficientPrivilege, pg.Code(err), "%s: %s: %v", r, statement, err)
			}
		}
	}
	require.NotEmpty(s.t, s.postgresDenials(), "the log shows refusals")
}

func (s *stack) requireKafkaRefusesTheRest() {
	ctx := s.t.Context()
	for _, r := range roles {
		client := func(options ...kgo.Opt) *kgo.Client {
			login := kgo.SASL(plain.Auth{User: r.String(), Pass: secret}.AsMechanism())
			return testenv.Cluster{s.kafka.Addr("ROLES")}.Client(s.t, append(options, login)...)
		}
		only := func(err error, refusal error, what string, allowed ...role) {
			if r.isAmong(allowed) {
				require.NoError(s.t, err, "%s: %s", r, what)
			} else {
				require.ErrorIs(s.t, err, refusal, "%s: %s", r, what)
			}
		}
		write := func(topic string) error {
			return client(kgo.DisableIdempotentWrite()).ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte("{}")}).FirstErr()
		}
		read := func(topic string) error { return client(kgo.ConsumeTopics(topic)).PollFetches(ctx).Err() }

		only(write(eventsTopic), kerr.TopicAuthorizationFailed, "write an event", relay, operator)
		only(write(commandsTopic), kerr.TopicAuthorizationFailed, "write a command")
		only(read(commandsTopic), kerr.TopicAuthorizationFailed, "read a command", worker)
		only(read(eventsTopic), kerr.TopicAuthorizationFailed, "read an event", relay, operator, reader)

		_, _, err := client(kgo.TransactionalID("oncepost-relay-of-another-service")).ProducerID(ctx)
		only(err, kerr.TransactionalIDAuthorizationFailed, "fence another relay")
		admin := kadm.NewClient(client())
		_, err = admin.CreateTopic(ctx, 1, 1, nil, "more")
		only(err, kerr.TopicAuthorizationFailed, "create a topic")
		_, err = admin.DeleteTopic(ctx, eventsTopic)
		only(err, kerr.TopicAuthorizationFailed, "delete a topic")
	}
	require.NotEmpty(s.t, s.kafkaDenials(), "the log shows refusals")
}
