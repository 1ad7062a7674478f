-- What subject says in words, as data. It is null if a program of version 1 wrote the row.
alter table {schema}.audit add column facts jsonb;
