-- What each role may do in oncepost's schema. Run it as the migrator after every migration:
--
--   psql "$MIGRATOR_URL" --file grants.sql
--
-- It replaces these roles' rights in one transaction, so running services see no gap.
-- PostgreSQL demands the right to update some column from whoever locks a row. Grants
-- marked "lock" exist for that alone, and name a column that decides as little as possible.
\set ON_ERROR_STOP on
\ir names.sql

begin;
set local search_path = :"schema";

revoke all on all tables in schema :"schema" from :"worker", :"api", :"relay", :"enqueuer", :"operator", :"reader";
revoke all on all functions in schema :"schema" from :"worker", :"api", :"relay", :"enqueuer", :"operator", :"reader";
revoke all on all sequences in schema :"schema" from :"worker", :"api", :"relay", :"enqueuer", :"operator", :"reader";
grant usage on schema :"schema" to :"worker", :"api", :"relay", :"enqueuer", :"operator", :"reader";
grant select on installation to :"worker", :"api", :"relay", :"enqueuer";

-- Enqueuing events. None of these can read or change an event afterwards.
grant insert on outbox to :"enqueuer", :"worker", :"api";
-- Scheduling, moving and cancelling timers.
grant select, insert, update, delete on timer to :"enqueuer", :"worker", :"api";

-- Claiming, replaying and pruning receipts, and recording or cancelling an effect.
grant usage on sequence inbox_batch_id to :"worker", :"api";
grant select, insert, delete on consumer_inbox, inbox_batch to :"worker", :"api";
grant update (refused, results, key_tags, key_checks, key_slots) on inbox_batch to :"worker", :"api";
grant select, insert, update (retention) on consumer_retention to :"worker", :"api";
grant select on consumer_name to :"worker", :"api";
grant insert on effect to :"worker", :"api";
grant execute on function stop_effect, replace_cancelled_effect to :"worker", :"api";
grant select on receipt to :"api";
grant select, insert, delete on open_claim to :"worker", :"api"; -- the SQL function claim
grant update (slot) on consumer_inbox to :"api"; -- lock
-- Pruning keeps a receipt that a quarantined record names.
grant select (consumer, tenant, source, message_id) on quarantine to :"api";

-- Noticing a restore or a copy of the database.
grant select, insert, update on heartbeat to :"worker", :"relay";
grant update (effects_paused_at, effects_paused_for, restore_detected_at, copy_cause) on installation to :"worker", :"relay";
grant insert on audit to :"worker", :"relay";

-- The worker: positions and quarantine.
grant select, insert on consumer_group, consumer_topic to :"worker";
grant select, insert, update on consumer_position, consumer_owner to :"worker";
grant select, insert, update, delete on quarantine to :"worker";
-- It knows the originals of edited records by their digests, and cannot read them.
grant select (record_id, edited_at, consumer, topic, partition, "offset", tenant, source, message_id, stops_repeats, only_this_offset,
    content_digest, headers_digest, payload_hash), update (tenant_after, message_id_after) on quarantine_edit to :"worker";
grant select on consumer_reset to :"worker";
-- The worker as an effect runner.
grant select, delete on effect to :"worker";
grant update (state, due_at, token, claimed_at, attempts, tries, ambiguous_since, declined, answer, finished_at, keep_until, local) on effect to :"worker";
grant select, insert, update, delete on effect_attempt to :"worker";
grant select, insert on effect_restore to :"worker";
grant execute on function add_follow_up_keys to :"worker";
grant select, insert, update, delete on effect_runner to :"worker";
grant select, insert, update (retention) on effect_retention to :"worker";
grant update (effects_alive_at, promoted_at) on installation to :"worker";

-- The relay, in both modes. It cannot write or alter an event's content.
grant select, update (held, hold), delete on outbox to :"relay";
grant select, insert, update, delete on outbox_hold to :"relay";
grant select, update on relay_lease to :"relay";
grant execute on function fire_timers to :"relay";
grant select, insert, delete on outbox_delivery, relay_unsettled to :"relay";
grant update (delivered_at) on outbox_delivery to :"relay"; -- lock
-- It fills the archive, and cannot read the events there.
grant select (delivered_at, delivery, start_byte, size), insert, delete on outbox_archive to :"relay";
grant select, insert, update, delete on outbox_mark to :"relay";
grant select, update (pause_wanted, paused_relay), delete on outbox_republish to :"relay";

-- Looking: status, inspect, audit, list and show. This includes payloads, and the archive of delivered events.
grant select on all tables in schema :"schema" to :"reader", :"operator";

-- Repairing. The operator cannot forge a receipt or enqueue an event, or rewrite the audit trail.
grant insert on audit to :"operator";
grant update on consumer_position to :"operator";
grant update (retry), delete on quarantine to :"operator";
grant delete on outbox to :"operator";
grant update (due_at), delete on timer to :"operator";
grant update (retry_at), delete on outbox_hold to :"operator";
grant update (state, token, due_at, attempts, tries, ambiguous_since, cleared_at, declined, answer) on effect to :"operator";
grant insert on effect_attempt, effect_restore to :"operator";
grant update (effects_paused_at, effects_paused_for, restore_detected_at, promoted_at, resumed_on, resumed_at) on installation to :"operator";
-- oncepost database replace and detach.
grant execute on function store_location, detach_from_original to :"operator";
-- oncepost consumer rename and bind.
grant update (consumer) on consumer_inbox, inbox_batch, quarantine, consumer_owner, consumer_topic to :"operator";
grant delete on consumer_owner to :"operator";
grant insert, update (consumer) on consumer_group to :"operator";
grant insert, update (renamed_to) on consumer_name to :"operator";
grant insert, update (retention), delete on consumer_retention to :"operator";
grant update (at) on last_rename to :"operator";
-- oncepost quarantine edit. With it the operator decides what a handler is given, and each edit is kept.
grant update (value, headers, edits) on quarantine to :"operator";
grant insert, update (consumer, stops_repeats, only_this_offset, key, value_before, headers_before, value_after, headers_after, erased)
    on quarantine_edit to :"operator";
-- oncepost consumer reset and remove.
grant insert, update, delete on consumer_reset to :"operator";
grant update (tenant) on effect to :"operator";
grant delete on consumer_position, consumer_group, consumer_topic, consumer_name, quarantine_edit, heartbeat to :"operator";
-- oncepost outbox republish. It ends a relay's lease that has run out.
grant insert, update, delete on outbox_republish to :"operator";
grant insert, update on outbox_mark to :"operator";
grant update (partitions, offsets, marks) on outbox_delivery to :"operator";
grant update (token) on relay_lease to :"operator";
-- oncepost console, whose role roles.sql makes a member of this one.
grant insert, update, delete on console_repair to :"operator";
-- oncepost erase. The functions only remove. The archive's rows are compressed, so the command has to write them again.
grant execute on function erase_results, erase_quarantined, erase_effects, erase_reasons to :"operator";
grant update (records) on outbox_archive to :"operator";
grant update (erased) on outbox_delivery to :"operator";
grant update (records, erased) on relay_unsettled to :"operator";
-- oncepost prune.
grant delete on consumer_inbox, inbox_batch, outbox_delivery, outbox_archive, outbox_mark, effect, effect_attempt to :"operator";
grant update (partition) on inbox_batch to :"operator"; -- lock
grant update (delivered_at) on outbox_delivery to :"operator"; -- lock

commit;
