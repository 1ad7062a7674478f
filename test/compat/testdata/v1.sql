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
    CONSTRAINT consumer_position_pause_reason_check CHECK ((pause_reason = ANY (ARRAY['gap'::text, 'truncated'::text, 'topic_recreated'::text, 'compacted'::text, 'unreadable'::text, 'failures'::text, 'too_many_held'::text])))
)
WITH (fillfactor='20');


CREATE TABLE oncepost.consumer_retention (
    consumer text NOT NULL COLLATE pg_catalog."C",
    retention interval NOT NULL,
    CONSTRAINT consumer_retention_retention_check CHECK ((retention > '00:00:00'::interval))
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


CREATE TABLE oncepost.inbox_batch (
    id bigint NOT NULL,
    received_at timestamp with time zone DEFAULT now() NOT NULL,
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text,
    partition integer,
    offsets bigint[],
    refused boolean[] NOT NULL,
    results bytea[] NOT NULL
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


INSERT INTO oncepost.audit (id, at, actor, action, subject, reason) OVERRIDING SYSTEM VALUE VALUES (1, '2026-12-25 23:17:29.943993+00', 'operator', 'effect pause', 'all effects', 'a drill');
INSERT INTO oncepost.audit (id, at, actor, action, subject, reason) OVERRIDING SYSTEM VALUE VALUES (2, '2026-12-25 23:17:29.982856+00', 'operator', 'effect resume', 'all effects', 'a drill');


INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (2, 1, 'shop', 'default', '/till', 'applied', '\x1f84fe09bff1c03e4fce1c5c457420f1328ba1c23983bf96517778cedd37d80e');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (2, 2, 'shop', 'default', '/till', 'refused', '\x69129ce44fc653b9e9d591f58429d56af6ea560f4d61e5c1a82666f2e93f4674');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 3, 'shop', 'default', '/till', 'answered', '\x9633cebe800c6737398f01ce35bf301c338a55e9b8933eb79729f087cc5134a7');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 6, 'shop', 'default', '/till', 'declined', '\xcb1fc2fab5c4628dde0754ae51f3c4fbf0f10a23475af1e9935a636706ef8aaa');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 1, 'shop', 'default', '/till', 'pending', '\x512c5f0761bd0ae3ac60db3c4a40f7856b6de79d85ef25e162daa0dcbdc68dbf');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 2, 'shop', 'default', '/till', 'running', '\x10b1ddc3a5912765603df2fc60ba1ac3fdc3438a7d1c016cebe2476385531e40');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 5, 'shop', 'default', '/till', 'succeeded', '\x5aa5e790b893b95729804cb9ff186e7b3ca15fc46ce7527c542a653de8bb5295');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (4, 4, 'shop', 'default', '/till', 'unknown', '\xa582a4fd50fa5f2f0703ac79d56bc06fff0717060d63db7e08f129a4470346d2');
INSERT INTO oncepost.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash) VALUES (5, 1, 'shop', 'acme', '', 'key-1', '\xaccc83242c9d222939417ee6fcf01b984dc8e967a901166ce4ce994d300b8b40');


INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at) VALUES ('shop', '{commands}', 0, '{commands-id}', '{group}', 0, 13, 0, 0, 0, 2, false, NULL, NULL, NULL, NULL, NULL, '2026-12-25 23:17:30.566723+00');
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at) VALUES ('paused', 'other', 0, '884a1159-efe2-48db-9df2-999f2f1f60ff', 'paused', 0, 0, -1, 0, 0, 0, false, 'gap', 'a drill', '2026-12-25 23:17:30.808014+00', '884a1159-efe2-48db-9df2-999f2f1f60ff', 10, '2026-12-25 23:17:30.808014+00');
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at) VALUES ('paused', 'other', 1, '1d556b3c-562a-4c77-b28a-153664f088e7', 'paused', 0, 0, -1, 0, 0, 0, false, 'truncated', 'a drill', '2026-12-25 23:17:31.017957+00', '1d556b3c-562a-4c77-b28a-153664f088e7', 10, '2026-12-25 23:17:31.017957+00');
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at) VALUES ('paused', 'other', 5, '2af9d61e-ee46-467d-ac3b-b0eb8eb47dc9', 'paused', 0, 0, -1, 0, 0, 0, false, 'failures', 'a drill', '2026-12-25 23:17:31.122934+00', '2af9d61e-ee46-467d-ac3b-b0eb8eb47dc9', 10, '2026-12-25 23:17:31.122934+00');
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at) VALUES ('paused', 'other', 2, '0a586020-3be9-42ad-b137-d665e1d439c7', 'paused', 0, 0, -1, 0, 0, 0, false, 'topic_recreated', 'a drill', '2026-12-25 23:17:31.075313+00', '0a586020-3be9-42ad-b137-d665e1d439c7', 10, '2026-12-25 23:17:31.075313+00');
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at) VALUES ('paused', 'other', 3, 'dba1ccb7-2030-452f-b696-32f9e29d41fe', 'paused', 0, 0, -1, 0, 0, 0, false, 'compacted', 'a drill', '2026-12-25 23:17:31.0766+00', 'dba1ccb7-2030-452f-b696-32f9e29d41fe', 10, '2026-12-25 23:17:31.0766+00');
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at) VALUES ('paused', 'other', 4, '2ede040c-8d87-48ad-93a2-65948a4400d4', 'paused', 0, 0, -1, 0, 0, 0, false, 'unreadable', 'a drill', '2026-12-25 23:17:31.121324+00', '2ede040c-8d87-48ad-93a2-65948a4400d4', 10, '2026-12-25 23:17:31.121324+00');
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at) VALUES ('paused', 'other', 6, 'bb38783a-6ad5-48d2-84ed-b9b8d3f08084', 'paused', 0, 0, -1, 0, 0, 0, false, 'too_many_held', 'a drill', '2026-12-25 23:17:31.139656+00', 'bb38783a-6ad5-48d2-84ed-b9b8d3f08084', 10, '2026-12-25 23:17:31.139656+00');


INSERT INTO oncepost.consumer_retention (consumer, retention) VALUES ('shop', '876000:00:00');


INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until) VALUES ('4f37dca6-83ec-8e8d-858d-2b732285cc3a', 'pending', '\x70656e64696e67', 4, 1, NULL, '2026-12-25 23:17:30.566723+00', '2026-12-25 23:17:30.036+00', 'pending', '2026-12-25 23:17:30.566723+00', NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until) VALUES ('eb84127e-ce52-85ea-a364-5e0311d2dd80', 'declined', '\x6465636c696e6564', 4, 6, NULL, '2026-12-25 23:17:30.566723+00', '2026-12-25 23:17:30.036+00', 'declined', '2026-12-25 23:17:46.647736+00', '647ece42-41c1-400a-b341-0a225831536a', '2026-12-25 23:17:31.647736+00', 1, 1, NULL, NULL, true, '\x6f6c6420616e73776572', '2026-12-25 23:17:31.65864+00', '2126-12-01 23:17:31.65864+00');
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until) VALUES ('ce36632a-a417-8d23-a850-0359a7d6772f', 'succeeded', '\x737563636565646564', 4, 5, NULL, '2026-12-25 23:17:30.566723+00', '2026-12-25 23:17:30.036+00', 'succeeded', '2026-12-25 23:17:46.647736+00', '647ece42-41c1-400a-b341-0a225831536a', '2026-12-25 23:17:31.647736+00', 1, 1, NULL, NULL, false, '\x6f6c6420616e73776572', '2026-12-25 23:17:31.658084+00', '2126-12-01 23:17:31.658084+00');
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until) VALUES ('64f0b54b-510c-8bdd-adce-cf8faf98b885', 'unknown', '\x756e6b6e6f776e', 4, 4, NULL, '2026-12-25 23:17:30.566723+00', '2026-12-25 23:17:30.036+00', 'unknown', '2026-12-25 23:17:31.732251+00', NULL, '2026-12-25 23:17:31.647736+00', 1, 1, '2026-12-25 23:17:31.647736+00', NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until) VALUES ('7c314c90-311e-8822-8085-bd52ed3452b1', 'answered', '\x616e737765726564', 4, 3, NULL, '2026-12-25 23:17:30.566723+00', '2026-12-25 23:17:30.036+00', 'answered', '2026-12-25 23:17:32.745262+00', NULL, '2026-12-25 23:17:31.647736+00', 1, 1, '2026-12-25 23:17:31.647736+00', NULL, false, '\x6f6c6420616e73776572', NULL, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until) VALUES ('575e739c-2980-874f-ac12-0d15036babf4', 'running', '\x72756e6e696e67', 4, 2, NULL, '2026-12-25 23:17:30.566723+00', '2026-12-25 23:17:30.036+00', 'running', '2026-12-25 23:17:46.905165+00', 'e2a7cddd-e23d-4b2f-a867-fd7e6fd597c1', '2026-12-25 23:17:31.905165+00', 1, 1, NULL, NULL, NULL, NULL, NULL, NULL);


INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('eb84127e-ce52-85ea-a364-5e0311d2dd80', 1, '647ece42-41c1-400a-b341-0a225831536a', 'runner', '2026-12-25 23:17:31.647736+00', '2026-12-25 23:17:31.663325+00', 'declined', 'call: declined', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('ce36632a-a417-8d23-a850-0359a7d6772f', 1, '647ece42-41c1-400a-b341-0a225831536a', 'runner', '2026-12-25 23:17:31.647736+00', '2026-12-25 23:17:31.671351+00', 'succeeded', 'call: succeeded', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('64f0b54b-510c-8bdd-adce-cf8faf98b885', 1, '647ece42-41c1-400a-b341-0a225831536a', 'runner', '2026-12-25 23:17:31.647736+00', '2026-12-25 23:17:31.732251+00', 'unknown', 'call: the reply was lost; the call may have landed, and it is not safe to repeat', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('7c314c90-311e-8822-8085-bd52ed3452b1', 1, '647ece42-41c1-400a-b341-0a225831536a', 'runner', '2026-12-25 23:17:31.647736+00', '2026-12-25 23:17:31.739183+00', 'follow_up_failed', 'call: succeeded; follow-up: the follow-up has a bug', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('575e739c-2980-874f-ac12-0d15036babf4', 1, 'e2a7cddd-e23d-4b2f-a867-fd7e6fd597c1', 'runner', '2026-12-25 23:17:31.905165+00', NULL, NULL, NULL, false);


INSERT INTO oncepost.effect_restore (detected_at, lost_from, resumed_at) VALUES ('2026-12-25 23:17:29.943993+00', '2026-12-25 23:17:29.437743+00', '2026-12-25 23:17:29.982856+00');


INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results) VALUES (2, '2026-12-25 23:17:30.532078+00', 'shop', '{commands}', 0, '{0,1}', '{f,t}', '{NULL,"\\x6e6f"}');
INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results) VALUES (4, '2026-12-25 23:17:30.566723+00', 'shop', '{commands}', 0, '{7,8,9,10,11,12}', '{f,f,f,f,f,f}', '{NULL,NULL,NULL,NULL,NULL,NULL}');
INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results) VALUES (5, '2026-12-25 23:17:30.722991+00', 'shop', NULL, NULL, NULL, '{f}', '{"\\x74686520666972737420616e73776572"}');


INSERT INTO oncepost.installation (only_row, id, version, compatible_with, effects_paused_at, effects_paused_for, restore_detected_at, effects_alive_at) VALUES (true, '400e0efc-2edc-48d0-af20-cb68b8c526ea', 1, 1, NULL, NULL, NULL, '2026-12-25 23:17:31.947249+00');


INSERT INTO oncepost.oncepost_migration (id, version_id, is_applied, tstamp) VALUES (1, 0, true, '2026-12-25 23:17:29.334165');
INSERT INTO oncepost.oncepost_migration (id, version_id, is_applied, tstamp) VALUES (2, 1, true, '2026-12-25 23:17:29.437743');


INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (10, '2026-12-25 23:17:31.142744+00', NULL, 1, NULL, true, '9ad0f2c2-1a34-4baa-ba9c-b2ef3b8021fd', 'Lost', '{missing}', NULL, '\x7b7d', '{"\\x61","\\x62","\\x6e756c6c",NULL}', '/shop', NULL, NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (11, '2026-12-25 23:17:31.142744+00', NULL, 2, NULL, true, 'fad75917-a5a2-4fe3-acc7-bff1413d6bf3', 'Large', '{small}', '\x6b', '\x564a4c51463654444b35514a5654584d415641474c43434e325a5055484941494d363256353433354157324e345a4758534950363432425635494c42414b345a44564553354733574a4d4e424b4649473353465a414251334834504c585a575a5043483653544b4a325a423348363542354945544d4e504854364d41424d3441594a4148464254454a435a4a4c535452494e4b525732565a5047555156415259374c5237464c4b425a42474b4b464549505541574c325044564637464c52324c455a4a4852345544463632324e453643494c49435259494256354452565944363351434f424e3433324549515a5a5635494e454f45333452454e5a44504e5644454e484757485433464d534e32454f51504b595a4c5a433754484942364151474e49474e55514c454957374d554853434f484937425946495948364d32454145464b524d5a364734564d41353454534e424c5a59564e57363543424d4658534c48444755424e434d483632554b55363749544257474433493658354b43484255493554444a5437324552594a323749534d354d46464a35514441555a474d52574f4b4e424459585a4a4a36463535375057445954364856554a50564b54434835444f33374547335534523436464a35414445575441364a42324d334457414a4e5352545951474d444641345532464749484e33373347593633504533594a324f4e3452595155455241523455564550575634543259454d585346505445413351434e44574c5637503648554a4153453750575a4c35553548474b5a4253454f425133524844354737474856575052444f324535594b5155464a43423551364c353254374f56344733594646504957524542344f47565641464c4733445144495835485441455342445633565048444f44364e494e514649494c544a4a534442553334465037495342525a59514a444e474e514c554c33494a4c4d41354d4b564b5846584b32344b564f4642554536525343485850574c535834575949485046415a4f4a41514150454f51475a55585247585943444637444e53444f475248474b53574d4e4137473356444f364137325545544758574134524b4a4f494942474b4954574733323355484b43344841415649513345545548554c555057524250583532505559355247355853564b4f4c41415a45324e4e58585a334e4f4e414149545059575349445248465a5451345a48454a4642425559594d4d5a4c4935574f4837595a515636365150485a594d4b464e494a474c44584e4a425448464a53365a464d374d35585441554d354f49354c51353236445145544a42344942525137344333524956504b50444d4154494c45544e545459344633594e5a554b374c4332574147524857523634454a4d5348494d43363541574b4e555a444c465732424c4a59524c585042484c4e4b3648514b', NULL, '/shop', NULL, NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (12, '2026-12-25 23:17:31.142744+00', NULL, 3, NULL, true, 'a77d3798-9d2e-49b9-9d07-47d1a7b89f00', 'Large', '{small}', NULL, '\x564a4c51463654444b35514a5654584d415641474c43434e325a5055484941494d363256353433354157324e345a4758534950363432425635494c42414b345a44564553354733574a4d4e424b4649473353465a414251334834504c585a575a5043483653544b4a325a423348363542354945544d4e504854364d41424d3441594a4148464254454a435a4a4c535452494e4b525732565a5047555156415259374c5237464c4b425a42474b4b464549505541574c325044564637464c52324c455a4a4852345544463632324e453643494c49435259494256354452565944363351434f424e3433324549515a5a5635494e454f45333452454e5a44504e5644454e484757485433464d534e32454f51504b595a4c5a433754484942364151474e49474e55514c454957374d554853434f484937425946495948364d32454145464b524d5a364734564d41353454534e424c5a59564e57363543424d4658534c48444755424e434d483632554b55363749544257474433493658354b43484255493554444a5437324552594a323749534d354d46464a35514441555a474d52574f4b4e424459585a4a4a36463535375057445954364856554a50564b54434835444f33374547335534523436464a35414445575441364a42324d334457414a4e5352545951474d444641345532464749484e33373347593633504533594a324f4e3452595155455241523455564550575634543259454d585346505445413351434e44574c5637503648554a4153453750575a4c35553548474b5a4253454f425133524844354737474856575052444f324535594b5155464a43423551364c353254374f56344733594646504957524542344f47565641464c4733445144495835485441455342445633565048444f44364e494e514649494c544a4a534442553334465037495342525a59514a444e474e514c554c33494a4c4d41354d4b564b5846584b32344b564f4642554536525343485850574c535834575949485046415a4f4a41514150454f51475a55585247585943444637444e53444f475248474b53574d4e4137473356444f364137325545544758574134524b4a4f494942474b4954574733323355484b43344841415649513345545548554c555057524250583532505559355247355853564b4f4c41415a45324e4e58585a334e4f4e414149545059575349445248465a5451345a48454a4642425559594d4d5a4c4935574f4837595a515636365150485a594d4b464e494a474c44584e4a425448464a53365a464d374d35585441554d354f49354c51353236445145544a42344942525137344333524956504b50444d4154494c45544e545459344633594e5a554b374c4332574147524857523634454a4d5348494d43363541574b4e555a444c465732424c4a59524c585042484c4e4b3648514b', NULL, '/shop', NULL, NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (13, '2026-12-25 23:17:31.65864+00', 4, NULL, 6, false, '9b3ac5b9-a59b-875a-821d-279fb812eb37', 'Done', '{events}', '\x6b', '\x656666656374206465636c696e65643a206f6c6420616e73776572', NULL, '/shop', 'text/plain', NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (14, '2026-12-25 23:17:31.658084+00', 4, NULL, 5, false, '97f2a996-115b-8668-b273-9d3e8f4b4d31', 'Done', '{events}', '\x6b', '\x656666656374207375636365656465643a206f6c6420616e73776572', NULL, '/shop', 'text/plain', NULL);


INSERT INTO oncepost.outbox_delivery (delivered_at, id, event_ids, topics, partitions, offsets, inbox_batches, inbox_slots) OVERRIDING SYSTEM VALUE VALUES ('2026-12-25 23:17:31.50831+00', 1, '{a4cb28ee-368b-8385-87d1-efd6f00660bc,66dc46f8-a70f-81b5-a26f-e2f65f4eef0c,1cee2a39-8f4e-86c5-b720-5d1d50c25a0e,ae2f8414-0255-8431-8679-29b307dc7f2f,16b1af6d-69bd-8dfa-be3c-7c33b7259927,15daf873-8383-8cc6-97e7-5eb4dd104af6,a30f7ed6-b2aa-8c8f-a642-16ed3ba395c3,e75d8bf6-548c-83db-9ba3-6624f3a5e7b0,f1097e65-5387-80c3-999f-7ce5e1af3f78}', '{{events},{events},{events},{events},{events},{events},{events},{events},{events}}', '{0,0,0,0,0,0,0,0,0}', '{0,1,2,3,4,5,6,7,8}', '{2,2,4,4,4,4,4,4,5}', '{1,2,1,2,3,4,5,6,1}');


INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender) OVERRIDING SYSTEM VALUE VALUES (1, '{missing}', 'topic', NULL, 'the topic does not exist; create it: UNKNOWN_TOPIC_OR_PARTITION: This server does not host this topic-partition.', '2026-12-25 23:17:31.455952+00', 1, '2026-12-25 23:17:32.455952+00', NULL);
INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender) OVERRIDING SYSTEM VALUE VALUES (2, '{small}', 'key', '\x8254c329a92850f6d539dd376f4816ee2764517da5e0235514af433164480d7a', 'the event is too large, at about 1247 bytes; raise the topic''s max.message.bytes: MESSAGE_TOO_LARGE: The request included a message larger than the max message size the server will accept (uncompressed_bytes=1208, compressed_bytes=1208)', '2026-12-25 23:17:31.455952+00', 1, '2026-12-25 23:17:32.455952+00', NULL);
INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender) OVERRIDING SYSTEM VALUE VALUES (3, '{small}', 'event', NULL, 'the event is too large, at about 1246 bytes; raise the topic''s max.message.bytes: MESSAGE_TOO_LARGE: The request included a message larger than the max message size the server will accept (uncompressed_bytes=1207, compressed_bytes=1207)', '2026-12-25 23:17:31.455952+00', 1, '2026-12-25 23:17:32.455952+00', NULL);


INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at) OVERRIDING SYSTEM VALUE VALUES (1, 'shop', '{commands}', 0, '{commands-id}', 2, 0, '\x61', '\x7b22616d6f756e74223a2033317d', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x6170706c696564","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798240650036, 'default', '/till', 'applied', 'conflict', 'its identity was already used for other content', 0, NULL, false, '2026-12-25 23:17:30.532078+00');
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at) OVERRIDING SYSTEM VALUE VALUES (2, 'shop', '{commands}', 0, '{commands-id}', 3, 0, '\x62', '\x7b7d', '{}', 1798240650036, NULL, '', NULL, 'no_identity', 'header "ce_id" is missing', 0, NULL, false, '2026-12-25 23:17:30.532078+00');
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at) OVERRIDING SYSTEM VALUE VALUES (3, 'shop', '{commands}', 0, '{commands-id}', 4, 0, '\x62', '\x00ff', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x756e6465636f6461626c65","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798240650036, 'default', '/till', 'undecodable', 'undecodable', 'jsontext: invalid character ''\x00'' at start of value', 0, NULL, false, '2026-12-25 23:17:30.532078+00');
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at) OVERRIDING SYSTEM VALUE VALUES (4, 'shop', '{commands}', 0, '{commands-id}', 5, 0, '\x63', '\x7b226661696c223a20747275657d', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x6661696c6564","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798240650036, 'default', '/till', 'failed', 'failed', 'the handler has a bug', 1, '\x2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6', false, '2026-12-25 23:17:30.566723+00');
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at) OVERRIDING SYSTEM VALUE VALUES (5, 'shop', '{commands}', 0, '{commands-id}', 6, 0, '\x63', '\x7b7d', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x68656c64","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798240650036, 'default', '/till', 'held', 'held', 'an earlier message of its key is in quarantine', 0, '\x2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6', false, '2026-12-25 23:17:30.566723+00');


