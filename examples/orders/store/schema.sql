create table if not exists orders (
    id         text primary key,
    customer   text not null,
    total      bigint not null check (total > 0),
    status     text not null default 'charging' check (status in ('charging', 'paid', 'declined')),
    charge_key text unique
);
