-- Written by make database-snapshot. Names in braces are filled in by the test.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA oncepost;


CREATE FUNCTION oncepost.enqueue(topic text, type text, key bytea, value bytea, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers bytea[] DEFAULT NULL::bytea[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000) RETURNS text
    LANGUAGE plpgsql
    AS $_$
declare
    problem text;
    element bytea;
    name    text;
    is_name boolean := true;
    size    bigint := coalesce(octet_length(id), 0) + coalesce(octet_length(type), 0) + coalesce(octet_length(content_type), 0)
        + coalesce(octet_length(key), 0) + coalesce(octet_length(value), 0);
begin
    problem := case
        when topic is null or topic collate "C" !~ '^[A-Za-z0-9._-]{1,249}$' or topic in ('.', '..') then
            format('the topic %L is not a Kafka topic name: 1 to 249 ASCII letters, digits, ".", "_" and "-"', left(topic, 260))
        when coalesce(octet_length(type), 0) not between 1 and 255 then 'the type must be 1 to 255 bytes long'
        when octet_length(id) > 1024 then 'the ID is over the limit of 1024 bytes'
        when octet_length(content_type) > 255 then 'the content type is over the limit of 255 bytes'
        when octet_length(source) > 1024 then 'the source is over the limit of 1024 bytes'
        when trace_parent collate "C" !~ '^([0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2})?$' then 'trace_parent is not a W3C traceparent'
        when cardinality(headers) % 2 <> 0 then 'headers must be pairs: name, value, name, value...'
    end;
    foreach element in array coalesce(headers, '{}') loop
        exit when problem is not null;
        size := size + coalesce(octet_length(element), 0) + 5;
        if is_name then
            name := convert_from(element, 'UTF8');
            problem := case
                when coalesce(octet_length(element), 0) not between 1 and 255 then 'a header''s name must be 1 to 255 bytes long'
                when lower(name collate "C") in ('ce_id', 'ce_source', 'ce_specversion', 'ce_time', 'ce_type', 'content-type') then
                    format('the relay writes the header %L; give the argument instead', name)
            end;
        end if;
        is_name := not is_name;
    end loop;
    if problem is null and size > coalesce(max_bytes, 1000000) then
        problem := format('it is %s bytes long, over the limit of %s; raise max_bytes if the topic takes more', size, coalesce(max_bytes, 1000000));
    end if;
    if problem is not null then
        raise invalid_parameter_value using message = 'outbox: invalid event: ' || problem;
    end if;

    id := coalesce(nullif(id, ''), gen_random_uuid()::text);
    insert into "oncepost".outbox (id, type, topic, key, value, headers, source, content_type, trace_parent)
    values (id, type, topic, key, value, nullif(array(select unnest(headers)), '{}'),
            nullif(source, ''), nullif(content_type, ''), nullif(trace_parent, ''));
    return id;
end $_$;


CREATE FUNCTION oncepost.enqueue(topic text, type text, key text, value text, id text DEFAULT NULL::text, content_type text DEFAULT NULL::text, headers text[] DEFAULT NULL::text[], source text DEFAULT NULL::text, trace_parent text DEFAULT NULL::text, max_bytes integer DEFAULT 1000000) RETURNS text
    LANGUAGE sql
    AS $$
    select "oncepost".enqueue(topic, type, convert_to(key, 'UTF8'), convert_to(value, 'UTF8'), id, content_type,
        array(select convert_to(element, 'UTF8') from unnest(headers) with ordinality h(element, n) order by n),
        source, trace_parent, max_bytes)
$$;


CREATE FUNCTION oncepost.name_lock(name text) RETURNS bigint
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN hashtextextended(('oncepost consumer "oncepost" '::text || name), (0)::bigint);


CREATE FUNCTION oncepost.refuse_old_name() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
    present text;
begin
    -- Waiting could deadlock with the rename, which may need the row just inserted.
    if not pg_try_advisory_xact_lock_shared("oncepost".name_lock(new.consumer)) then
        raise exception 'the consumer name "%" is being changed; try again', new.consumer using errcode = 'lock_not_available';
    end if;
    -- A snapshot from before a rename would not see it. This inserts nothing, takes
    -- no row lock, and gives a serialization failure if the row is newer than the snapshot.
    if current_setting('transaction_isolation') <> 'read committed' then
        insert into "oncepost".last_rename default values on conflict do nothing;
    end if;
    select renamed_to into present from "oncepost".consumer_name where name = new.consumer;
    if present is not null then
        raise exception 'consumer "%" was renamed to "%"; use that name', new.consumer, present
            using errcode = 'object_not_in_prerequisite_state';
    end if;
    return null;
end $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE oncepost.audit (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    subject text NOT NULL,
    reason text NOT NULL
);


ALTER TABLE oncepost.audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME oncepost.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE oncepost.consumer_group (
    consumer_group text NOT NULL COLLATE pg_catalog."C",
    consumer text NOT NULL COLLATE pg_catalog."C"
);


CREATE TABLE oncepost.consumer_inbox (
    batch bigint NOT NULL,
    slot integer NOT NULL,
    consumer text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    source text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    message_id text NOT NULL COLLATE pg_catalog."C",
    payload_hash bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_analyze_scale_factor='0.5');


CREATE TABLE oncepost.consumer_name (
    name text NOT NULL COLLATE pg_catalog."C",
    first_name text NOT NULL COLLATE pg_catalog."C",
    renamed_to text COLLATE pg_catalog."C"
);


CREATE TABLE oncepost.consumer_position (
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    partition integer NOT NULL,
    topic_id uuid NOT NULL,
    consumer_group text NOT NULL,
    start_offset bigint NOT NULL,
    next_offset bigint NOT NULL,
    leader_epoch integer DEFAULT '-1'::integer NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    failures bigint DEFAULT 0 NOT NULL,
    held bigint DEFAULT 0 NOT NULL,
    replay_due boolean DEFAULT false NOT NULL,
    pause_reason text,
    pause_detail text,
    paused_at timestamp with time zone,
    resume_topic_id uuid,
    resume_offset bigint,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    stalled_since timestamp with time zone,
    stalled_next_offset bigint,
    stalled_row bigint,
    stalled_offset bigint,
    stalled_message_id text,
    stalled_cause text,
    CONSTRAINT consumer_position_pause_reason_check CHECK ((pause_reason = ANY (ARRAY['gap'::text, 'truncated'::text, 'topic_recreated'::text, 'compacted'::text, 'unreadable'::text, 'failures'::text, 'too_many_held'::text])))
)
WITH (fillfactor='20');


CREATE TABLE oncepost.consumer_retention (
    consumer text NOT NULL COLLATE pg_catalog."C",
    retention interval NOT NULL,
    CONSTRAINT consumer_retention_retention_check CHECK ((retention > '00:00:00'::interval))
);


CREATE TABLE oncepost.consumer_topic (
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C"
);


CREATE TABLE oncepost.effect (
    key text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    payload bytea,
    inbox_batch bigint,
    inbox_slot integer,
    trace_parent text,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    origin_at timestamp with time zone DEFAULT now() NOT NULL,
    state text DEFAULT 'pending'::text NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    token uuid,
    claimed_at timestamp with time zone,
    attempts integer DEFAULT 0 NOT NULL,
    tries integer DEFAULT 0 NOT NULL,
    ambiguous_since timestamp with time zone,
    cleared_at timestamp with time zone,
    declined boolean,
    answer bytea,
    finished_at timestamp with time zone,
    keep_until timestamp with time zone,
    trace_state text,
    CONSTRAINT effect_check CHECK (((state <> ALL (ARRAY['answered'::text, 'succeeded'::text, 'declined'::text])) OR (declined IS NOT NULL))),
    CONSTRAINT effect_state_check CHECK ((state = ANY (ARRAY['pending'::text, 'running'::text, 'answered'::text, 'unknown'::text, 'succeeded'::text, 'declined'::text])))
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='50000');


CREATE TABLE oncepost.effect_attempt (
    key text NOT NULL COLLATE pg_catalog."C",
    number integer NOT NULL,
    token uuid,
    actor text NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    ended_at timestamp with time zone,
    outcome text,
    detail text,
    fenced boolean DEFAULT false NOT NULL
);


CREATE TABLE oncepost.effect_restore (
    detected_at timestamp with time zone NOT NULL,
    lost_from timestamp with time zone NOT NULL,
    resumed_at timestamp with time zone DEFAULT now() NOT NULL
);


CREATE TABLE oncepost.effect_retention (
    kind text NOT NULL COLLATE pg_catalog."C",
    retention interval NOT NULL
);


CREATE TABLE oncepost.inbox_batch (
    id bigint NOT NULL,
    received_at timestamp with time zone DEFAULT now() NOT NULL,
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text,
    partition integer,
    offsets bigint[],
    refused boolean[] NOT NULL,
    results bytea[] NOT NULL,
    content_hash bytea,
    caller text COLLATE pg_catalog."C",
    credentials bigint[]
);
ALTER TABLE ONLY oncepost.inbox_batch ALTER COLUMN offsets SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.inbox_batch ALTER COLUMN results SET STORAGE EXTERNAL;


CREATE SEQUENCE oncepost.inbox_batch_id
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


CREATE TABLE oncepost.installation (
    only_row boolean DEFAULT true NOT NULL,
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    version integer NOT NULL,
    compatible_with integer NOT NULL,
    effects_paused_at timestamp with time zone,
    effects_paused_for text,
    restore_detected_at timestamp with time zone,
    effects_alive_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT installation_only_row_check CHECK (only_row)
);


CREATE TABLE oncepost.last_rename (
    only_row boolean DEFAULT true NOT NULL,
    at timestamp with time zone,
    CONSTRAINT last_rename_only_row_check CHECK (only_row)
);


CREATE TABLE oncepost.oncepost_migration (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);


ALTER TABLE oncepost.oncepost_migration ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME oncepost.oncepost_migration_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE oncepost.outbox (
    seq bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    inbox_batch bigint,
    hold bigint,
    inbox_slot integer,
    held boolean DEFAULT false NOT NULL,
    id text NOT NULL,
    type text NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    key bytea,
    value bytea,
    headers bytea[],
    source text,
    content_type text,
    trace_parent text
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='50000', vacuum_truncate='false');


CREATE TABLE oncepost.outbox_delivery (
    delivered_at timestamp with time zone DEFAULT now() NOT NULL,
    id bigint NOT NULL,
    event_ids text[] NOT NULL,
    topics text[] NOT NULL,
    partitions integer[] NOT NULL,
    offsets bigint[] NOT NULL,
    inbox_batches bigint[] NOT NULL,
    inbox_slots integer[] NOT NULL
);
ALTER TABLE ONLY oncepost.outbox_delivery ALTER COLUMN event_ids SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.outbox_delivery ALTER COLUMN topics SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.outbox_delivery ALTER COLUMN partitions SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.outbox_delivery ALTER COLUMN offsets SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.outbox_delivery ALTER COLUMN inbox_batches SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.outbox_delivery ALTER COLUMN inbox_slots SET STORAGE EXTERNAL;


ALTER TABLE oncepost.outbox_delivery ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME oncepost.outbox_delivery_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE oncepost.outbox_hold (
    id bigint NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL,
    key_hash bytea,
    reason text NOT NULL,
    held_at timestamp with time zone DEFAULT now() NOT NULL,
    failures integer DEFAULT 1 NOT NULL,
    retry_at timestamp with time zone DEFAULT (now() + '00:00:01'::interval) NOT NULL,
    sender uuid,
    CONSTRAINT outbox_hold_check CHECK (((key_hash IS NOT NULL) = (scope = 'key'::text))),
    CONSTRAINT outbox_hold_scope_check CHECK ((scope = ANY (ARRAY['topic'::text, 'key'::text, 'event'::text])))
);


ALTER TABLE oncepost.outbox_hold ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME oncepost.outbox_hold_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


ALTER TABLE oncepost.outbox ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME oncepost.outbox_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE oncepost.quarantine (
    id bigint NOT NULL,
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    partition integer NOT NULL,
    topic_id uuid NOT NULL,
    "offset" bigint NOT NULL,
    leader_epoch integer NOT NULL,
    key bytea,
    value bytea,
    headers bytea[] NOT NULL,
    timestamp_ms bigint NOT NULL,
    tenant text COLLATE pg_catalog."C",
    source text COLLATE pg_catalog."C",
    message_id text COLLATE pg_catalog."C",
    reason text NOT NULL,
    cause text NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    holds bytea,
    retry boolean DEFAULT false NOT NULL,
    quarantined_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT quarantine_reason_check CHECK ((reason = ANY (ARRAY['no_identity'::text, 'undecodable'::text, 'conflict'::text, 'failed'::text, 'held'::text])))
);


ALTER TABLE oncepost.quarantine ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME oncepost.quarantine_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE VIEW oncepost.receipt AS
 SELECT i.consumer,
    i.tenant,
    i.source,
    i.message_id,
    i.payload_hash,
    i.batch,
    i.slot,
    b.received_at,
    b.topic,
    b.partition,
    b.offsets[i.slot] AS "offset",
    COALESCE(b.refused[i.slot], false) AS refused,
    b.results[i.slot] AS result
   FROM (oncepost.consumer_inbox i
     LEFT JOIN oncepost.inbox_batch b ON ((b.id = i.batch)));


CREATE TABLE oncepost.relay_lease (
    only_row boolean DEFAULT true NOT NULL,
    token uuid,
    holder text,
    acquired_at timestamp with time zone,
    expires_at timestamp with time zone,
    server_started_at timestamp with time zone,
    delivery_retention interval DEFAULT '7 days'::interval NOT NULL,
    transactional boolean DEFAULT false NOT NULL,
    CONSTRAINT relay_lease_only_row_check CHECK (only_row)
);


CREATE TABLE oncepost.relay_unsettled (
    only_row boolean DEFAULT true NOT NULL,
    marker uuid NOT NULL,
    held boolean NOT NULL,
    seqs bigint[] NOT NULL,
    event_ids text[] NOT NULL,
    topics text[] NOT NULL,
    partitions integer[] NOT NULL,
    offsets bigint[] NOT NULL,
    inbox_batches bigint[] NOT NULL,
    inbox_slots integer[] NOT NULL,
    CONSTRAINT relay_unsettled_only_row_check CHECK (only_row)
);
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN seqs SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN event_ids SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN topics SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN partitions SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN offsets SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN inbox_batches SET STORAGE EXTERNAL;
ALTER TABLE ONLY oncepost.relay_unsettled ALTER COLUMN inbox_slots SET STORAGE EXTERNAL;


CREATE TABLE public.done (
    seq bigint NOT NULL,
    what text NOT NULL
);


ALTER TABLE public.done ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.done_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


INSERT INTO oncepost.audit (id, at, actor, action, subject, reason) OVERRIDING SYSTEM VALUE VALUES (1, '2026-12-29 22:20:59.820622+00', 'operator', 'effect pause', 'all effects', 'a drill');
INSERT INTO oncepost.audit (id, at, actor, action, subject, reason) OVERRIDING SYSTEM VALUE VALUES (2, '2026-12-29 22:20:59.824138+00', 'operator', 'effect resume', 'all effects', 'a drill');


INSERT INTO oncepost.consumer_group (consumer_group, consumer) VALUES ('{group}', 'shop');


INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (2, 1, 'shop', 'default', '/till', 'applied', '\x1f84fe09bff1c03e4fce1c5c457420f1328ba1c23983bf96517778cedd37d80e');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (2, 2, 'shop', 'default', '/till', 'refused', '\x69129ce44fc653b9e9d591f58429d56af6ea560f4d61e5c1a82666f2e93f4674');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 3, 'shop', 'default', '/till', 'answered', '\x9633cebe800c6737398f01ce35bf301c338a55e9b8933eb79729f087cc5134a7');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 6, 'shop', 'default', '/till', 'declined', '\xcb1fc2fab5c4628dde0754ae51f3c4fbf0f10a23475af1e9935a636706ef8aaa');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 1, 'shop', 'default', '/till', 'pending', '\x512c5f0761bd0ae3ac60db3c4a40f7856b6de79d85ef25e162daa0dcbdc68dbf');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 2, 'shop', 'default', '/till', 'running', '\x10b1ddc3a5912765603df2fc60ba1ac3fdc3438a7d1c016cebe2476385531e40');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 5, 'shop', 'default', '/till', 'succeeded', '\x5aa5e790b893b95729804cb9ff186e7b3ca15fc46ce7527c542a653de8bb5295');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 4, 'shop', 'default', '/till', 'unknown', '\xa582a4fd50fa5f2f0703ac79d56bc06fff0717060d63db7e08f129a4470346d2');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (5, 1, 'shop', 'acme', '', 'key-1', '\xaccc83242c9d222939417ee6fcf01b984dc8e967a901166ce4ce994d300b8b40');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (6, 1, 'checkout', 'default', '', 'key-1', '\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855');