INSERT INTO oncepost.relay_lease (only_row, token, holder, acquired_at, expires_at, server_started_at, delivery_retention) VALUES (true, '71f382de-6f8c-4613-b8b3-f448a895d2e4', 'relay', '2026-12-25 23:17:31.825167+00', '2026-12-25 23:17:36.825167+00', '2026-12-25 23:17:28.676351+00', '876000:00:00');


INSERT INTO oncepost.relay_unsettled (only_row, marker, held, seqs, event_ids, topics, partitions, offsets, inbox_batches, inbox_slots) VALUES (true, 'd707c65e-6e92-40b4-8eb0-a0c3d4b8a786', false, '{13}', '{9b3ac5b9-a59b-875a-821d-279fb812eb37}', '{{events}}', '{0}', '{100}', '{0}', '{0}');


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


SELECT pg_catalog.setval('oncepost.inbox_batch_id', 5, true);


SELECT pg_catalog.setval('oncepost.oncepost_migration_id_seq', 2, true);


SELECT pg_catalog.setval('oncepost.outbox_delivery_id_seq', 1, true);


SELECT pg_catalog.setval('oncepost.outbox_hold_id_seq', 3, true);


SELECT pg_catalog.setval('oncepost.outbox_seq_seq', 14, true);


SELECT pg_catalog.setval('oncepost.quarantine_id_seq', 5, true);


