-- The ledger's own tables. Your service needs the like for its tables. Run it as grants.sql is run.
\set ON_ERROR_STOP on
\ir names.sql

begin;
revoke all on all tables in schema ledger from :"worker", :"api", :"reader";
grant usage on schema ledger to :"worker", :"api", :"reader";
grant select on all tables in schema ledger to :"reader";

grant select, update (balance, version) on ledger.account to :"worker", :"api";
-- An account opens at 0, so nobody may insert a balance.
grant insert (tenant, account_id) on ledger.account to :"api";
-- What was approved cannot be changed afterwards.
grant select, insert, update (result, refused) on ledger.intent to :"api";
commit;