INSERT INTO oncepost.consumer_name (name, first_name, renamed_to) VALUES ('till', 'till', 'checkout');
INSERT INTO oncepost.consumer_name (name, first_name, renamed_to) VALUES ('checkout', 'till', NULL);


INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('shop', '{commands}', 0, '{commands-id}', '{group}', 0, 13, 0, 0, 0, 4, false, NULL, NULL, NULL, NULL, NULL, '2026-12-29 22:21:00.083091+00', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 0, 'b00b9c08-6b1b-40fc-9769-c3f1f2855ca3', 'paused', 0, 0, -1, 0, 0, 0, false, 'gap', 'a drill', '2026-12-29 22:21:00.206131+00', 'b00b9c08-6b1b-40fc-9769-c3f1f2855ca3', 10, '2026-12-29 22:21:00.206131+00', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 1, '2f6bd6de-e485-4434-b179-1be8cbde07ff', 'paused', 0, 0, -1, 0, 0, 0, false, 'truncated', 'a drill', '2026-12-29 22:21:00.210863+00', '2f6bd6de-e485-4434-b179-1be8cbde07ff', 10, '2026-12-29 22:21:00.210863+00', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 2, 'a4d39a7d-258d-4e30-bd5e-15f5c9f19398', 'paused', 0, 0, -1, 0, 0, 0, false, 'topic_recreated', 'a drill', '2026-12-29 22:21:00.217443+00', 'a4d39a7d-258d-4e30-bd5e-15f5c9f19398', 10, '2026-12-29 22:21:00.217443+00', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 3, 'e3ede92b-0d95-41e0-aa61-9e876945c6ed', 'paused', 0, 0, -1, 0, 0, 0, false, 'compacted', 'a drill', '2026-12-29 22:21:00.223257+00', 'e3ede92b-0d95-41e0-aa61-9e876945c6ed', 10, '2026-12-29 22:21:00.223257+00', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 4, 'f1eea606-88ad-4e9a-8543-e6fa9937ad71', 'paused', 0, 0, -1, 0, 0, 0, false, 'unreadable', 'a drill', '2026-12-29 22:21:00.227074+00', 'f1eea606-88ad-4e9a-8543-e6fa9937ad71', 10, '2026-12-29 22:21:00.227074+00', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 5, 'a811aa91-d459-4068-8e58-7f7b60176e73', 'paused', 0, 0, -1, 0, 0, 0, false, 'failures', 'a drill', '2026-12-29 22:21:00.229883+00', 'a811aa91-d459-4068-8e58-7f7b60176e73', 10, '2026-12-29 22:21:00.229883+00', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 6, '55d79434-b5ef-4b35-8d29-44f95fb410cc', 'paused', 0, 0, -1, 0, 0, 0, false, 'too_many_held', 'a drill', '2026-12-29 22:21:00.234143+00', '55d79434-b5ef-4b35-8d29-44f95fb410cc', 10, '2026-12-29 22:21:00.234143+00', NULL, NULL, NULL, NULL, NULL, NULL);


