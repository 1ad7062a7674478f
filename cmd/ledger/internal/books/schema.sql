-- Every statement can be repeated, and the lock makes concurrent runs take turns.
select pg_advisory_xact_lock(hashtextextended('ledger migrate', 0));

create schema if not exists ledger;

-- The spare room in each page lets a balance change without touching the index.
create table if not exists ledger.account (
    tenant     text collate "C" not null,
    account_id text collate "C" not null,
    balance    bigint not null default 0 check (balance >= 0),
    version    bigint not null default 0,
    primary key (account_id, tenant)
) with (fillfactor = 50);

-- An approved change. Its result is kept here too, since the receipt expires.
create table if not exists ledger.intent (
    id          uuid primary key default gen_random_uuid(),
    tenant      text collate "C" not null,
    account_id  text collate "C" not null,
    delta       bigint not null,
    payout_to   text not null,
    executor    text not null, -- empty for any token with the role
    approved_by text not null,
    approved_at timestamptz not null default now(),
    refused     boolean not null default false,
    result      bytea -- null until it is executed
);
alter table ledger.intent add column if not exists expires_at timestamptz; -- null for never
