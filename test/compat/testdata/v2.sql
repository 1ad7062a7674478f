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
    -- RFC 3986: the characters that a URI reference may have, and then its parts.
    uri_characters constant text := '^([][A-Za-z0-9._~:/?#@!$&''()*+,;=-]|%[0-9A-Fa-f]{2})*$';
    uri_parts constant text := '^((([A-Za-z][A-Za-z0-9+.-]*:)?//([^]/?#@[]*@)?([[][0-9A-Za-z:._~-]+[]]|[^]/?#@:[]*)(:[0-9]*)?(/[^]?#[]*)?)'
        '|([A-Za-z][A-Za-z0-9+.-]*:/?|/)([^]/?#[][^]?#[]*)?|[^]/?#:[]+(/[^]?#[]*)?)?([?][^]#[]*)?(#[^]#[]*)?$';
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
        when source collate "C" !~ uri_characters or source collate "C" !~ uri_parts then
            format('the source %L is not a URI reference, which CloudEvents requires; use one such as "/billing" or "urn:shop:billing", and percent-encode spaces and letters outside ASCII', source)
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


CREATE FUNCTION oncepost.refuse_old_relay() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    if exists (select from "oncepost".outbox_hold where scope = 'partition')
        or coalesce(old.transactional_id, old.marker_group) is not null and exists (select from "oncepost".relay_unsettled) then
        raise object_not_in_prerequisite_state using
            message = 'events wait for a Kafka partition, and this relay is too old to keep them in order; run a newer relay until they have gone out';
    end if;
    new.transactional_id := null;
    new.marker_group := null;
    return new;