INSERT INTO oncepost.consumer_retention (consumer, retention) VALUES ('shop', '876000:00:00');
INSERT INTO oncepost.consumer_retention (consumer, retention) VALUES ('checkout', '876000:00:00');


INSERT INTO oncepost.consumer_topic (consumer, topic) VALUES ('shop', '{commands}');


INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('4f37dca6-83ec-8e8d-858d-2b732285cc3a', 'pending', '\x70656e64696e67', 4, 1, NULL, '2026-12-29 22:21:00.083091+00', '2026-12-29 22:20:59.829+00', 'pending', '2026-12-29 22:21:00.083091+00', NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('64f0b54b-510c-8bdd-adce-cf8faf98b885', 'unknown', '\x756e6b6e6f776e', 4, 4, NULL, '2026-12-29 22:21:00.083091+00', '2026-12-29 22:20:59.829+00', 'unknown', '2026-12-29 22:21:00.505633+00', NULL, '2026-12-29 22:21:00.49022+00', 1, 1, '2026-12-29 22:21:00.49022+00', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('eb84127e-ce52-85ea-a364-5e0311d2dd80', 'declined', '\x6465636c696e6564', 4, 6, NULL, '2026-12-29 22:21:00.083091+00', '2026-12-29 22:20:59.829+00', 'declined', '2026-12-29 22:21:15.49022+00', '9fff9e7c-4aec-4cdf-b7b9-fff90ca2c771', '2026-12-29 22:21:00.49022+00', 1, 1, NULL, NULL, true, '\x6f6c6420616e73776572', '2026-12-29 22:21:00.508504+00', '2126-12-05 22:21:00.508504+00', NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('ce36632a-a417-8d23-a850-0359a7d6772f', 'succeeded', '\x737563636565646564', 4, 5, NULL, '2026-12-29 22:21:00.083091+00', '2026-12-29 22:20:59.829+00', 'succeeded', '2026-12-29 22:21:15.49022+00', '9fff9e7c-4aec-4cdf-b7b9-fff90ca2c771', '2026-12-29 22:21:00.49022+00', 1, 1, NULL, NULL, false, '\x6f6c6420616e73776572', '2026-12-29 22:21:00.515349+00', '2126-12-05 22:21:00.515349+00', NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('7c314c90-311e-8822-8085-bd52ed3452b1', 'answered', '\x616e737765726564', 4, 3, NULL, '2026-12-29 22:21:00.083091+00', '2026-12-29 22:20:59.829+00', 'answered', '2026-12-29 22:21:01.44062+00', NULL, '2026-12-29 22:21:00.49022+00', 1, 1, '2026-12-29 22:21:00.49022+00', NULL, false, '\x6f6c6420616e73776572', NULL, NULL, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('575e739c-2980-874f-ac12-0d15036babf4', 'running', '\x72756e6e696e67', 4, 2, NULL, '2026-12-29 22:21:00.083091+00', '2026-12-29 22:20:59.829+00', 'running', '2026-12-29 22:21:15.650997+00', 'a1525c06-5671-485e-a843-d5d17b755bc5', '2026-12-29 22:21:00.650997+00', 1, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL);


INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('64f0b54b-510c-8bdd-adce-cf8faf98b885', 1, '9fff9e7c-4aec-4cdf-b7b9-fff90ca2c771', 'runner', '2026-12-29 22:21:00.49022+00', '2026-12-29 22:21:00.505633+00', 'unknown', 'call: the reply was lost; the call may have landed, and it is not safe to repeat', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('eb84127e-ce52-85ea-a364-5e0311d2dd80', 1, '9fff9e7c-4aec-4cdf-b7b9-fff90ca2c771', 'runner', '2026-12-29 22:21:00.49022+00', '2026-12-29 22:21:00.52895+00', 'declined', 'call: declined', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('ce36632a-a417-8d23-a850-0359a7d6772f', 1, '9fff9e7c-4aec-4cdf-b7b9-fff90ca2c771', 'runner', '2026-12-29 22:21:00.49022+00', '2026-12-29 22:21:00.530314+00', 'succeeded', 'call: succeeded', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('7c314c90-311e-8822-8085-bd52ed3452b1', 1, '9fff9e7c-4aec-4cdf-b7b9-fff90ca2c771', 'runner', '2026-12-29 22:21:00.49022+00', '2026-12-29 22:21:00.537854+00', 'follow_up_failed', 'call: succeeded; follow-up: the follow-up has a bug', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('575e739c-2980-874f-ac12-0d15036babf4', 1, 'a1525c06-5671-485e-a843-d5d17b755bc5', 'runner', '2026-12-29 22:21:00.650997+00', NULL, NULL, NULL, false);


INSERT INTO oncepost.effect_restore (detected_at, lost_from, resumed_at) VALUES ('2026-12-29 22:20:59.820622+00', '2026-12-29 22:20:59.589536+00', '2026-12-29 22:20:59.824138+00');


INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('answered', '876000:00:00');
INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('declined', '876000:00:00');
INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('succeeded', '876000:00:00');
INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('unknown', '876000:00:00');
INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('running', '876000:00:00');


INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results, content_hash, caller, credentials) VALUES (2, '2026-12-29 22:21:00.059139+00', 'shop', '{commands}', 0, '{0,1}', '{f,t}', '{NULL,"\\x6e6f"}', '\x', NULL, NULL);
INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results, content_hash, caller, credentials) VALUES (4, '2026-12-29 22:21:00.083091+00', 'shop', '{commands}', 0, '{7,8,9,10,11,12}', '{f,f,f,f,f,f}', '{NULL,NULL,NULL,NULL,NULL,NULL}', '\x', NULL, NULL);
INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results, content_hash, caller, credentials) VALUES (5, '2026-12-29 22:21:00.162555+00', 'shop', NULL, NULL, NULL, '{f}', '{"\\x74686520666972737420616e73776572"}', '\xaccc83242c9d222939417ee6fcf01b984dc8e967a901166ce4ce994d300b8b40', NULL, NULL);
INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results, content_hash, caller, credentials) VALUES (6, '2026-12-29 22:21:00.168302+00', 'checkout', NULL, NULL, NULL, '{f}', '{NULL}', '\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855', NULL, NULL);


INSERT INTO oncepost.installation (only_row, id, version, compatible_with, effects_paused_at, effects_paused_for, restore_detected_at, effects_alive_at) VALUES (true, 'bda58d58-29f0-4517-85f3-6408e084b7e1', 2, 1, NULL, NULL, NULL, '2026-12-29 22:20:59.589536+00');


INSERT INTO oncepost.last_rename (only_row, at) VALUES (true, '2026-12-29 22:21:00.183666+00');


INSERT INTO oncepost.oncepost_migration (id, version_id, is_applied, tstamp) VALUES (1, 0, true, '2026-12-29 22:20:59.57361');
INSERT INTO oncepost.oncepost_migration (id, version_id, is_applied, tstamp) VALUES (2, 1, true, '2026-12-29 22:20:59.589536');
INSERT INTO oncepost.oncepost_migration (id, version_id, is_applied, tstamp) VALUES (3, 2, true, '2026-12-29 22:20:59.761761');


INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (10, '2026-12-29 22:21:00.240432+00', NULL, 1, NULL, true, 'c71928f5-3fc6-43cd-a218-e4ccd0e45177', 'Lost', '{missing}', NULL, '\x7b7d', '{"\\x61","\\x62","\\x6e756c6c",NULL}', '/shop', NULL, NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (11, '2026-12-29 22:21:00.240432+00', NULL, 2, NULL, true, '34e6a3e5-1aba-4ca6-a20f-a9953d6b71d7', 'Large', '{small}', '\x6b', '\x35364c41414f595a554157484f49354e51324c46344a4137534e574f4a4c533746524d564e474949454d5355324c56354a445a57454f424144333357504f36534b375351344d54525846565955483755345a344c4c4a365052504c4941475651364e3534494946424c585034424f4545424f34415a35424b45474341565a4b41464e4d3235503258414d4e485432334d414a454d51335149535450425a4a4d34413337584c52484952545853434c514b533351474557414c52575a4a4b32455243544336485547583656423355574c3455574646584854414f433437414b515434494c584a4856423359485546574b36334251464c5857514644434153524e4d4b4450464c49364548505743414b59335a485a52584e494d51413758545735354f5853444a4643514b4647504344334d364a4e5342445a434d49434d565550464450355548413651443337465254324352485a544b4c4636425657324a4448414432594a59345133584f37595847434355424636565a494e50415044504147474a52454f514e3754344d514c5342354d33583358334750454a5158575444595434553257364c5358494e5744544433424d36594e3556563233375a584c593633374d514a485932493357465557424a584d333759465045575052353651443556533345375349553642364d4a4a4c554946444c4c3644505549334d353332554b534955574541434e5a4544504c434a54344f324c58563352324b5635504d555a4c4855373557514c36475044444c484d584757345a4e585946454c4b4c4c503737574d515047475a4c51555449524a343347444a513637554a4b48474748474d4653564e445733424342464450504d564152325945444c444c54524e34354337594547544251575643424d59463237435a36594744363242545a50415a574a4c335037414d5447433249563343375944374450535a474a4a534559454a3437475849375755324551514f5036374e5a374d32554b4f49594a3241335941555a5941344137524152584f325052525346455442464f4e44514732544b4c55355544544a4f36344d4c375737374343534b525a533343513452594d4a32583655464d413655465643324457535534515a4c4f4a504d4f5436374155364534514653594448504d50534a475150484b454834485949364c5a515832344e4e45485950484f4c35594f5848365a3547535154465856415a5a545051454c48414c4d583535334b58465a544542324349364d574a4334423349575042363544325747485a4a594157595244364353594c534346494a37584c45375341365a3743503545484d4c5846483354564b49364f43474b52454d364d51535556584f3235375234594b5652524356464f51555948345a4f4f4f59413447593246524e544c47364f4b3242545055424a34453755543548464d4f', NULL, '/shop', NULL, NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (12, '2026-12-29 22:21:00.240432+00', NULL, 3, NULL, true, '07d086fb-e78d-4371-97fa-3536ccf84038', 'Large', '{small}', NULL, '\x35364c41414f595a554157484f49354e51324c46344a4137534e574f4a4c533746524d564e474949454d5355324c56354a445a57454f424144333357504f36534b375351344d54525846565955483755345a344c4c4a365052504c4941475651364e3534494946424c585034424f4545424f34415a35424b45474341565a4b41464e4d3235503258414d4e485432334d414a454d51335149535450425a4a4d34413337584c52484952545853434c514b533351474557414c52575a4a4b32455243544336485547583656423355574c3455574646584854414f433437414b515434494c584a4856423359485546574b36334251464c5857514644434153524e4d4b4450464c49364548505743414b59335a485a52584e494d51413758545735354f5853444a4643514b4647504344334d364a4e5342445a434d49434d565550464450355548413651443337465254324352485a544b4c4636425657324a4448414432594a59345133584f37595847434355424636565a494e50415044504147474a52454f514e3754344d514c5342354d33583358334750454a5158575444595434553257364c5358494e5744544433424d36594e3556563233375a584c593633374d514a485932493357465557424a584d333759465045575052353651443556533345375349553642364d4a4a4c554946444c4c3644505549334d353332554b534955574541434e5a4544504c434a54344f324c58563352324b5635504d555a4c4855373557514c36475044444c484d584757345a4e585946454c4b4c4c503737574d515047475a4c51555449524a343347444a513637554a4b48474748474d4653564e445733424342464450504d564152325945444c444c54524e34354337594547544251575643424d59463237435a36594744363242545a50415a574a4c335037414d5447433249563343375944374450535a474a4a534559454a3437475849375755324551514f5036374e5a374d32554b4f49594a3241335941555a5941344137524152584f325052525346455442464f4e44514732544b4c55355544544a4f36344d4c375737374343534b525a533343513452594d4a32583655464d413655465643324457535534515a4c4f4a504d4f5436374155364534514653594448504d50534a475150484b454834485949364c5a515832344e4e45485950484f4c35594f5848365a3547535154465856415a5a545051454c48414c4d583535334b58465a544542324349364d574a4334423349575042363544325747485a4a594157595244364353594c534346494a37584c45375341365a3743503545484d4c5846483354564b49364f43474b52454d364d51535556584f3235375234594b5652524356464f51555948345a4f4f4f59413447593246524e544c47364f4b3242545055424a34453755543548464d4f', NULL, '/shop', NULL, NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (13, '2026-12-29 22:21:00.508504+00', 4, NULL, 6, false, '9b3ac5b9-a59b-875a-821d-279fb812eb37', 'Done', '{events}', '\x6b', '\x656666656374206465636c696e65643a206f6c6420616e73776572', NULL, '/shop', 'text/plain', NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (14, '2026-12-29 22:21:00.515349+00', 4, NULL, 5, false, '97f2a996-115b-8668-b273-9d3e8f4b4d31', 'Done', '{events}', '\x6b', '\x656666656374207375636365656465643a206f6c6420616e73776572', NULL, '/shop', 'text/plain', NULL);


INSERT INTO oncepost.outbox_delivery (delivered_at, id, event_ids, topics, partitions, offsets, inbox_batches, inbox_slots) OVERRIDING SYSTEM VALUE VALUES ('2026-12-29 22:21:00.406923+00', 1, '{a4cb28ee-368b-8385-87d1-efd6f00660bc,66dc46f8-a70f-81b5-a26f-e2f65f4eef0c,1cee2a39-8f4e-86c5-b720-5d1d50c25a0e,ae2f8414-0255-8431-8679-29b307dc7f2f,16b1af6d-69bd-8dfa-be3c-7c33b7259927,15daf873-8383-8cc6-97e7-5eb4dd104af6,a30f7ed6-b2aa-8c8f-a642-16ed3ba395c3,e75d8bf6-548c-83db-9ba3-6624f3a5e7b0,f1097e65-5387-80c3-999f-7ce5e1af3f78}', '{{events},{events},{events},{events},{events},{events},{events},{events},{events}}', '{0,0,0,0,0,0,0,0,0}', '{0,1,2,3,4,5,6,7,8}', '{2,2,4,4,4,4,4,4,5}', '{1,2,1,2,3,4,5,6,1}');


INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender) OVERRIDING SYSTEM VALUE VALUES (1, '{missing}', 'topic', NULL, 'the topic does not exist; create it: UNKNOWN_TOPIC_OR_PARTITION: This server does not host this topic-partition.', '2026-12-29 22:21:00.374938+00', 1, '2026-12-29 22:21:01.374938+00', NULL);
INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender) OVERRIDING SYSTEM VALUE VALUES (2, '{small}', 'key', '\x8254c329a92850f6d539dd376f4816ee2764517da5e0235514af433164480d7a', 'the event is too large, at about 1247 bytes; raise the topic''s max.message.bytes: MESSAGE_TOO_LARGE: The request included a message larger than the max message size the server will accept (uncompressed_bytes=1208, compressed_bytes=1208)', '2026-12-29 22:21:00.374938+00', 1, '2026-12-29 22:21:01.374938+00', NULL);
INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender) OVERRIDING SYSTEM VALUE VALUES (3, '{small}', 'event', NULL, 'the event is too large, at about 1246 bytes; raise the topic''s max.message.bytes: MESSAGE_TOO_LARGE: The request included a message larger than the max message size the server will accept (uncompressed_bytes=1207, compressed_bytes=1207)', '2026-12-29 22:21:00.374938+00', 1, '2026-12-29 22:21:01.374938+00', NULL);


INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at) OVERRIDING SYSTEM VALUE VALUES (1, 'shop', '{commands}', 0, '{commands-id}', 2, 0, '\x61', '\x7b22616d6f756e74223a2033317d', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x6170706c696564","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798582859829, 'default', '/till', 'applied', 'conflict', 'its identity was already used for other content', 0, NULL, false, '2026-12-29 22:21:00.059139+00');
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at) OVERRIDING SYSTEM VALUE VALUES (2, 'shop', '{commands}', 0, '{commands-id}', 3, 0, '\x62', '\x7b7d', '{}', 1798582859829, NULL, '', NULL, 'no_identity', 'header "ce_id" is missing', 0, '\x3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d', false, '2026-12-29 22:21:00.059139+00');
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at) OVERRIDING SYSTEM VALUE VALUES (3, 'shop', '{commands}', 0, '{commands-id}', 4, 0, '\x62', '\x00ff', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x756e6465636f6461626c65","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798582859829, 'default', '/till', 'undecodable', 'undecodable', 'jsontext: invalid character ''\x00'' at start of value', 0, '\x3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d', false, '2026-12-29 22:21:00.059139+00');
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at) OVERRIDING SYSTEM VALUE VALUES (4, 'shop', '{commands}', 0, '{commands-id}', 5, 0, '\x63', '\x7b226661696c223a20747275657d', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x6661696c6564","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798582859829, 'default', '/till', 'failed', 'failed', 'the handler has a bug', 1, '\x2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6', false, '2026-12-29 22:21:00.083091+00');
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at) OVERRIDING SYSTEM VALUE VALUES (5, 'shop', '{commands}', 0, '{commands-id}', 6, 0, '\x63', '\x7b7d', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x68656c64","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798582859829, 'default', '/till', 'held', 'held', 'an earlier message of its key is in quarantine', 0, '\x2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6', false, '2026-12-29 22:21:00.083091+00');


INSERT INTO oncepost.relay_lease (only_row, token, holder, acquired_at, expires_at, server_started_at, delivery_retention, transactional) VALUES (true, 'f00d216f-f04b-4c21-90a8-d84989d8c604', 'relay', '2026-12-29 22:21:00.612584+00', '2026-12-29 22:21:05.612584+00', '2026-12-29 22:20:59.162365+00', '876000:00:00', false);


INSERT INTO oncepost.relay_unsettled (only_row, marker, held, seqs, event_ids, topics, partitions, offsets, inbox_batches, inbox_slots) VALUES (true, '91d7f2c9-9911-4807-b7d8-83b730f10d50', false, '{13}', '{9b3ac5b9-a59b-875a-821d-279fb812eb37}', '{{events}}', '{0}', '{100}', '{0}', '{0}');


INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (3, 'message applied');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (4, 'message refused');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (5, 'message pending');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (6, 'message running');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (7, 'message answered');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (8, 'message unknown');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (9, 'message succeeded');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (10, 'message declined');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (11, 'request key-1');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (12, 'effect declined: old answer');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (13, 'effect succeeded: old answer');


SELECT pg_catalog.setval('oncepost.audit_id_seq', 2, true);


SELECT pg_catalog.setval('oncepost.inbox_batch_id', 6, true);


SELECT pg_catalog.setval('oncepost.oncepost_migration_id_seq', 3, true);


SELECT pg_catalog.setval('oncepost.outbox_delivery_id_seq', 1, true);


SELECT pg_catalog.setval('oncepost.outbox_hold_id_seq', 3, true);


SELECT pg_catalog.setval('oncepost.outbox_seq_seq', 14, true);


SELECT pg_catalog.setval('oncepost.quarantine_id_seq', 5, true);


SELECT pg_catalog.setval('public.done_seq_seq', 13, true);


ALTER TABLE ONLY oncepost.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);


