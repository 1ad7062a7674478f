-- One row for each repair that a console has taken on, kept for a week. Inserting it is what makes a repair that
-- is submitted twice happen once, and any console can report from it. It holds no content of messages.
create table {schema}.console_repair (
    id          text collate "C" primary key,
    request     bytea not null, -- a hash of what was asked
    kind        text not null,
    actor       text not null,
    reason      text not null,
    started_at  timestamptz not null default now(),
    -- A repair whose console has stopped renewing this was interrupted.
    renewed_at  timestamptz not null default now(),
    stage       text not null default '',
    done        bigint not null default 0,
    total       bigint not null default 0,
    finished_at timestamptz,
    failure     integer, -- an HTTP status
    summary     text not null default '',
    result      text
);
create index on {schema}.console_repair (started_at, id);
