-- Version 1's migrate command kept this second record of the version. Nothing reads it.
drop table if exists {schema}.oncepost_migration;