ALTER TABLE ONLY oncepost.consumer_group
    ADD CONSTRAINT consumer_group_pkey PRIMARY KEY (consumer_group);


ALTER TABLE ONLY oncepost.consumer_inbox
    ADD CONSTRAINT consumer_inbox_pkey PRIMARY KEY (message_id, consumer, tenant, source);


ALTER TABLE ONLY oncepost.consumer_name
    ADD CONSTRAINT consumer_name_pkey PRIMARY KEY (name);


ALTER TABLE ONLY oncepost.consumer_position
    ADD CONSTRAINT consumer_position_pkey PRIMARY KEY (consumer, topic, partition);


ALTER TABLE ONLY oncepost.consumer_retention
    ADD CONSTRAINT consumer_retention_pkey PRIMARY KEY (consumer);


ALTER TABLE ONLY oncepost.consumer_topic
    ADD CONSTRAINT consumer_topic_pkey PRIMARY KEY (consumer, topic);


ALTER TABLE ONLY oncepost.effect_attempt
    ADD CONSTRAINT effect_attempt_pkey PRIMARY KEY (key, number);


ALTER TABLE ONLY oncepost.effect
    ADD CONSTRAINT effect_pkey PRIMARY KEY (key);


ALTER TABLE ONLY oncepost.effect_restore
    ADD CONSTRAINT effect_restore_pkey PRIMARY KEY (resumed_at);


