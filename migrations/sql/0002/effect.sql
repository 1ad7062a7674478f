alter table {schema}.effect add column trace_state text;

-- How long finished effects are kept, for each kind whose runner has stated it.
create table {schema}.effect_retention (
    kind      text collate "C" primary key,
    retention interval not null
);
