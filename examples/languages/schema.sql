create table orders (id text primary key, total bigint not null, status text not null default 'charging');