ALTER TABLE ONLY oncepost.effect_retention
    ADD CONSTRAINT effect_retention_pkey PRIMARY KEY (kind);


ALTER TABLE ONLY oncepost.inbox_batch
    ADD CONSTRAINT inbox_batch_pkey PRIMARY KEY (id);


ALTER TABLE ONLY oncepost.installation
    ADD CONSTRAINT installation_pkey PRIMARY KEY (only_row);


ALTER TABLE ONLY oncepost.last_rename
    ADD CONSTRAINT last_rename_pkey PRIMARY KEY (only_row);


ALTER TABLE ONLY oncepost.oncepost_migration
    ADD CONSTRAINT oncepost_migration_pkey PRIMARY KEY (id);


ALTER TABLE ONLY oncepost.outbox_delivery
    ADD CONSTRAINT outbox_delivery_pkey PRIMARY KEY (delivered_at, id);


ALTER TABLE ONLY oncepost.outbox_hold
    ADD CONSTRAINT outbox_hold_pkey PRIMARY KEY (id);


ALTER TABLE ONLY oncepost.outbox_hold
    ADD CONSTRAINT outbox_hold_topic_key_hash_key UNIQUE (topic, key_hash);


ALTER TABLE ONLY oncepost.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (held, seq);


ALTER TABLE ONLY oncepost.quarantine
    ADD CONSTRAINT quarantine_consumer_topic_partition_offset_topic_id_leader__key UNIQUE (consumer, topic, partition, "offset", topic_id, leader_epoch);


