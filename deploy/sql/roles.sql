-- Run once for each database, as its administrator, before the first migration:
--
--   psql "$ADMIN_URL" --file roles.sql
--
-- The roles cannot log in until you give them passwords (\password oncepost_worker)
-- or grant them to logins of your own. Roles span a server, so give each service
-- on it its own prefix, here and in the other files: --set prefix=billing
\set ON_ERROR_STOP on
\ir names.sql

select format('create role %I login', name)
from unnest(array[:'migrator', :'worker', :'api', :'relay', :'enqueuer', :'operator', :'console', :'reader']) name
where not exists (select from pg_roles where rolname = name) \gexec

grant connect on database :"DBNAME" to :"migrator", :"worker", :"api", :"relay", :"enqueuer", :"operator", :"console", :"reader";
-- The console has the operator's rights, under a password of its own. Its tokens say who may use which.
grant :"operator" to :"console";
-- The migrator creates the schemas, and so owns them.
grant create on database :"DBNAME" to :"migrator";
