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
    death_offset bigint,
    careful_until bigint,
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


INSERT INTO oncepost.audit (id, at, actor, action, subject, reason, facts) OVERRIDING SYSTEM VALUE VALUES (1, '2026-12-30 01:54:03.168367+00', 'operator', 'effect pause', 'all effects', 'a drill', '{"pause": {"restored": true}}');
INSERT INTO oncepost.audit (id, at, actor, action, subject, reason, facts) OVERRIDING SYSTEM VALUE VALUES (2, '2026-12-30 01:54:03.176919+00', 'operator', 'effect resume', 'all effects', 'a drill', '{"pause": {"restored": true}}');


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


INSERT INTO oncepost.consumer_owner (consumer, topic, partition, owner, deaths, death_offset, careful_until, suspect_offset, suspect_row, suspect_deaths, activity) VALUES ('shop', '{commands}', 0, NULL, 0, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO oncepost.consumer_owner (consumer, topic, partition, owner, deaths, death_offset, careful_until, suspect_offset, suspect_row, suspect_deaths, activity) VALUES ('paused', 'other', 0, '5cf461fd-9d54-4f60-a1d8-46b127921e6c', 4, NULL, 10, 0, 0, 2, 'running');
INSERT INTO oncepost.consumer_owner (consumer, topic, partition, owner, deaths, death_offset, careful_until, suspect_offset, suspect_row, suspect_deaths, activity) VALUES ('paused', 'other', 1, '5cf461fd-9d54-4f60-a1d8-46b127921e6c', 4, NULL, 10, 0, 0, 2, 'waiting');


INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('shop', '{commands}', 0, '{commands-id}', '{group}', 0, 13, 0, 0, 0, 4, false, NULL, NULL, NULL, NULL, NULL, '2026-12-30 01:54:03.458959+00', '{-1,0,0}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 0, '6af4e568-c9f9-483b-96eb-e781db5ef9fe', 'paused', 0, 0, -1, 0, 0, 0, false, 'gap', 'a drill', '2026-12-30 01:54:03.563267+00', '6af4e568-c9f9-483b-96eb-e781db5ef9fe', 10, '2026-12-30 01:54:03.563267+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 1, '60e1bd70-401e-483c-b2fe-406c2edd80d3', 'paused', 0, 0, -1, 0, 0, 0, false, 'truncated', 'a drill', '2026-12-30 01:54:03.56642+00', '60e1bd70-401e-483c-b2fe-406c2edd80d3', 10, '2026-12-30 01:54:03.56642+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 2, '3fa4d3a6-8fe3-497a-8c20-6518596646ad', 'paused', 0, 0, -1, 0, 0, 0, false, 'topic_recreated', 'a drill', '2026-12-30 01:54:03.572196+00', '3fa4d3a6-8fe3-497a-8c20-6518596646ad', 10, '2026-12-30 01:54:03.572196+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 3, 'f9e00791-1076-480a-a993-04ecee0278e3', 'paused', 0, 0, -1, 0, 0, 0, false, 'compacted', 'a drill', '2026-12-30 01:54:03.575217+00', 'f9e00791-1076-480a-a993-04ecee0278e3', 10, '2026-12-30 01:54:03.575217+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 4, '3aca103f-b11d-4060-9dcc-890e23158fa7', 'paused', 0, 0, -1, 0, 0, 0, false, 'unreadable', 'a drill', '2026-12-30 01:54:03.581872+00', '3aca103f-b11d-4060-9dcc-890e23158fa7', 10, '2026-12-30 01:54:03.581872+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 5, 'dae2bd41-16f1-4fc5-9069-22fc978b0226', 'paused', 0, 0, -1, 0, 0, 0, false, 'failures', 'a drill', '2026-12-30 01:54:03.587827+00', 'dae2bd41-16f1-4fc5-9069-22fc978b0226', 10, '2026-12-30 01:54:03.587827+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 6, 'b3d022f0-4cba-4981-b07b-745f6bca5001', 'paused', 0, 0, -1, 0, 0, 0, false, 'too_many_held', 'a drill', '2026-12-30 01:54:03.591912+00', 'b3d022f0-4cba-4981-b07b-745f6bca5001', 10, '2026-12-30 01:54:03.591912+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision, failures, held, replay_due, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset, updated_at, epoch_changes, start_at, stalled_since, stalled_next_offset, stalled_row, stalled_offset, stalled_message_id, stalled_cause) VALUES ('paused', 'other', 7, '9c811c96-ac86-4ac7-b071-fc9c50ae4c39', 'paused', 0, 0, -1, 0, 0, 0, false, 'quarantine_full', 'a drill', '2026-12-30 01:54:03.594239+00', '9c811c96-ac86-4ac7-b071-fc9c50ae4c39', 10, '2026-12-30 01:54:03.594239+00', '{}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);


INSERT INTO oncepost.consumer_retention (consumer, retention) VALUES ('shop', '876000:00:00');
INSERT INTO oncepost.consumer_retention (consumer, retention) VALUES ('checkout', '876000:00:00');


INSERT INTO oncepost.consumer_topic (consumer, topic) VALUES ('shop', '{commands}');


INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('4f37dca6-83ec-8e8d-858d-2b732285cc3a', 'pending', '\x70656e64696e67', 4, 1, NULL, '2026-12-30 01:54:03.458959+00', '2026-12-30 01:54:03.188+00', 'pending', '2026-12-30 01:54:03.458959+00', NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('eb84127e-ce52-85ea-a364-5e0311d2dd80', 'declined', '\x6465636c696e6564', 4, 6, NULL, '2026-12-30 01:54:03.458959+00', '2026-12-30 01:54:03.188+00', 'declined', '2026-12-30 01:54:18.866836+00', '054e046b-6300-4ba7-9e7e-879c4668be7b', '2026-12-30 01:54:03.866836+00', 1, 1, NULL, NULL, true, '\x6f6c6420616e73776572', '2026-12-30 01:54:03.876604+00', '2126-12-06 01:54:03.876604+00', NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('7c314c90-311e-8822-8085-bd52ed3452b1', 'answered', '\x616e737765726564', 4, 3, NULL, '2026-12-30 01:54:03.458959+00', '2026-12-30 01:54:03.188+00', 'answered', '2026-12-30 01:54:04.68701+00', NULL, '2026-12-30 01:54:03.866836+00', 1, 1, '2026-12-30 01:54:03.866836+00', NULL, false, '\x6f6c6420616e73776572', NULL, NULL, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('ce36632a-a417-8d23-a850-0359a7d6772f', 'succeeded', '\x737563636565646564', 4, 5, NULL, '2026-12-30 01:54:03.458959+00', '2026-12-30 01:54:03.188+00', 'succeeded', '2026-12-30 01:54:18.866836+00', '054e046b-6300-4ba7-9e7e-879c4668be7b', '2026-12-30 01:54:03.866836+00', 1, 1, NULL, NULL, false, '\x6f6c6420616e73776572', '2026-12-30 01:54:03.912378+00', '2126-12-06 01:54:03.912378+00', NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('64f0b54b-510c-8bdd-adce-cf8faf98b885', 'unknown', '\x756e6b6e6f776e', 4, 4, NULL, '2026-12-30 01:54:03.458959+00', '2026-12-30 01:54:03.188+00', 'unknown', '2026-12-30 01:54:03.915889+00', NULL, '2026-12-30 01:54:03.866836+00', 1, 1, '2026-12-30 01:54:03.866836+00', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO oncepost.effect (key, kind, payload, inbox_batch, inbox_slot, trace_parent, created_at, origin_at, state, due_at, token, claimed_at, attempts, tries, ambiguous_since, cleared_at, declined, answer, finished_at, keep_until, trace_state) VALUES ('575e739c-2980-874f-ac12-0d15036babf4', 'running', '\x72756e6e696e67', 4, 2, NULL, '2026-12-30 01:54:03.458959+00', '2026-12-30 01:54:03.188+00', 'running', '2026-12-30 01:54:18.975194+00', 'c2746668-1667-4e70-91c2-3bc5a2e50914', '2026-12-30 01:54:03.975194+00', 1, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL);


INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('eb84127e-ce52-85ea-a364-5e0311d2dd80', 1, '054e046b-6300-4ba7-9e7e-879c4668be7b', 'runner', '2026-12-30 01:54:03.866836+00', '2026-12-30 01:54:03.882585+00', 'declined', 'call: declined', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('7c314c90-311e-8822-8085-bd52ed3452b1', 1, '054e046b-6300-4ba7-9e7e-879c4668be7b', 'runner', '2026-12-30 01:54:03.866836+00', '2026-12-30 01:54:03.88058+00', 'follow_up_failed', 'call: succeeded; follow-up: the follow-up has a bug', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('ce36632a-a417-8d23-a850-0359a7d6772f', 1, '054e046b-6300-4ba7-9e7e-879c4668be7b', 'runner', '2026-12-30 01:54:03.866836+00', '2026-12-30 01:54:03.926269+00', 'succeeded', 'call: succeeded', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('64f0b54b-510c-8bdd-adce-cf8faf98b885', 1, '054e046b-6300-4ba7-9e7e-879c4668be7b', 'runner', '2026-12-30 01:54:03.866836+00', '2026-12-30 01:54:03.915889+00', 'unknown', 'call: the reply was lost; the call may have landed, and it is not safe to repeat', false);
INSERT INTO oncepost.effect_attempt (key, number, token, actor, started_at, ended_at, outcome, detail, fenced) VALUES ('575e739c-2980-874f-ac12-0d15036babf4', 1, 'c2746668-1667-4e70-91c2-3bc5a2e50914', 'runner', '2026-12-30 01:54:03.975194+00', NULL, NULL, NULL, false);


INSERT INTO oncepost.effect_restore (detected_at, lost_from, resumed_at) VALUES ('2026-12-30 01:54:03.168367+00', '2026-12-30 01:54:02.837407+00', '2026-12-30 01:54:03.176919+00');


INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('answered', '876000:00:00');
INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('declined', '876000:00:00');
INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('succeeded', '876000:00:00');
INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('unknown', '876000:00:00');
INSERT INTO oncepost.effect_retention (kind, retention) VALUES ('running', '876000:00:00');


INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results, content_hash, caller, credentials) VALUES (2, '2026-12-30 01:54:03.432602+00', 'shop', '{commands}', 0, '{0,1}', '{f,t}', '{NULL,"\\x6e6f"}', '\x', NULL, NULL);
INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results, content_hash, caller, credentials) VALUES (4, '2026-12-30 01:54:03.458959+00', 'shop', '{commands}', 0, '{7,8,9,10,11,12}', '{f,f,f,f,f,f}', '{NULL,NULL,NULL,NULL,NULL,NULL}', '\x', NULL, NULL);
INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results, content_hash, caller, credentials) VALUES (5, '2026-12-30 01:54:03.54148+00', 'shop', NULL, NULL, NULL, '{f}', '{"\\x74686520666972737420616e73776572"}', '\xaccc83242c9d222939417ee6fcf01b984dc8e967a901166ce4ce994d300b8b40', NULL, NULL);
INSERT INTO oncepost.inbox_batch (id, received_at, consumer, topic, partition, offsets, refused, results, content_hash, caller, credentials) VALUES (6, '2026-12-30 01:54:03.544519+00', 'checkout', NULL, NULL, NULL, '{f}', '{NULL}', '\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855', NULL, NULL);


INSERT INTO oncepost.installation (only_row, id, version, compatible_with, effects_paused_at, effects_paused_for, restore_detected_at, effects_alive_at) VALUES (true, '5a88aaba-b808-493f-98c9-1bf66249247b', 2, 1, NULL, NULL, NULL, '2026-12-30 01:54:03.977479+00');


INSERT INTO oncepost.last_rename (only_row, at) VALUES (true, '2026-12-30 01:54:03.549914+00');


INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (10, '2026-12-30 01:54:03.600674+00', NULL, 1, NULL, true, '44f4f1f4-b0a9-4e3e-a144-301755fa2456', 'Lost', '{missing}', NULL, '\x7b7d', '{"\\x61","\\x62","\\x6e756c6c",NULL}', '/shop', NULL, NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (11, '2026-12-30 01:54:03.600674+00', NULL, 2, NULL, true, 'd7c77c5f-7c78-48ef-b270-038daa8e22ae', 'Large', '{small}', '\x6b', '\x50415a464555554552595a555545474c58375757354f5858574c51504d4c4742574c3742544e484550485557434645595151454d4e4642494a33524a4c3751444132564949354e4f4454344a5755544e32494a495644554c4b4734534336474b43415435544c415741443355374f3355565534575645504b515742513542354342474d344747484247424355485236455654494f57373446424a544c525246505144524c5032344334544950374333564d465253595533524441343243464c3336444c444c454842434e4f364c5058515a35344b50354c593655453253504248543632584c4f37465558514f554c595744544245545942504e3755574233365643364d534537334e4648504a43563655554b43423348584d545a5159505037504f4945485956454e4c3546505833515a4a57554f434234355249445154513655504e354d4847524a514535465347364a374a513254325556355659485142414456483657333346553543424a34545633413245584355424244475150595a5a4f5958524f4e47323558363543454e564b53374b4a594234544d504a4d435a5732473343574d59525549494a495546585541413655485741324241544b54564a413435375849354554514732324d564c4342445a50484652543359534f365959473442494954335942363451554f453448344c364757564f434735424735374c3547484b424d565848514a3236374f32485455364b51594a4152454c424552484c465a53584d364b36435a3453594a594e374843324544375a4749564654323744364b4650524d3346524259585834484241543246374d4d49424234574a5a45494837585a4637584e483733454f4536324e4d5346355752594f51443759594f4f55334e45475345454c4c37565a36475057505648473641554551565a4a5553594334594450545355445646554f504c344d4c53374e50414f514847515548484246374b574257515256564958583633414c5833414b484d513449505432583251524e364d343347424d374d4b364435344b5a535851324f3447415244345147555544564854534d4f5547374c534b5335464d4b52334258454d584336564c56464741555234364e3537355159514e33455634523444563552335148424d494736464e5a4e534f5a53523737365932484b523255445a474e434b454c4a544950583447374146444858453646473651555948504253564d514b49563544375759374556574c32474a4e4450554f584d5a50565a324b4f4a56565a4a5245334a58374b575a52464c574836564d34505353333450443535444146504d374f4d414233344d494f4e504c504c46465342574634324a4f454c365a48574e424955534e5644514e47505633503246464e4757424f424c42334c504a58594d4257504250364c4557474d415758564e513633573258', NULL, '/shop', NULL, NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (12, '2026-12-30 01:54:03.600674+00', NULL, 3, NULL, true, '597d0a45-d25e-4373-9d6e-618de7166319', 'Large', '{small}', NULL, '\x50415a464555554552595a555545474c58375757354f5858574c51504d4c4742574c3742544e484550485557434645595151454d4e4642494a33524a4c3751444132564949354e4f4454344a5755544e32494a495644554c4b4734534336474b43415435544c415741443355374f3355565534575645504b515742513542354342474d344747484247424355485236455654494f57373446424a544c525246505144524c5032344334544950374333564d465253595533524441343243464c3336444c444c454842434e4f364c5058515a35344b50354c593655453253504248543632584c4f37465558514f554c595744544245545942504e3755574233365643364d534537334e4648504a43563655554b43423348584d545a5159505037504f4945485956454e4c3546505833515a4a57554f434234355249445154513655504e354d4847524a514535465347364a374a513254325556355659485142414456483657333346553543424a34545633413245584355424244475150595a5a4f5958524f4e47323558363543454e564b53374b4a594234544d504a4d435a5732473343574d59525549494a495546585541413655485741324241544b54564a413435375849354554514732324d564c4342445a50484652543359534f365959473442494954335942363451554f453448344c364757564f434735424735374c3547484b424d565848514a3236374f32485455364b51594a4152454c424552484c465a53584d364b36435a3453594a594e374843324544375a4749564654323744364b4650524d3346524259585834484241543246374d4d49424234574a5a45494837585a4637584e483733454f4536324e4d5346355752594f51443759594f4f55334e45475345454c4c37565a36475057505648473641554551565a4a5553594334594450545355445646554f504c344d4c53374e50414f514847515548484246374b574257515256564958583633414c5833414b484d513449505432583251524e364d343347424d374d4b364435344b5a535851324f3447415244345147555544564854534d4f5547374c534b5335464d4b52334258454d584336564c56464741555234364e3537355159514e33455634523444563552335148424d494736464e5a4e534f5a53523737365932484b523255445a474e434b454c4a544950583447374146444858453646473651555948504253564d514b49563544375759374556574c32474a4e4450554f584d5a50565a324b4f4a56565a4a5245334a58374b575a52464c574836564d34505353333450443535444146504d374f4d414233344d494f4e504c504c46465342574634324a4f454c365a48574e424955534e5644514e47505633503246464e4757424f424c42334c504a58594d4257504250364c4557474d415758564e513633573258', NULL, '/shop', NULL, NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (14, '2026-12-30 01:54:03.912378+00', 4, NULL, 5, false, '97f2a996-115b-8668-b273-9d3e8f4b4d31', 'Done', '{events}', '\x6b', '\x656666656374207375636365656465643a206f6c6420616e73776572', NULL, '/shop', 'text/plain', NULL);
INSERT INTO oncepost.outbox (seq, created_at, inbox_batch, hold, inbox_slot, held, id, type, topic, key, value, headers, source, content_type, trace_parent) OVERRIDING SYSTEM VALUE VALUES (13, '2026-12-30 01:54:03.876604+00', 4, 4, 6, true, '9b3ac5b9-a59b-875a-821d-279fb812eb37', 'Done', '{events}', '\x6b', '\x656666656374206465636c696e65643a206f6c6420616e73776572', NULL, '/shop', 'text/plain', NULL);


INSERT INTO oncepost.outbox_delivery (delivered_at, id, event_ids, topics, partitions, offsets, inbox_batches, inbox_slots) OVERRIDING SYSTEM VALUE VALUES ('2026-12-30 01:54:03.800406+00', 1, '{a4cb28ee-368b-8385-87d1-efd6f00660bc,66dc46f8-a70f-81b5-a26f-e2f65f4eef0c,1cee2a39-8f4e-86c5-b720-5d1d50c25a0e,ae2f8414-0255-8431-8679-29b307dc7f2f,16b1af6d-69bd-8dfa-be3c-7c33b7259927,15daf873-8383-8cc6-97e7-5eb4dd104af6,a30f7ed6-b2aa-8c8f-a642-16ed3ba395c3,e75d8bf6-548c-83db-9ba3-6624f3a5e7b0,f1097e65-5387-80c3-999f-7ce5e1af3f78}', '{{events},{events},{events},{events},{events},{events},{events},{events},{events}}', '{0,0,0,0,0,0,0,0,0}', '{0,1,2,3,4,5,6,7,8}', '{2,2,4,4,4,4,4,4,5}', '{1,2,1,2,3,4,5,6,1}');


INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender, partition, partition_count, healing) OVERRIDING SYSTEM VALUE VALUES (1, '{missing}', 'topic', NULL, 'the topic does not exist; create it: UNKNOWN_TOPIC_OR_PARTITION: This server does not host this topic-partition.', '2026-12-30 01:54:03.752143+00', 1, '2026-12-30 01:54:04.752143+00', NULL, NULL, NULL, false);
INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender, partition, partition_count, healing) OVERRIDING SYSTEM VALUE VALUES (2, '{small}', 'key', '\x8254c329a92850f6d539dd376f4816ee2764517da5e0235514af433164480d7a', 'the event is too large, at about 1247 bytes; raise the topic''s max.message.bytes: MESSAGE_TOO_LARGE: The request included a message larger than the max message size the server will accept (uncompressed_bytes=1208, compressed_bytes=1208)', '2026-12-30 01:54:03.752143+00', 1, '2026-12-30 01:54:04.752143+00', NULL, NULL, NULL, false);
INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender, partition, partition_count, healing) OVERRIDING SYSTEM VALUE VALUES (3, '{small}', 'event', NULL, 'the event is too large, at about 1246 bytes; raise the topic''s max.message.bytes: MESSAGE_TOO_LARGE: The request included a message larger than the max message size the server will accept (uncompressed_bytes=1207, compressed_bytes=1207)', '2026-12-30 01:54:03.752143+00', 1, '2026-12-30 01:54:04.752143+00', NULL, NULL, NULL, false);
INSERT INTO oncepost.outbox_hold (id, topic, scope, key_hash, reason, held_at, failures, retry_at, sender, partition, partition_count, healing) OVERRIDING SYSTEM VALUE VALUES (4, '{events}', 'partition', NULL, 'it has no leader', '2026-12-30 01:54:03.934311+00', 1, '2026-12-30 01:54:04.934311+00', NULL, 0, 1, true);


INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at, failed_at, retry_at, errors) OVERRIDING SYSTEM VALUE VALUES (1, 'shop', '{commands}', 0, '{commands-id}', 2, 0, '\x61', '\x7b22616d6f756e74223a2033317d', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x6170706c696564","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798595643188, 'default', '/till', 'applied', 'conflict', 'its identity was already used for other content', 0, NULL, false, '2026-12-30 01:54:03.432602+00', NULL, NULL, NULL);
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at, failed_at, retry_at, errors) OVERRIDING SYSTEM VALUE VALUES (2, 'shop', '{commands}', 0, '{commands-id}', 3, 0, '\x62', '\x7b7d', '{}', 1798595643188, NULL, '', NULL, 'no_identity', 'header "ce_id" is missing', 0, '\x3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d', false, '2026-12-30 01:54:03.432602+00', NULL, NULL, NULL);
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at, failed_at, retry_at, errors) OVERRIDING SYSTEM VALUE VALUES (3, 'shop', '{commands}', 0, '{commands-id}', 4, 0, '\x62', '\x00ff', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x756e6465636f6461626c65","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798595643188, 'default', '/till', 'undecodable', 'undecodable', 'jsontext: invalid character ''\x00'' at start of value', 0, '\x3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d', false, '2026-12-30 01:54:03.432602+00', NULL, NULL, NULL);
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at, failed_at, retry_at, errors) OVERRIDING SYSTEM VALUE VALUES (4, 'shop', '{commands}', 0, '{commands-id}', 5, 0, '\x63', '\x7b226661696c223a20747275657d', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x6661696c6564","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798595643188, 'default', '/till', 'failed', 'failed', 'the handler has a bug', 1, '\x2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6', false, '2026-12-30 01:54:03.458959+00', '2026-12-30 01:54:03.458959+00', NULL, '[{"at": "2026-12-30T01:54:03.457358058Z", "error": "the handler has a bug"}]');
INSERT INTO oncepost.quarantine (id, consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, tenant, source, message_id, reason, cause, attempts, holds, retry, quarantined_at, failed_at, retry_at, errors) OVERRIDING SYSTEM VALUE VALUES (5, 'shop', '{commands}', 0, '{commands-id}', 6, 0, '\x63', '\x7b7d', '{"\\x63655f7370656376657273696f6e","\\x312e30","\\x63655f6964","\\x68656c64","\\x63655f736f75726365","\\x2f74696c6c","\\x63655f74797065","\\x436f6d6d616e64"}', 1798595643188, 'default', '/till', 'held', 'held', 'an earlier message of its key is in quarantine', 0, '\x2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6', false, '2026-12-30 01:54:03.458959+00', NULL, NULL, NULL);


INSERT INTO oncepost.relay_lease (only_row, token, holder, acquired_at, expires_at, server_started_at, delivery_retention, transactional, transactional_id, marker_group, token_v2) VALUES (true, '16defad0-fe0d-4211-bc4b-ce24f8298d0d', 'relay', '2026-12-30 01:54:03.944829+00', '2026-12-30 01:54:08.944829+00', '2026-12-30 01:54:02.462606+00', '876000:00:00', false, NULL, NULL, '16defad0-fe0d-4211-bc4b-ce24f8298d0d');


INSERT INTO oncepost.relay_unsettled (only_row, marker, held, seqs, event_ids, topics, partitions, offsets, inbox_batches, inbox_slots) VALUES (true, '73af83ac-7385-4364-8a61-55bd4c15715d', false, '{14}', '{97f2a996-115b-8668-b273-9d3e8f4b4d31}', '{{events}}', '{0}', '{100}', '{0}', '{0}');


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


