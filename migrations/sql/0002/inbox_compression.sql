-- A batch's results resemble each other, so they shrink to well under half. Rows that exist stay as they are.
alter table {schema}.inbox_batch alter results set storage extended, alter offsets set storage extended;
do $$ begin
    alter table {schema}.inbox_batch alter results set compression lz4, alter offsets set compression lz4;
exception when feature_not_supported then
    null; -- a server that was built without LZ4 uses its default, which is slower
end $$;