ALTER TABLE ONLY oncepost.quarantine
    ADD CONSTRAINT quarantine_pkey PRIMARY KEY (id);


ALTER TABLE ONLY oncepost.relay_lease
    ADD CONSTRAINT relay_lease_pkey PRIMARY KEY (only_row);


ALTER TABLE ONLY oncepost.relay_lease
    ADD CONSTRAINT relay_lease_token_key UNIQUE (token);


ALTER TABLE ONLY oncepost.relay_unsettled
    ADD CONSTRAINT relay_unsettled_pkey PRIMARY KEY (only_row);


CREATE INDEX consumer_inbox_batch_idx ON oncepost.consumer_inbox USING btree (batch);


CREATE INDEX effect_inbox_batch_inbox_slot_idx ON oncepost.effect USING btree (inbox_batch, inbox_slot) WHERE (inbox_batch IS NOT NULL);


CREATE INDEX effect_keep_until_idx ON oncepost.effect USING btree (keep_until) WHERE (keep_until IS NOT NULL);


CREATE INDEX effect_kind_due_at_idx ON oncepost.effect USING btree (kind, due_at) WHERE (state = ANY (ARRAY['pending'::text, 'running'::text, 'answered'::text]));


CREATE INDEX effect_state_created_at_idx ON oncepost.effect USING btree (state, created_at);


