-- The mode that a relay last stated. One that states none follows it.
alter table {schema}.relay_lease add column transactional boolean not null default false;