end $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE oncepost.audit (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    subject text NOT NULL,
    reason text NOT NULL,
    facts jsonb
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


CREATE TABLE oncepost.consumer_owner (
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    partition integer NOT NULL,
    owner uuid,
    deaths integer DEFAULT 0 NOT NULL,
    suspect_offset bigint,
    suspect_row bigint,
    suspect_deaths integer DEFAULT 0 NOT NULL,
    activity text,
    CONSTRAINT consumer_owner_activity_check CHECK ((activity = ANY (ARRAY['running'::text, 'waiting'::text])))
)
WITH (fillfactor='20');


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
    epoch_changes bigint[] DEFAULT '{}'::bigint[] NOT NULL,
    start_at timestamp with time zone,
    stalled_since timestamp with time zone,
    stalled_next_offset bigint,
    stalled_row bigint,
    stalled_offset bigint,
    stalled_message_id text,
    stalled_cause text,
    CONSTRAINT consumer_position_pause_reason_check CHECK ((pause_reason = ANY (ARRAY['gap'::text, 'truncated'::text, 'topic_recreated'::text, 'compacted'::text, 'unreadable'::text, 'failures'::text, 'too_many_held'::text, 'quarantine_full'::text])))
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
    partition integer,
    partition_count integer,
    healing boolean DEFAULT false NOT NULL,
    CONSTRAINT outbox_hold_check CHECK (((key_hash IS NOT NULL) = (scope = 'key'::text)))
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
    failed_at timestamp with time zone,
    retry_at timestamp with time zone,
    errors jsonb,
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
    transactional_id text,
    marker_group text,
    token_v2 uuid,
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


INSERT INTO oncepost.audit (id, at, actor, action, subject, reason, facts) OVERRIDING SYSTEM VALUE VALUES (1, '2026-12-31 12:19:47.670396+00', 'operator', 'effect pause', 'all effects', 'a drill', '{"pause": {"restored": true}}');
INSERT INTO oncepost.audit (id, at, actor, action, subject, reason, facts) OVERRIDING SYSTEM VALUE VALUES (2, '2026-12-31 12:19:47.672397+00', 'operator', 'effect resume', 'all effects', 'a drill', '{"pause": {"restored": true}}');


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


INSERT INTO oncepost.consumer_owner (consumer, topic, partition, owner, deaths, suspect_offset, suspect_row, suspect_deaths, activity) VALUES ('shop', '{commands}', 0, NULL, 0, NULL, NULL, 0, NULL);
INSERT INTO oncepost.consumer_owner (consumer, topic, partition, owner, deaths, suspect_offset, suspect_row, suspect_deaths, activity) VALUES ('paused', 'other', 0, 'dcab3b4b-9a6b-44e4-9745-7a435299328f', 4, 0, 0, 2, 'running');
INSERT INTO oncepost.consumer_owner (consumer, topic, partition, owner, deaths, suspect_offset, suspect_row, suspect_deaths, activity) VALUES ('paused', 'other', 1, 'dcab3b4b-9a6b-44e4-9745-7a435299328f', 4, 0, 0, 2, 'waiting');


INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('shop', '{commands}', 0, '{commands-id}', '{group}', 0, 13, 0, 0, 0, 4, false, NULL, NULL, NULL, NULL, NULL, '2026-12-31 12:19:48.242778+00', '{-1,0,0}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 0, '5825cd07-62c9-4d4a-887d-73d3b5730ec3', 'paused', 0, 0, -1, 0, 0, 0, false, 'gap', 'a drill', '2026-12-31 12:19:48.289459+00', '5825cd07-62c9-4d4a-887d-73d3b5730ec3', 10, '2026-12-31 12:19:48.289459+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 1, '586fcbde-c2f9-44e3-9aba-5a4e95915afd', 'paused', 0, 0, -1, 0, 0, 0, false, 'truncated', 'a drill', '2026-12-31 12:19:48.29241+00', '586fcbde-c2f9-44e3-9aba-5a4e95915afd', 10, '2026-12-31 12:19:48.29241+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 2, 'e0b7ff76-5458-40b1-aeec-907fb7cd275f', 'paused', 0, 0, -1, 0, 0, 0, false, 'topic_recreated', 'a drill', '2026-12-31 12:19:48.294073+00', 'e0b7ff76-5458-40b1-aeec-907fb7cd275f', 10, '2026-12-31 12:19:48.294073+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 3, 'c2386586-d155-419d-92bf-e29369cbdeba', 'paused', 0, 0, -1, 0, 0, 0, false, 'compacted', 'a drill', '2026-12-31 12:19:48.295271+00', 'c2386586-d155-419d-92bf-e29369cbdeba', 10, '2026-12-31 12:19:48.295271+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 4, '5a62ea61-2253-4bc2-ab69-855356d47acf', 'paused', 0, 0, -1, 0, 0, 0, false, 'unreadable', 'a drill', '2026-12-31 12:19:48.296451+00', '5a62ea61-2253-4bc2-ab69-855356d47acf', 10, '2026-12-31 12:19:48.296451+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 5, '559fd423-16b3-45a4-bed5-b6e346f0b92c', 'paused', 0, 0, -1, 0, 0, 0, false, 'failures', 'a drill', '2026-12-31 12:19:48.297777+00', '559fd423-16b3-45a4-bed5-b6e346f0b92c', 10, '2026-12-31 12:19:48.297777+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 6, '8ca3aa07-5a97-401b-b7f6-fa7a0ffe62f3', 'paused', 0, 0, -1, 0, 0, 0, false, 'too_many_held', 'a drill', '2026-12-31 12:19:48.298929+00', '8ca3aa07-5a97-401b-b7f6-fa7a0ffe62f3', 10, '2026-12-31 12:19:48.298929+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 7, '95b9a13f-4600-4471-b3a8-87687a1135fc', 'paused', 0, 0, -1, 0, 0, 0, false, 'quarantine_full', 'a drill', '2026-12-31 12:19:48.299819+00', '95b9a13f-4600-4471-b3a8-87687a1135fc', 10, '2026-12-31 12:19:48.299819+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);


INSERT INTO oncepost.consumer_retention (consumer, retention) VALUES ('shop', '876000:00:00');
INSERT INTO oncepost.consumer_retention (consumer, retention) VALUES ('checkout', '876000:00:00');


INSERT INTO oncepost.consumer_topic (consumer, topic) VALUES ('shop', '{commands}');


INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('4f37dca6-83ec-8e8d-858d-2b732285cc3a', 'pending', '\x70656e64696e67', 4, 1, NULL, '2026-12-31 12:19:48.242778+00', '2026-12-31 12:19:47.674+00', 'pending', '2026-12-31 12:19:48.242778+00', NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('64f0b54b-510c-8bdd-adce-cf8faf98b885', 'unknown', '\x756e6b6e6f776e', 4, 4, NULL, '2026-12-31 12:19:48.242778+00', '2026-12-31 12:19:47.674+00', 'unknown', '2026-12-31 12:19:48.468694+00', NULL, '2026-12-31 12:19:48.463112+00', 1, 1, '2026-12-31 12:19:48.463112+00', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('ce36632a-a417-8d23-a850-0359a7d6772f', 'succeeded', '\x737563636565646564', 4, 5, NULL, '2026-12-31 12:19:48.242778+00', '2026-12-31 12:19:47.674+00', 'succeeded', '2026-12-31 12:20:03.463112+00', 'bf1c68c0-4bd1-4e5a-be58-1ddbcc54faeb', '2026-12-31 12:19:48.463112+00', 1, 1, NULL, NULL, false, '\x6f6c6420616e73776572', '2026-12-31 12:19:48.471114+00', '2126-12-07 12:19:48.471114+00', NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('eb84127e-ce52-85ea-a364-5e0311d2dd80', 'declined', '\x6465636c696e6564', 4, 6, NULL, '2026-12-31 12:19:48.242778+00', '2026-12-31 12:19:47.674+00', 'declined', '2026-12-31 12:20:03.463112+00', 'bf1c68c0-4bd1-4e5a-be58-1ddbcc54faeb', '2026-12-31 12:19:48.463112+00', 1, 1, NULL, NULL, true, '\x6f6c6420616e73776572', '2026-12-31 12:19:48.469014+00', '2126-12-07 12:19:48.469014+00', NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('7c314c90-311e-8822-8085-bd52ed3452b1', 'answered', '\x616e737765726564', 4, 3, NULL, '2026-12-31 12:19:48.242778+00', '2026-12-31 12:19:47.674+00', 'answered', '2026-12-31 12:19:49.413015+00', NULL, '2026-12-31 12:19:48.463112+00', 1, 1, '2026-12-31 12:19:48.463112+00', NULL, false, '\x6f6c6420616e73776572', NULL, NULL, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('575e739c-2980-874f-ac12-0d15036babf4', 'running', '\x72756e6e696e67', 4, 2, NULL, '2026-12-31 12:19:48.242778+00', '2026-12-31 12:19:47.674+00', 'running', '2026-12-31 12:20:03.500234+00', '19c6b5a4-2646-4650-a9ac-fb67e25a0aa6', '2026-12-31 12:19:48.500234+00', 1, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL);


INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('64f0b54b-510c-8bdd-adce-cf8faf98b885', 1, 'bf1c68c0-4bd1-4e5a-be58-1ddbcc54faeb', 'runner', '2026-12-31 12:19:48.463112+00', '2026-12-31 12:19:48.468694+00', 'unknown', 'call: the reply was lost; the call may have landed, and it is not safe to repeat', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('ce36632a-a417-8d23-a850-0359a7d6772f', 1, 'bf1c68c0-4bd1-4e5a-be58-1ddbcc54faeb', 'runner', '2026-12-31 12:19:48.463112+00', '2026-12-31 12:19:48.477942+00', 'succeeded', 'call: succeeded', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('eb84127e-ce52-85ea-a364-5e0311d2dd80', 1, 'bf1c68c0-4bd1-4e5a-be58-1ddbcc54faeb', 'runner', '2026-12-31 12:19:48.463112+00', '2026-12-31 12:19:48.479505+00', 'declined', 'call: declined', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('7c314c90-311e-8822-8085-bd52ed3452b1', 1, 'bf1c68c0-4bd1-4e5a-be58-1ddbcc54faeb', 'runner', '2026-12-31 12:19:48.463112+00', '2026-12-31 12:19:48.481152+00', 'follow_up_failed', 'call: succeeded; follow-up: the follow-up has a bug', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('575e739c-2980-874f-ac12-0d15036babf4', 1, '19c6b5a4-2646-4650-a9ac-fb67e25a0aa6', 'runner', '2026-12-31 12:19:48.500234+00', NULL, NULL, NULL, false);


INSERT INTO oncepost.effect_restore (detected_at, lost_from, resumed_at) VALUES ('2026-12-31 12:19:47.670396+00', '2026-12-31 12:19:47.591784+00', '2026-12-31 12:19:47.672397+00');


INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('answered', '876000:00:00');
INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('declined', '876000:00:00');
INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('succeeded', '876000:00:00');
INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('unknown', '876000:00:00');
INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('running', '876000:00:00');


INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results, content_hash, caller, credentials) VALUES (2, '2026-12-31 12:19:48.235251+00', 'shop', '{commands}', 0, '{0,1}', '{f,t}', '{NULL,"\\x6e6f"}', '\x', NULL, NULL);
INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results, content_hash, caller, credentials) VALUES (4, '2026-12-31 12:19:48.242778+00', 'shop', '{commands}', 0, '{7,8,9,10,11,12}', '{f,f,f,f,f,f}', '{NULL,NULL,NULL,NULL,NULL,NULL}', '\x', NULL, NULL);
INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results, content_hash, caller, credentials) VALUES (5, '2026-12-31 12:19:48.273007+00', 'shop', NULL, NULL, NULL, '{f}', '{"\\x74686520666972737420616e73776572"}', '\xaccc83242c9d222939417ee6fcf01b984dc8e967a901166ce4ce994d300b8b40', NULL, NULL);
INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results, content_hash, caller, credentials) VALUES (6, '2026-12-31 12:19:48.278956+00', 'checkout', NULL, NULL, NULL, '{f}', '{NULL}', '\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855', NULL, NULL);


INSERT INTO oncepost.installation (only_row, id, version, compatible_with, effects_paused_at, effects_paused_for, restore_detected_at, effects_alive_at) VALUES (true, '2c1f518b-7412-4edd-a2ff-49ad3973319c', 2, 1, NULL, NULL, NULL, '2026-12-31 12:19:47.591784+00');


INSERT INTO oncepost.last_rename (only_row, at) VALUES (true, '2026-12-31 12:19:48.281657+00');


INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (10, '2026-12-31 12:19:48.30253+00', NULL, 1, NULL, true, '3b8de421-5ff1-442d-a35a-c8dc02322463', 'Lost', '{missing}', NULL, '\x7b7d', '{"\\x61","\\x62","\\x6e756c6c",NULL}', '/shop', NULL, NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (11, '2026-12-31 12:19:48.30253+00', NULL, 2, NULL, true, '71cd838d-148f-4d63-9202-59aff7784c9d', 'Large', '{small}', '\x6b', '\x4c533241564159414e47595a3754554b434d5333374b48464843584543514b4441575246584e42564e354f5a594f3557554537454b484c4b36364d5344595336484e57373455494433573352454f5551444b4447474b50483537484b524d4e37435252324e414945445842474f5250475156364e565a514c325544454d34464259565251424b545246524436515950425136474f53484f534246323757344351535a32354c594c374332324d54504456324549504f58365a554f4755434433555552514745454f4d545a554b464257594e35424b574e5352515937495a514357324f4d435a585645363446525333585a375a504b4c4c4833564f4f4749525632484345435536475448474c4f424c51424f53414b4958584a53425058334f5357484732454d55504e4b48414d584b4f435455545a5653584b584e4d464b4936515434533342454b4e46555532444c534c4734583743354a4359434747474b34414348564356585a47325450344a5145525a424f3234423448374b33474c4242465458444848334a33514d56424e374543344d5557504457544c5649494546344c53414854464f363447425749594d5a5542525742494f35514f3342494f4158444645564a325842555a454e4842584f565059475453475a594a504d424a344c5a414947504b484958554836364746585445535a475849544f3236514c354e474b4c333649555a494736595243484554444f4e4856494c4643344c4c4b424d34524b494352504348583347485245564b593741513541335950364b3554554e4c4a4c465041524e5635364e525a4f553732544c415333574956364d33535449514b555a5750544347504e4f4a57374a464742593256595a575a334c414f3432455248414c5a563548464c4c4e594e5732374c555249574a33475442555434514f573247564d514b4f4c5344444f344d32424e374650424f59443735424844364856594544484d57565136424c424750444a58364b32584754514c574a51585237464c414d49474259454b4251363442414a343235424b5454564b574d514d4c51505452494436454f324e56434244544347344f53564a5049554350484552424a46554c444254354e525a34455433425955355046555057594b5559335a53364556364936464f435456345051434d4f45464c50553252374842345a42544432363232544a35555246474c365232334d5434365a5454513451534f325a34594257515445354c463342585152505a52353544595850564936454a414b434c3759564446574a4d485849585934423542415749464c4c41585936484a58425a334d335a4d344659434c4d49585046595335364c4e41475351343232563646534c5455584a4b4c414142585a4e33504f47415a4a4c514a37443348324643564a33424444344d55355852514c43564c36344c4648', NULL, '/shop', NULL, NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (12, '2026-12-31 12:19:48.30253+00', NULL, 3, NULL, true, 'b61544a9-fde7-425d-9c4d-6abb1ade9da0', 'Large', '{small}', NULL, '\x4c533241564159414e47595a3754554b434d5333374b48464843584543514b4441575246584e42564e354f5a594f3557554537454b484c4b36364d5344595336484e57373455494433573352454f5551444b4447474b50483537484b524d4e37435252324e414945445842474f5250475156364e565a514c325544454d34464259565251424b545246524436515950425136474f53484f534246323757344351535a32354c594c374332324d54504456324549504f58365a554f4755434433555552514745454f4d545a554b464257594e35424b574e5352515937495a514357324f4d435a585645363446525333585a375a504b4c4c4833564f4f4749525632484345435536475448474c4f424c51424f53414b4958584a53425058334f5357484732454d55504e4b48414d584b4f435455545a5653584b584e4d464b4936515434533342454b4e46555532444c534c4734583743354a4359434747474b34414348564356585a47325450344a5145525a424f3234423448374b33474c4242465458444848334a33514d56424e374543344d5557504457544c5649494546344c53414854464f363447425749594d5a5542525742494f35514f3342494f4158444645564a325842555a454e4842584f565059475453475a594a504d424a344c5a414947504b484958554836364746585445535a475849544f3236514c354e474b4c333649555a494736595243484554444f4e4856494c4643344c4c4b424d34524b494352504348583347485245564b593741513541335950364b3554554e4c4a4c465041524e5635364e525a4f553732544c415333574956364d33535449514b555a5750544347504e4f4a57374a464742593256595a575a334c414f3432455248414c5a563548464c4c4e594e5732374c555249574a33475442555434514f573247564d514b4f4c5344444f344d32424e374650424f59443735424844364856594544484d57565136424c424750444a58364b32584754514c574a51585237464c414d49474259454b4251363442414a343235424b5454564b574d514d4c51505452494436454f324e56434244544347344f53564a5049554350484552424a46554c444254354e525a34455433425955355046555057594b5559335a53364556364936464f435456345051434d4f45464c50553252374842345a42544432363232544a35555246474c365232334d5434365a5454513451534f325a34594257515445354c463342585152505a52353544595850564936454a414b434c3759564446574a4d485849585934423542415749464c4c41585936484a58425a334d335a4d344659434c4d49585046595335364c4e41475351343232563646534c5455584a4b4c414142585a4e33504f47415a4a4c514a37443348324643564a33424444344d55355852514c43564c36344c4648', NULL, '/shop', NULL, NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (14, '2026-12-31 12:19:48.469014+00', 4, NULL, 6, false, '9b3ac5b9-a59b-875a-821d-279fb812eb37', 'Done', '{events}', '\x6b', '\x656666656374206465636c696e65643a206f6c6420616e73776572', NULL, '/shop', 'text/plain', NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (13, '2026-12-31 12:19:48.471114+00', 4, 4, 5, true, '97f2a996-115b-8668-b273-9d3e8f4b4d31', 'Done', '{events}', '\x6b', '\x656666656374207375636365656465643a206f6c6420616e73776572', NULL, '/shop', 'text/plain', NULL);


INSERT INTO oncepost.outbox_delivery (delivered_at, id, event_ids, topics, partitions, offsets, inbox_batches, inbox_slots) OVERRIDING SYSTEM VALUE VALUES ('2026-12-31 12:19:48.391729+00', 1, '{a4cb28ee-368b-8385-87d1-efd6f00660bc,66dc46f8-a70f-81b5-a26f-e2f65f4eef0c,1cee2a39-8f4e-86c5-b720-5d1d50c25a0e,ae2f8414-0255-8431-8679-29b307dc7f2f,16b1af6d-69bd-8dfa-be3c-7c33b7259927,15daf873-8383-8cc6-97e7-5eb4dd104af6,a30f7ed6-b2aa-8c8f-a642-16ed3ba395c3,e75d8bf6-548c-83db-9ba3-6624f3a5e7b0,f1097e65-5387-80c3-999f-7ce5e1af3f78}', '{{events},{events},{events},{events},{events},{events},{events},{events},{events}}', '{0,0,0,0,0,0,0,0,0}', '{0,1,2,3,4,5,6,7,8}', '{2,2,4,4,4,4,4,4,5}', '{1,2,1,2,3,4,5,6,1}');


INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender, partition, partition_count, healing) OVERRIDING SYSTEM VALUE VALUES (1, '{missing}', 'topic', NULL, 'the topic does not exist; create it: UNKNOWN_TOPIC_OR_PARTITION: This server does not host this topic-partition.', '2026-12-31 12:19:48.367303+00', 1, '2026-12-31 12:19:49.367303+00', NULL, NULL, NULL, false);
INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender, partition, partition_count, healing) OVERRIDING SYSTEM VALUE VALUES (2, '{small}', 'key', '\x8254c329a92850f6d539dd376f4816ee2764517da5e0235514af433164480d7a', 'the event is too large, at about 1246 bytes; raise the topic''s max.message.bytes: MESSAGE_TOO_LARGE: The request included a message larger than the max message size the server will accept (uncompressed_bytes=1207, compressed_bytes=1207)', '2026-12-31 12:19:48.367303+00', 1, '2026-12-31 12:19:49.367303+00', NULL, NULL, NULL, false);
INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender, partition, partition_count, healing) OVERRIDING SYSTEM VALUE VALUES (3, '{small}', 'event', NULL, 'the event is too large, at about 1245 bytes; raise the topic''s max.message.bytes: MESSAGE_TOO_LARGE: The request included a message larger than the max message size the server will accept (uncompressed_bytes=1206, compressed_bytes=1206)', '2026-12-31 12:19:48.367303+00', 1, '2026-12-31 12:19:49.367303+00', NULL, NULL, NULL, false);
INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender, partition, partition_count, healing) OVERRIDING SYSTEM VALUE VALUES (4, '{events}', 'partition', NULL, 'it has no leader', '2026-12-31 12:19:48.487949+00', 1, '2026-12-31 12:19:49.487949+00', NULL, 0, 1, true);


INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at, failed_at, retry_at, errors) OVERRIDING SYSTEM VALUE VALUES (1, 'shop', '{commands}', 0, '{commands-id}', 2, 0, '\x61', '\x7b22616d6f756e74223a2033317d', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x6170706c696564","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798719587674, 'default', '/till', 'applied', 'conflict', 'its identity was already used for other content', 0, NULL, false, '2026-12-31 12:19:48.235251+00', NULL, NULL, NULL);
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at, failed_at, retry_at, errors) OVERRIDING SYSTEM VALUE VALUES (2, 'shop', '{commands}', 0, '{commands-id}', 3, 0, '\x62', '\x7b7d', '{}', 1798719587674, NULL, '', NULL, 'no_identity', 'header "ce_id" is missing', 0, '\x3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d', false, '2026-12-31 12:19:48.235251+00', NULL, NULL, NULL);
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at, failed_at, retry_at, errors) OVERRIDING SYSTEM VALUE VALUES (3, 'shop', '{commands}', 0, '{commands-id}', 4, 0, '\x62', '\x00ff', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x756e6465636f6461626c65","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798719587674, 'default', '/till', 'undecodable', 'undecodable', 'jsontext: invalid character ''\x00'' at start of value', 0, '\x3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d', false, '2026-12-31 12:19:48.235251+00', NULL, NULL, NULL);
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at, failed_at, retry_at, errors) OVERRIDING SYSTEM VALUE VALUES (4, 'shop', '{commands}', 0, '{commands-id}', 5, 0, '\x63', '\x7b226661696c223a20747275657d', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x6661696c6564","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798719587674, 'default', '/till', 'failed', 'failed', 'the handler has a bug', 1, '\x2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6', false, '2026-12-31 12:19:48.242778+00', '2026-12-31 12:19:48.242778+00', NULL, '[{"at": "2026-12-31T12:19:48.24204374Z", "error": "the handler has a bug"}]');
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at, failed_at, retry_at, errors) OVERRIDING SYSTEM VALUE VALUES (5, 'shop', '{commands}', 0, '{commands-id}', 6, 0, '\x63', '\x7b7d', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x68656c64","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798719587674, 'default', '/till', 'held', 'held', 'an earlier message of its key is in quarantine', 0, '\x2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6', false, '2026-12-31 12:19:48.242778+00', NULL, NULL, NULL);


INSERT INTO oncepost.relay_lease (only_row, token, holder, acquired_at, expires_at, server_started_at, delivery_retention, transactional, transactional_id, marker_group, token_v2) VALUES (true, 'e01f7b2e-5a0f-4fbe-833b-cab508950dc6', 'relay', '2026-12-31 12:19:48.490969+00', '2026-12-31 12:19:53.490969+00', '2026-12-31 12:19:47.300268+00', '876000:00:00', false, NULL, NULL, 'e01f7b2e-5a0f-4fbe-833b-cab508950dc6');


INSERT INTO oncepost.relay_unsettled (only_row, marker, held, seqs, event_ids, topics, partitions, offsets, inbox_batches, inbox_slots) VALUES (true, '7874c22c-1d26-4559-a0a3-bafe584458b8', false, '{14}', '{9b3ac5b9-a59b-875a-821d-279fb812eb37}', '{{events}}', '{0}', '{100}', '{0}', '{0}');


INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (3, 'message applied');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (4, 'message refused');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (5, 'message pending');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (6, 'message running');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (7, 'message answered');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (8, 'message unknown');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (9, 'message succeeded');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (10, 'message declined');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (11, 'request key-1');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (12, 'effect succeeded: old answer');
INSERT INTO public.done (seq, what) OVERRIDING SYSTEM VALUE VALUES (13, 'effect declined: old answer');


SELECT pg_catalog.setval('oncepost.audit_id_seq', 2, true);


SELECT pg_catalog.setval('oncepost.inbox_batch_id', 6, true);


SELECT pg_catalog.setval('oncepost.outbox_delivery_id_seq', 1, true);


SELECT pg_catalog.setval('oncepost.outbox_hold_id_seq', 4, true);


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


ALTER TABLE ONLY oncepost.consumer_owner
    ADD CONSTRAINT consumer_owner_pkey PRIMARY KEY (consumer, topic, partition);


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


ALTER TABLE ONLY oncepost.outbox_delivery
    ADD CONSTRAINT outbox_delivery_pkey PRIMARY KEY (delivered_at, id);


ALTER TABLE ONLY oncepost.outbox_hold
    ADD CONSTRAINT outbox_hold_pkey PRIMARY KEY (id);


ALTER TABLE oncepost.outbox_hold
    ADD CONSTRAINT outbox_hold_scope_check CHECK ((scope = ANY (ARRAY['topic'::text, 'partition'::text, 'key'::text, 'event'::text]))) NOT VALID;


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


CREATE INDEX outbox_hold_retry_at_idx1 ON oncepost.outbox_hold USING btree (retry_at) WHERE (failures = 0);


CREATE INDEX outbox_hold_seq_idx ON oncepost.outbox USING btree (hold, seq) WHERE (hold IS NOT NULL);


CREATE UNIQUE INDEX outbox_hold_topic_idx ON oncepost.outbox_hold USING btree (topic) WHERE (scope = 'topic'::text);


CREATE UNIQUE INDEX outbox_hold_topic_partition_count_partition_idx ON oncepost.outbox_hold USING btree (topic, partition_count, partition) WHERE (scope = 'partition'::text);


CREATE INDEX quarantine_consumer_reason_topic_partition_id_idx ON oncepost.quarantine USING btree (consumer, reason, topic, partition, id);


CREATE INDEX quarantine_consumer_topic_partition_holds_id_idx ON oncepost.quarantine USING btree (consumer, topic, partition, holds, id) WHERE (holds IS NOT NULL);


CREATE INDEX quarantine_consumer_topic_partition_holds_id_idx1 ON oncepost.quarantine USING btree (consumer, topic, partition, holds, id) WHERE ((holds IS NOT NULL) AND (reason = 'failed'::text) AND (NOT retry));


CREATE INDEX quarantine_consumer_topic_partition_id_idx ON oncepost.quarantine USING btree (consumer, topic, partition, id) WHERE (retry OR (reason = 'held'::text));


CREATE INDEX quarantine_consumer_topic_partition_retry_at_id_idx ON oncepost.quarantine USING btree (consumer, topic, partition, retry_at, id) WHERE (retry_at IS NOT NULL);


CREATE INDEX quarantine_message_id_idx ON oncepost.quarantine USING btree (message_id) WHERE (message_id IS NOT NULL);


CREATE TRIGGER refuse_old_name AFTER INSERT ON oncepost.consumer_inbox FOR EACH ROW WHEN ((new.slot = 1)) EXECUTE FUNCTION oncepost.refuse_old_name();


CREATE TRIGGER refuse_old_name AFTER INSERT ON oncepost.consumer_position FOR EACH ROW EXECUTE FUNCTION oncepost.refuse_old_name();


CREATE TRIGGER refuse_old_relay BEFORE UPDATE OF token ON oncepost.relay_lease FOR EACH ROW WHEN (((new.token IS NOT NULL) AND (new.token IS DISTINCT FROM new.token_v2))) EXECUTE FUNCTION oncepost.refuse_old_relay();