CREATE INDEX inbox_batch_consumer_received_at_id_idx ON oncepost.inbox_batch USING btree (consumer, received_at, id);


CREATE INDEX outbox_delivery_inbox_batches_idx ON oncepost.outbox_delivery USING gin (inbox_batches);


CREATE INDEX outbox_hold_retry_at_idx ON oncepost.outbox_hold USING btree (retry_at);


CREATE INDEX outbox_hold_seq_idx ON oncepost.outbox USING btree (hold, seq) WHERE (hold IS NOT NULL);


CREATE UNIQUE INDEX outbox_hold_topic_idx ON oncepost.outbox_hold USING btree (topic) WHERE (scope = 'topic'::text);


CREATE INDEX quarantine_consumer_topic_partition_holds_id_idx ON oncepost.quarantine USING btree (consumer, topic, partition, holds, id) WHERE (holds IS NOT NULL);


CREATE INDEX quarantine_consumer_topic_partition_holds_id_idx1 ON oncepost.quarantine USING btree (consumer, topic, partition, holds, id) WHERE ((holds IS NOT NULL) AND (reason = 'failed'::text) AND (NOT retry));


CREATE INDEX quarantine_consumer_topic_partition_id_idx ON oncepost.quarantine USING btree (consumer, topic, partition, id) WHERE (retry OR (reason = 'held'::text));


CREATE INDEX quarantine_message_id_idx ON oncepost.quarantine USING btree (message_id) WHERE (message_id IS NOT NULL);


CREATE TRIGGER refuse_old_name AFTER INSERT ON oncepost.consumer_inbox FOR EACH ROW WHEN ((new.slot = 1)) EXECUTE FUNCTION oncepost.refuse_old_name();


CREATE TRIGGER refuse_old_name AFTER INSERT ON oncepost.consumer_position FOR EACH ROW EXECUTE FUNCTION oncepost.refuse_old_name();


