create table if not exists stock (
    item      text primary key,
    available integer not null check (available >= 0)
);
insert into stock values ('book', 100) on conflict do nothing;

-- An order leaves 'reserved' once. That decides the race between its payment and its timeout.
create table if not exists orders (
    id       text primary key,
    customer text not null,
    item     text not null,
    total    bigint not null check (total > 0),
    status   text not null default 'reserved' check (status in ('reserved', 'paid', 'expired', 'declined', 'sold_out'))
);

create table if not exists refund (
    key      text primary key,
    order_id text not null references orders,
    amount   bigint not null,
    status   text not null default 'pending' check (status in ('pending', 'sent', 'declined'))
);