SELECT pg_catalog.setval('public.done_seq_seq', 13, true);


ALTER TABLE ONLY oncepost.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);


ALTER TABLE ONLY oncepost.consumer_inbox
    ADD CONSTRAINT consumer_inbox_pkey PRIMARY KEY (message_id, consumer, tenant, source);


ALTER TABLE ONLY oncepost.consumer_position
    ADD CONSTRAINT consumer_position_pkey PRIMARY KEY (consumer, topic, partition);


ALTER TABLE ONLY oncepost.consumer_retention
    ADD CONSTRAINT consumer_retention_pkey PRIMARY KEY (consumer);


ALTER TABLE ONLY oncepost.effect_attempt
    ADD CONSTRAINT effect_attempt_pkey PRIMARY KEY (key, number);


ALTER TABLE ONLY oncepost.effect
    ADD CONSTRAINT effect_pkey PRIMARY KEY (key);


ALTER TABLE ONLY oncepost.effect_restore
    ADD CONSTRAINT effect_restore_pkey PRIMARY KEY (resumed_at);


ALTER TABLE ONLY oncepost.inbox_batch
    ADD CONSTRAINT inbox_batch_pkey PRIMARY KEY (id);


ALTER TABLE ONLY oncepost.installation
    ADD CONSTRAINT installation_pkey PRIMARY KEY (only_row);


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


